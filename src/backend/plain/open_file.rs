//! Files that are being written, and so differ from what the store holds.

use std::{collections::BTreeMap, sync::Arc, time::SystemTime};

use futures::TryStreamExt;
use parking_lot::Mutex;

use super::{
    Plain,
    bucket::stale,
    spool::Spool,
    upload::{Base, HeadStart, Upload},
};
use crate::{ContentId, Metadata, Path, Result, store::raw_keys::Object};

/// A file from the opening of its writer until its last upload.
#[derive(Debug)]
pub(super) struct OpenFile {
    pub(super) local: Mutex<Local>,
    /// Held for an upload, and by whatever moves or removes the file's object.
    pub(super) remote: tokio::sync::Mutex<Remote>,
    /// Never waits for `remote` while it is held.
    head_start: tokio::sync::Mutex<HeadStart>,
}

#[derive(Debug)]
pub(super) struct Local {
    pub(super) content: Content,
    pub(super) modified: SystemTime,
    /// The writer was dropped unclosed. The next directory sync stores the file.
    pub(super) abandoned: bool,
    /// Whether the key has held some version of this file, rather than nothing or the file that it replaces.
    is_named: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Content {
    /// Reopened and untouched, so not downloaded.
    Stored {
        size: u64,
        id: Option<ContentId>,
    },
    Spooled(Spool),
}

#[derive(Debug)]
pub(super) struct Remote {
    /// `None` once the file is closed, replaced or deleted: nothing more is uploaded.
    pub(super) path: Option<Path>,
    pub(super) base: Base,
    /// The spool, and how much of it, that the object is known to hold.
    pub(super) holds: Option<(ContentId, u64)>,
}

impl OpenFile {
    pub(super) fn empty(path: &Path, base: Base) -> Result<Self> {
        let remote = Remote { path: Some(path.clone()), base, holds: None };
        Ok(Self::new(Content::Spooled(Spool::new()?), SystemTime::now(), remote))
    }

    pub(super) fn reopened(path: &Path, object: Object, id: Option<ContentId>) -> Self {
        let (content, modified) = (Content::Stored { size: object.size, id }, object.modified);
        let (path, base) = (Some(path.clone()), Base::At(object));
        Self::new(content, modified, Remote { path, base, holds: None })
    }

    fn new(content: Content, modified: SystemTime, remote: Remote) -> Self {
        let is_named = matches!(content, Content::Stored { .. });
        let local = Mutex::new(Local { content, modified, abandoned: false, is_named });
        Self { local, remote: remote.into(), head_start: Default::default() }
    }

    pub(super) fn content(&self) -> Content {
        self.local.lock().content.clone()
    }

    pub(super) fn is_abandoned(&self) -> bool {
        self.local.lock().abandoned
    }

    pub(super) fn metadata(&self) -> Metadata {
        let local = self.local.lock();
        let size = match &local.content {
            Content::Stored { size, .. } => *size,
            Content::Spooled(spool) => spool.len(),
        };
        Metadata::file(size, local.modified)
    }

    /// The local copy, downloaded first if the file was reopened.
    pub(super) async fn spool(&self, plain: &Plain) -> Result<Spool> {
        if let Content::Spooled(spool) = self.content() {
            return Ok(spool);
        }
        let mut remote = self.remote.lock().await;
        let spool = match self.content() {
            Content::Spooled(spool) => return Ok(spool),
            Content::Stored { size, .. } => remote.download(plain, size, size).await?,
        };
        remote.holds = Some((spool.id(), spool.len()));
        self.local.lock().content = Content::Spooled(spool.clone());
        Ok(spool)
    }

    /// Whether the store lacks some of the file.
    pub(super) fn unstored(&self, remote: &Remote) -> Option<Spool> {
        let Content::Spooled(spool) = self.content() else { return None };
        (remote.holds != Some((spool.id(), spool.len()))).then_some(spool)
    }

    /// Sends what it can of a large file before its first sync. It waits while the parts under way use up the memory.
    pub(super) async fn send_ahead(&self, plain: &Plain, spool: &Spool) {
        if !plain.uploader.needs_parts(spool.len()) {
            return;
        }
        let mut head_start = self.head_start.lock().await;
        if matches!(*head_start, HeadStart::Over) {
            return;
        }
        // An append never waits for a sync or a rename. The next one catches up.
        let Ok(path) = self.remote.try_lock().map(|remote| remote.path.clone()) else { return };
        let Some(path) = path else {
            *head_start = HeadStart::Over;
            return;
        };
        let key = plain.keys.key(&path);
        let upload = Upload { bucket: &plain.bucket, key: &key, spool, len: spool.len() };
        plain.uploader.send_ahead(upload, &mut head_start).await;
    }

    /// Uploads the file, unless the store has all of it.
    pub(super) async fn flush(&self, plain: &Plain, remote: &mut Remote) -> Result<()> {
        match self.unstored(remote) {
            Some(spool) => self.upload(plain, remote, &spool, spool.len()).await,
            None => Ok(()),
        }
    }

