//! A read cache in memory and on disk, keyed by content.

mod block;
mod budget;
mod disk;
mod fetch;
mod memory;
mod readahead;
mod reader;
mod starts;
mod stream;
mod writer;

use std::{fmt, path::PathBuf, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;

use self::{
    block::Key, budget::Budget, disk::Disk, fetch::Flights, memory::Memory, readahead::Windows,
    reader::CachedReader, starts::Starts, stream::Stream, writer::CachedWriter,
};
use crate::{
    Capabilities, DirEntry, FileLock, FileReader, FileSystem, FileWriter, Metadata, Metrics, Path,
    Result, WriteMode,
};

/// How much a [`Cached`] may hold, and where.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CacheOptions {
    /// The memory for cached bytes and for reads in flight. 128 MiB by default.
    pub memory_bytes: u64,
    /// A directory for a cache that outlasts the process. Several processes may share it.
    pub dir: Option<PathBuf>,
    /// The most to keep in `dir`. 10 GiB by default.
    pub disk_bytes: u64,
    /// Whether opening a file starts to fetch all of it, while the open files fit in the cache.
    pub preload: bool,
}

impl Default for CacheOptions {
    fn default() -> Self {
        Self { memory_bytes: 128 << 20, dir: None, disk_bytes: 10 << 30, preload: false }
    }
}

/// Caches the bytes that are read and written, reads ahead, and lets concurrent misses share a request.
///
/// Bytes are found by [`ContentId`](crate::ContentId), so they stay warm under a new name and are never out of date.
/// Names and sizes are not cached. A cache directory that is damaged or cannot be used costs only time.
pub struct Cached<F> {
    inner: F,
    cache: Arc<Cache>,
    preload: bool,
}

/// What the readers and writers of one [`Cached`] share.
struct Cache {
    budget: Budget,
    memory: Memory,
    disk: Option<Arc<Disk>>,
    flights: Flights,
    starts: Starts,
    stream: Stream,
    windows: Windows,
    metrics: Metrics,
}

impl Cache {
    fn keep_in_memory(&self, blocks: impl Iterator<Item = (Key, Bytes)>) {
        blocks.for_each(|(key, block)| self.memory.insert(key, block));
        self.stream.yield_to(&self.memory);
    }
}

impl<F: FileSystem> Cached<F> {
    /// Wraps `inner`, counting hits and misses into `metrics`.
    pub fn new(inner: F, options: CacheOptions, metrics: Metrics) -> Self {
        let disk = options.dir.and_then(|dir| Disk::open(&dir, options.disk_bytes, &metrics));
        let disk_bytes = disk.as_ref().map_or(0, |disk| disk.capacity_bytes());
        let budget = Budget::new(options.memory_bytes, disk_bytes);
        let cache = Cache {
            memory: Memory::new(budget.cached_bytes),
            windows: Windows::new(budget.readahead_bytes, budget.max_request_bytes),
            flights: Flights::default(),
            starts: Starts::default(),
            stream: Stream::default(),
            budget,
            disk,
            metrics,
        };
        Self { inner, cache: Arc::new(cache), preload: options.preload }
    }
}

impl<F: FileSystem> fmt::Debug for Cached<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cached").field("inner", &self.inner).finish_non_exhaustive()
    }
}

impl<F: FileSystem> fmt::Display for Cached<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cached({})", self.inner)
    }
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl<F: FileSystem> FileSystem for Cached<F> {
    fn capabilities(&self) -> Capabilities {
        self.inner.capabilities()
    }

    async fn stat(&self, path: &Path) -> Result<Metadata> {
        self.inner.stat(path).await
    }

    async fn list(&self, path: &Path) -> Result<Vec<DirEntry>> {
        self.inner.list(path).await
    }

    async fn mkdirs(&self, path: &Path) -> Result<()> {
        self.inner.mkdirs(path).await
    }

    async fn remove_dir(&self, path: &Path) -> Result<()> {
        self.inner.remove_dir(path).await
    }

    async fn remove_dir_all(&self, path: &Path) -> Result<()> {
        self.inner.remove_dir_all(path).await
    }

    async fn delete(&self, path: &Path) -> Result<()> {
        self.inner.delete(path).await
    }

    async fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.inner.rename(from, to).await
    }

    async fn link(&self, from: &Path, to: &Path) -> Result<()> {
        self.inner.link(from, to).await
    }

    async fn open(&self, path: &Path) -> Result<Arc<dyn FileReader>> {
        let inner = self.inner.open(path).await?;
        let Some(id) = inner.content_id() else { return Ok(inner) };
        let reader = CachedReader::new(self.cache.clone(), inner, id);
        if self.preload {
            reader.fetch_whole();
        }
        Ok(Arc::new(reader))
    }

    async fn open_writer(&self, path: &Path, mode: WriteMode) -> Result<Box<dyn FileWriter>> {
        let inner = self.inner.open_writer(path, mode).await?;
        Ok(CachedWriter::wrap(self.cache.clone(), inner))
    }

    async fn sync_dir(&self, path: &Path) -> Result<()> {
        self.inner.sync_dir(path).await
    }

    async fn lock(&self, path: &Path) -> Result<Box<dyn FileLock>> {
        self.inner.lock(path).await
    }

    async fn refresh(&self) -> Result<()> {
        self.inner.refresh().await
    }

    async fn close(&self) -> Result<()> {
        let result = self.inner.close().await;
        if let Some(disk) = &self.cache.disk {
            disk.settle().await;
        }
        result
    }
}
