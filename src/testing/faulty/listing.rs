//! Listings that come in short pages, shuffled, or cut.

use futures::{StreamExt, TryStreamExt, stream, stream::BoxStream};
use object_store::{ObjectMeta, ObjectStore, Result, path::Path};
use rand::{RngExt, seq::SliceRandom};

use super::{
    Fault, FaultyStore, Verb,
    network::{Request, broken},
};

pub(super) enum Entry {
    Object(ObjectMeta),
    Prefix(Path),
}

impl Entry {
    fn sort_key(&self) -> String {
        match self {
            Self::Object(object) => object.location.to_string(),
            Self::Prefix(prefix) => format!("{prefix}/"),
        }
    }
}

/// The rest of a listing.
#[derive(Clone)]
pub(super) struct Cursor {
    pub prefix: Path,
    pub delimited: bool,
    pub after: Option<String>,
}

impl Cursor {
    async fn remaining(&self, store: &dyn ObjectStore) -> Result<Vec<Entry>> {
        let mut entries: Vec<_> = if self.delimited {
            let listed = store.list_with_delimiter(Some(&self.prefix)).await?;
            let prefixes = listed.common_prefixes.into_iter().map(Entry::Prefix);
            listed.objects.into_iter().map(Entry::Object).chain(prefixes).collect()
        } else {
            store.list(Some(&self.prefix)).map_ok(Entry::Object).try_collect().await?
        };
        if let Some(after) = &self.after {
            entries.retain(|entry| entry.sort_key() > *after);
        }
        entries.sort_by_cached_key(Entry::sort_key);
        Ok(entries)
    }
}

impl FaultyStore {
    pub(super) fn entries(&self, cursor: Cursor) -> BoxStream<'static, Result<Entry>> {
        let pages = stream::try_unfold((self.clone(), Some(cursor)), |(store, cursor)| async {
            let Some(cursor) = cursor else { return Result::<_>::Ok(None) };
            let (page, next) = store.page(cursor).await?;
            Ok(Some((stream::iter(page), (store, next))))
        });
        pages.try_flatten().boxed()
    }

    async fn page(&self, mut cursor: Cursor) -> Result<(Vec<Result<Entry>>, Option<Cursor>)> {
        let mut fate = self.network.start(&Request::new(Verb::List, &cursor.prefix))?;
        let (inner, from) = (self.inner.clone(), cursor.clone());
        let mut entries = fate.carry(async move { from.remaining(&inner).await }).await?;

        let page_sizes = fate.faults().filter_map(|fault| match fault {
            Fault::ShortPages(size) => Some(size.max(1)),
            _ => None,
        });
        let page_size = page_sizes.min().unwrap_or(usize::MAX);
        let has_more = entries.len() > page_size;
        entries.truncate(page_size);
        cursor.after = entries.last().map(Entry::sort_key);

        if fate.has(Fault::Shuffle) {
            entries.shuffle(&mut fate.random);
        }
        let mut page: Vec<_> = entries.into_iter().map(Ok).collect();
        if fate.has(Fault::CutReply) {
            page.truncate(fate.random.random_range(0..=page.len()));
            page.push(Err(broken("the listing was cut")));
            return Ok((page, None));
        }
        Ok((page, has_more.then_some(cursor)))
    }

    pub(super) fn objects(
        &self,
        prefix: Option<&Path>,
        after: Option<&Path>,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        let prefix = prefix.cloned().unwrap_or_default();
        let cursor = Cursor { prefix, delimited: false, after: after.map(Path::to_string) };
        let objects = self.entries(cursor).try_filter_map(|entry| async {
            Ok(match entry {
                Entry::Object(object) => Some(object),
                Entry::Prefix(_) => None,
            })
        });
        objects.boxed()
    }
}
