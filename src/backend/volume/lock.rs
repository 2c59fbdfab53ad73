//! Locks, and how a writer tells others that it is done.
//!
//! A volume has one writer, so locks live in its memory alone, and a takeover ends them with it.

use std::{fmt, sync::Arc};

use async_trait::async_trait;

use super::{Volume, commit::as_not_made, instance::Instance, namespace::Op, state::State};
use crate::{Error, ErrorKind, FileLock, Path, Result, WriteMode, error::Context};

/// How the caller has worked since the last `close`, which decides what tells that it is done.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    Idle,
    /// It changes things without a lock, so only `close` tells.
    Unlocked,
    /// It takes locks, so the last unlock tells. Engines unlock when they close, and may never free their file system.
    Locking,
}

pub struct Lock {
    volume: Volume,
    path: Path,
}

impl Lock {
    pub async fn acquire(volume: &Volume, path: &Path) -> Result<Self> {
        let instance = &volume.instance;
        instance.claim().await?;
        instance.make_room().await?;
        let is_reopening = instance.update(|state| state.lock(path))?;
        let lock = Self { volume: volume.clone(), path: path.clone() };
        if is_reopening {
            // Anyone may have claimed a closed volume. Find out now, and keep them out from here on.
            instance.sync().await.map_err(as_not_made)?;
        }
        Ok(lock)
    }
}

#[async_trait]
impl FileLock for Lock {
    async fn unlock(self: Box<Self>) -> Result<()> {
        let (volume, path) = (self.volume.clone(), self.path.clone());
        drop(self);
        volume.instance.sync().await.context("unlock", path)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.volume.instance.update(|state| {
            state.locks.remove(&self.path);
            // These fail only once the instance has ended, which the next caller is told.
            if state.locks.is_empty() {
                // The last unsynced bytes share the commit that marks this writer as done.
                let _ = state.open.named_drafts().into_iter().try_for_each(|id| state.flush(id));
            }
            let _ = state.set_usage(state.usage);
        });
    }
}

impl fmt::Debug for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Lock({:?})", self.path)
    }
}

impl State {
    /// Queues the word that this writer is done, or is back, if that has changed.
    pub fn set_usage(&mut self, usage: Usage) -> Result<()> {
        self.usage = if self.locks.is_empty() { usage } else { Usage::Locking };
        let closed = self.locks.is_empty() && self.usage != Usage::Unlocked;
        if closed == self.namespace().is_closed() {
            return Ok(());
        }
        if !closed {
            self.reopened_seq = self.head().seq + 1;
        }
        self.change(Op::SetClosed(closed))
    }

    /// Returns whether the store still has the volume as closed.
    fn lock(&mut self, path: &Path) -> Result<bool> {
        if self.locks.contains(path) {
            return Err(Error::new(ErrorKind::Busy, "the lock is held in this process"));
        }
        let (_, is_new) = self.prepare_file(path, WriteMode::Append)?;
        self.check_not_ended()?;
        self.locks.insert(path.clone());
        self.set_usage(Usage::Locking)?;
        self.served.take_overturned();
        if !is_new {
            // An engine that has been here before reads its files next, which hides this round trip.
            self.request_commit();
        }
        Ok(self.durable_seq() < self.reopened_seq)
    }
}

impl Instance {
    pub async fn close(self: &Arc<Self>) -> Result<()> {
        let has_nothing_to_close =
            self.update(|state| state.has_not_claimed() || state.volume_id().is_none());
        if has_nothing_to_close {
            return Ok(());
        }
        self.settle(|state| state.open.named_drafts()).await?;
        // The mark gets a record of its own. The loss of a log's last record cannot be seen, and this one holds no data.
        self.sync().await?;
        self.update(|state| state.set_usage(Usage::Idle))?;
        self.sync().await?;
        // Otherwise a run of short processes would never finish an image, and opening would get slower and slower.
        self.wait_for(|state| Ok((!state.imaging.running || !state.is_writer()).then_some(())))
            .await
    }
}
