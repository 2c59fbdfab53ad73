//! The plain layout: a file is the object whose key is its path.

mod bucket;
mod budget;
mod content_ids;
mod copying;
mod keys;
mod lock;
mod multipart;
mod namespace;
mod open_file;
mod reader;
mod spool;
mod upload;
mod writer;

use std::{collections::HashSet, fmt, sync::Arc};

use async_trait::async_trait;
use object_store::ObjectStore;
use parking_lot::Mutex;

use self::{
    bucket::Bucket, content_ids::ContentIds, keys::Keys, open_file::OpenFiles, reader::Readers,
    upload::Uploader,
};
use crate::{
    Capabilities, DirEntry, ErrorKind, FileLock, FileReader, FileSystem, FileWriter, Metadata,
    Path, Result, WriteMode,
    concurrency::{Access, PathLocks, run_to_end},
    error::Context,
    store::raw_keys::RawKeys,
};

/// How an [`ObjectStoreLike`] behaves.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PlainOptions {
    /// Refuses every change.
    pub read_only: bool,
    /// The memory that all uploads share. 128 MiB by default.
    pub memory_bytes: u64,
    /// The largest file sent in one request, and the least size of a part.
    #[cfg(feature = "testing")]
    pub part_bytes: u64,
    /// The most parts in one upload.
    #[cfg(feature = "testing")]
    pub max_parts: u64,
    pub(crate) raw_keys: Option<Arc<dyn RawKeys>>,
}

impl PlainOptions {
    fn part_limits(&self) -> (u64, u64) {
        #[cfg(feature = "testing")]
        return (self.part_bytes, self.max_parts);
        #[cfg(not(feature = "testing"))]
        return (upload::PART_BYTES, upload::MAX_PARTS);
    }
}

impl Default for PlainOptions {
    fn default() -> Self {
        Self {
            read_only: false,
            memory_bytes: 128 << 20,
            #[cfg(feature = "testing")]
            part_bytes: upload::PART_BYTES,
            #[cfg(feature = "testing")]
            max_parts: upload::MAX_PARTS,
            raw_keys: None,
        }
    }
}

/// A file system with an object store's own semantics, whose keys are the paths.
///
/// A directory exists only while a key lies under it, and `mkdirs` does nothing. Wrap it in
/// [`TrackingCreatedDir`](crate::TrackingCreatedDir) for empty directories. Rename and link copy on the server. A file being
/// written is kept in a temporary file, and uploaded whole by each sync that finds it changed.
pub struct ObjectStoreLike(Arc<Plain>);

/// What the file system and its handles share.
struct Plain {
    read_only: bool,
    keys: Keys,
    bucket: Bucket,
    uploader: Uploader,
    content_ids: ContentIds,
    open_files: OpenFiles,
    readers: Readers,
    locks: PathLocks,
    held_locks: Mutex<HashSet<Path>>,
}

impl ObjectStoreLike {
    /// Keeps files under `prefix` in `store`. Sends no request.
    pub fn new(store: Arc<dyn ObjectStore>, prefix: &Path, options: PlainOptions) -> Result<Self> {
        Ok(Self(Arc::new(Plain {
            read_only: options.read_only,
            keys: Keys::new(prefix).context("open", prefix)?,
            uploader: Uploader::new(&options),
            content_ids: ContentIds::new(store.to_string()),
            bucket: Bucket { store, raw: options.raw_keys },
            open_files: OpenFiles::default(),
            readers: Readers::default(),
            locks: PathLocks::default(),
            held_locks: Mutex::default(),
        })))
    }

    fn check_writable(&self) -> Result<()> {
        if self.0.read_only { Err(ErrorKind::ReadOnly.into()) } else { Ok(()) }
    }

    /// Runs a change under its locks, and to its end even if the caller stops waiting.
    async fn change<T, Change>(
        &self,
        claims: &[(&Path, Access)],
        change: impl FnOnce(Arc<Plain>) -> Change + Send,
    ) -> Result<T>
    where
        T: Send + 'static,
        Change: Future<Output = Result<T>> + Send + 'static,
    {
        self.check_writable()?;
        self.0.locks.run(claims, change(Arc::clone(&self.0))).await
    }

