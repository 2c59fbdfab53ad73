//! Advisory locks, which hold within one instance.

use std::{fmt, sync::Arc};

use async_trait::async_trait;

use super::{Plain, namespace::Entry, open_file::OpenFile, upload::Base};
use crate::{Error, ErrorKind, FileLock, Path, Result, concurrency::run_to_end, error::Context};

impl Plain {
    pub(super) async fn lock(self: &Arc<Self>, path: &Path) -> Result<Lock> {
        if !self.held_locks.lock().insert(path.clone()) {
            return Err(Error::new(ErrorKind::Busy, "the lock is held"));
        }
        let lock = Lock { plain: Arc::clone(self), path: path.clone() };
        match self.lookup_for_writing(path).await? {
            Entry::Directory => return Err(ErrorKind::IsADirectory.into()),
            Entry::Absent => OpenFile::empty(path, Base::Absent)?.finish(self).await?,
            Entry::Stored(_) | Entry::Open(_) => {}
        }
        Ok(lock)
    }
}

pub(super) struct Lock {
    plain: Arc<Plain>,
    path: Path,
}

#[async_trait]
impl FileLock for Lock {
    async fn unlock(self: Box<Self>) -> Result<()> {
        let plain = Arc::clone(&self.plain);
        let store_names = async move { plain.store_names(&Path::ROOT).await };
        run_to_end(store_names).await.context("unlock", &self.path)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.plain.held_locks.lock().remove(&self.path);
    }
}

impl fmt::Debug for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lock").field("path", &self.path).finish_non_exhaustive()
    }
}
