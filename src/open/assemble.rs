//! Finds out which layout a prefix has, and stacks the layers on it.

use std::{iter, pin::pin, sync::Arc};

use futures::{
    StreamExt, TryStreamExt,
    future::{Either, select},
    join, stream,
};

use super::{Layout, invalid, location::expand_home, registry::Slot, url::Target};
use crate::{
    CacheOptions, Cached, Error, ErrorKind, FileSystem, Metered, ObjectStoreLike, Path,
    PlainOptions, Result, TrackingCreatedDir, Volume, VolumeOptions,
};

const CONCURRENT_ANCESTORS: usize = 32;

/// One backend under its cache and its meter.
pub(super) struct Layers {
    pub top: Metered<Cached<Arc<dyn FileSystem>>>,
    pub volume: Option<Volume>,
    pub target: Target,
}

impl Layers {
    pub fn is_fenced(&self) -> bool {
        self.volume.as_ref().is_some_and(Volume::is_fenced)
    }
}

impl Target {
    pub async fn assemble(self) -> Result<Arc<Layers>> {
        let options = &self.url.options;
        let slot = Slot::of(&self);
        let may_share = options.layout != Some(Layout::Plain) && options.snapshot.is_none();
        if let Some(shared) = slot.get().filter(|_| may_share) {
            options.check_layout(Layout::Volume)?;
            // Whoever opens a URL expects to see all that was stored before.
            match shared.top.refresh().await {
                Err(_) if shared.is_fenced() => {}
                refreshed => return refreshed.map(|()| shared),
            }
        }
        let volume = match join!(self.find_volume(), self.enclosing_volume()) {
            // Inside a volume, whatever else went wrong follows from that.
            (_, Ok(Some(outer))) => return Err(inside(&outer)),
            // The listing's failure comes first, since a reply to HEAD does not say what is wrong.
            (found, outer) => found.and_then(|volume| outer.map(|_| volume))?,
        };
        options.check_layout(if volume.is_some() { Layout::Volume } else { Layout::Plain })?;
        Ok(match (volume, &options.snapshot) {
            (None, _) => Arc::new(self.over_plain()?),
            (Some(volume), Some(name)) => Arc::new(self.over_volume(volume.open_snapshot(name)?)),
            (Some(volume), None) => slot.get_or_insert(|| self.over_volume(volume)),
        })
    }

    /// The volume to use, or `None` for the plain layout.
    async fn find_volume(&self) -> Result<Option<Volume>> {
        let is_there = pin!(Volume::is_at(&self.store, &self.prefix));
        let opening =
            Box::pin(Volume::open(self.store.clone(), &self.prefix, self.volume_options()));
        match self.url.options.layout {
            Some(Layout::Volume) => opening.await.map(Some),
            Some(Layout::Plain) => match is_there.await? {
                true => Err(invalid(
                    "a volume is here, which layout=plain would damage: leave that option out",
                )),
                false => Ok(None),
            },
            // Starting before the answer saves a volume a round trip, and costs plain a few small requests.
            None => match select(is_there, opening).await {
                Either::Left((Ok(true), opening)) => opening.await.map(Some),
                Either::Left((is_there, _)) => is_there.map(|_| None),
                Either::Right((opened, is_there)) => is_there.await?.then_some(opened).transpose(),
            },
        }
    }

    async fn enclosing_volume(&self) -> Result<Option<Path>> {
        let root = iter::once(Path::ROOT).filter(|_| !self.prefix.is_root());
        let ancestors: Vec<_> = self.prefix.ancestors().chain(root).collect();
        let checks = stream::iter(ancestors).map(|ancestor| async move {
            match Volume::starts_at(&self.store, &ancestor).await {
                // Credentials are often good for one prefix only.
                Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(None),
                is_there => is_there.map(|is_there| is_there.then_some(ancestor)),
            }
        });
        let found: Vec<_> = checks.buffered(CONCURRENT_ANCESTORS).try_collect().await?;
        Ok(found.into_iter().flatten().next())
    }

    pub fn volume_options(&self) -> VolumeOptions {
        let (given, mut options) = (&self.url.options, VolumeOptions::default());
        options.read_only = given.is_read_only();
        options.owner = given.owner.clone().unwrap_or(options.owner);
        options.generation = given.generation;
        options.take_over = given.take_over.unwrap_or_default();
        options.gc_delay = given.gc_delay.unwrap_or(options.gc_delay);
        options.timeout = given.timeout();
        options.memory_bytes = given.writing_bytes();
        options
    }

    pub fn over_volume(&self, volume: Volume) -> Layers {
        self.over(Arc::new(volume.clone()), Some(volume))
    }

    fn over_plain(&self) -> Result<Layers> {
        let given = &self.url.options;
        let (read_only, memory_bytes) = (given.is_read_only(), given.writing_bytes());
        let options = PlainOptions {
            read_only,
            memory_bytes,
            raw_keys: self.client.raw_keys(),
            ..PlainOptions::default()
        };
        let bare = ObjectStoreLike::new(self.store.clone(), &self.prefix, options)?;
        Ok(match given.track_dirs {
            Some(false) => self.over(Arc::new(bare), None),
            _ => self.over(Arc::new(TrackingCreatedDir::new(bare)), None),
        })
    }

    fn over(&self, backend: Arc<dyn FileSystem>, volume: Option<Volume>) -> Layers {
        let (given, defaults) = (&self.url.options, CacheOptions::default());
        let options = CacheOptions {
            memory_bytes: given.reading_bytes(),
            dir: given.cache_dir.as_deref().map(|dir| expand_home(dir, &self.env)),
            disk_bytes: given.cache_size.unwrap_or(defaults.disk_bytes),
            preload: given.preload.unwrap_or(defaults.preload),
        };
        let cached = Cached::new(backend, options, self.metrics.clone());
        Layers { top: Metered::new(cached, self.metrics.clone()), volume, target: self.clone() }
    }
}

fn inside(volume: &Path) -> Error {
    invalid(format!("this lies inside the volume at {volume}: open that, and use paths within it"))
}