    async fn change_at<T, Change>(
        &self,
        operation: &'static str,
        path: &Path,
        change: impl FnOnce(Arc<Plain>, Path) -> Change + Send,
    ) -> Result<T>
    where
        T: Send + 'static,
        Change: Future<Output = Result<T>> + Send + 'static,
    {
        let claims = [(path, Access::Write)];
        self.change(&claims, |fs| change(fs, path.clone())).await.context(operation, path)
    }
}

#[async_trait]
impl FileSystem for ObjectStoreLike {
    fn capabilities(&self) -> Capabilities {
        Capabilities { read_only: self.0.read_only, ..Capabilities::default() }
    }

    async fn stat(&self, path: &Path) -> Result<Metadata> {
        let _guard = self.0.locks.lock(&[(path, Access::Name)]).await;
        self.0.stat(path).await.context("stat", path)
    }

    async fn list(&self, path: &Path) -> Result<Vec<DirEntry>> {
        let _guard = self.0.locks.lock(&[(path, Access::Read)]).await;
        self.0.list(path).await.context("list", path)
    }

    async fn mkdirs(&self, path: &Path) -> Result<()> {
        self.check_writable().and(self.0.keys.new_key(path).map(drop)).context("mkdirs", path)
    }

    async fn remove_dir(&self, path: &Path) -> Result<()> {
        self.change_at("remove_dir", path, |fs, path| async move { fs.remove_dir(&path).await })
            .await
    }

    async fn remove_dir_all(&self, path: &Path) -> Result<()> {
        self.change_at(
            "remove_dir_all",
            path,
            |fs, path| async move { fs.remove_dir_all(&path).await },
        )
        .await
    }

    async fn delete(&self, path: &Path) -> Result<()> {
        self.change_at("delete", path, |fs, path| async move { fs.delete(&path).await }).await
    }

    async fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        let claims = [(from, Access::Write), (to, Access::Write)];
        let paths = (from.clone(), to.clone());
        let rename = self.change(&claims, |fs| async move { fs.rename(&paths.0, &paths.1).await });
        rename.await.context("rename", from)
    }

    async fn link(&self, from: &Path, to: &Path) -> Result<()> {
        let claims = [(from, Access::Read), (to, Access::Write)];
        let paths = (from.clone(), to.clone());
        let link = self.change(&claims, |fs| async move { fs.link(&paths.0, &paths.1).await });
        link.await.context("link", from)
    }

    async fn open(&self, path: &Path) -> Result<Arc<dyn FileReader>> {
        let _guard = self.0.locks.lock(&[(path, Access::Name)]).await;
        self.0.open(path).await.context("open", path)
    }

    async fn open_writer(&self, path: &Path, mode: WriteMode) -> Result<Box<dyn FileWriter>> {
        self.change_at("open_writer", path, move |fs, path| async move {
            Ok(Box::new(fs.open_writer(&path, mode).await?) as _)
        })
        .await
    }

    async fn sync_dir(&self, path: &Path) -> Result<()> {
        let (fs, directory) = (Arc::clone(&self.0), path.clone());
        let sync = async move { fs.sync_dir(&directory).await };
        self.0.locks.run(&[(path, Access::Name)], sync).await.context("sync_dir", path)
    }

    async fn lock(&self, path: &Path) -> Result<Box<dyn FileLock>> {
        self.change_at(
            "lock",
            path,
            |fs, path| async move { Ok(Box::new(fs.lock(&path).await?) as _) },
        )
        .await
    }

    async fn refresh(&self) -> Result<()> {
        self.0.refresh().await.context("refresh", Path::ROOT)
    }

    async fn close(&self) -> Result<()> {
        let fs = Arc::clone(&self.0);
        run_to_end(async move { fs.store_names(&Path::ROOT).await })
            .await
            .context("close", Path::ROOT)
    }
}

impl fmt::Display for ObjectStoreLike {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ObjectStoreLike({}, /{})", self.0.bucket.store, self.0.keys.root())
    }
}

/// Leaves out the store's own `Debug`, which may show credentials.
impl fmt::Debug for ObjectStoreLike {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