    /// Uploads the file for the last time, and leaves it to the store.
    pub(super) async fn finish(&self, plain: &Plain) -> Result<()> {
        let mut remote = self.remote.lock().await;
        self.flush(plain, &mut remote).await?;
        plain.open_files.detach(&mut remote);
        Ok(())
    }

    /// Makes the name durable. The bytes of a file that still has a writer are left to its sync.
    pub(super) async fn store_name(&self, plain: &Plain) -> Result<()> {
        if self.is_abandoned() {
            return self.finish(plain).await;
        }
        // Asked first without the lock, so as not to wait for an upload that only adds bytes.
        let is_named = || self.local.lock().is_named;
        if is_named() {
            return Ok(());
        }
        let mut remote = self.remote.lock().await;
        match self.content() {
            Content::Spooled(spool) if !is_named() => {
                self.upload(plain, &mut remote, &spool, 0).await
            }
            _ => Ok(()),
        }
    }

    async fn upload(
        &self,
        plain: &Plain,
        remote: &mut Remote,
        spool: &Spool,
        len: u64,
    ) -> Result<()> {
        let Some(path) = &remote.path else { return Ok(()) };
        let key = plain.keys.key(path);
        plain.content_ids.forget(&key);
        let upload = Upload { bucket: &plain.bucket, key: &key, spool, len };
        let head_start = match plain.uploader.needs_parts(len) {
            true => std::mem::replace(&mut *self.head_start.lock().await, HeadStart::Over),
            false => HeadStart::Over,
        };
        let object = plain.uploader.upload(upload, remote.doubt(), head_start).await?;
        plain.content_ids.remember(object.clone(), spool.id());
        (remote.base, remote.holds) = (Base::At(object), Some((spool.id(), len)));
        self.local.lock().is_named = true;
        Ok(())
    }
}

impl Remote {
    /// Called before a request that may change the object, and whose answer may be lost.
    pub(super) fn doubt(&mut self) -> Base {
        self.holds = None;
        std::mem::take(&mut self.base)
    }

    /// Spools the first `len` bytes of the object, which must still be the `size` bytes that were reopened.
    pub(super) async fn download(&self, plain: &Plain, size: u64, len: u64) -> Result<Spool> {
        let Some(path) = &self.path else { return Spool::unreadable(len) };
        let object = self.base.clone().resolve(&plain.bucket, &plain.keys.key(path)).await?;
        let object = object.filter(|object| object.size == size).ok_or_else(stale)?;
        let spool = Spool::new()?;
        let mut chunks = plain.bucket.chunks(&object, len);
        while let Some(chunk) = chunks.try_next().await? {
            spool.append(chunk).await?;
        }
        Ok(spool)
    }
}

/// The open files by path. One is here exactly while its [`Remote`] has that path.
#[derive(Debug, Default)]
pub(super) struct OpenFiles(Mutex<BTreeMap<String, Arc<OpenFile>>>);

impl OpenFiles {
    pub(super) fn get(&self, path: &Path) -> Option<Arc<OpenFile>> {
        self.0.lock().get(path.as_str()).cloned()
    }

    pub(super) fn insert(&self, path: &Path, file: Arc<OpenFile>) {
        self.0.lock().insert(path.as_str().to_owned(), file);
    }

    pub(super) fn any_under(&self, directory: &Path) -> bool {
        let prefix = prefix_of(directory);
        self.0
            .lock()
            .range(prefix.clone()..)
            .next()
            .is_some_and(|(path, _)| path.starts_with(&prefix))
    }

    /// The files at any depth under a directory, each with the rest of its path.
    pub(super) fn under(&self, directory: &Path) -> Vec<(String, Arc<OpenFile>)> {
        let (prefix, files) = (prefix_of(directory), self.0.lock());
        let under = files.range(prefix.clone()..).map_while(|(path, file)| {
            Some((path.strip_prefix(&prefix)?.to_owned(), Arc::clone(file)))
        });
        under.collect()
    }

    /// The file at a path, or those under it.
    pub(super) fn within(&self, path: &Path) -> Vec<Arc<OpenFile>> {
        self.under(path).into_iter().map(|(_, file)| file).chain(self.get(path)).collect()
    }

    pub(super) fn detach(&self, remote: &mut Remote) -> Option<Arc<OpenFile>> {
        self.0.lock().remove(remote.path.take()?.as_str())
    }

    pub(super) fn relocate(&self, remote: &mut Remote, to: Path) {
        if let Some(file) = self.detach(remote) {
            self.insert(&to, file);
            (remote.path, remote.base) = (Some(to), Base::Unknown);
        }
    }
}

fn prefix_of(directory: &Path) -> String {
    directory.names().flat_map(|name| [name, "/"]).collect()
}
