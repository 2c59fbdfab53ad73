//! One open volume: its state behind a lock, and the means of changing it and waiting on it.

use std::{pin::pin, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    sync::{Mutex as AsyncMutex, Notify, OnceCell},
};

use super::{bucket::Bucket, options::VolumeOptions, replay::Replayed, state::State};
use crate::{Error, ErrorKind, Result};

/// Below this, work on a whole namespace is too short to be worth another thread.
const OFFLOAD_ENTRIES: u64 = 10_000;

pub struct Instance {
    pub bucket: Bucket,
    pub options: VolumeOptions,
    pub state: Mutex<State>,
    /// Held to refresh or to claim.
    pub catching_up: AsyncMutex<()>,
    /// Held to collect, and by all that has objects or pins in the store that the state does not name yet.
    pub maintenance: AsyncMutex<()>,
    /// Held to write an image. Holds the slot up to which this instance has trimmed the log.
    pub trimmed_to: AsyncMutex<u64>,
    /// The bytes of the first claim, on which a claimer tries the store's condition.
    pub first_record: OnceCell<Bytes>,
    pub runtime: Handle,
    changed: Notify,
}

impl Instance {
    pub fn new(
        bucket: Bucket,
        options: VolumeOptions,
        replayed: Replayed,
        runtime: Handle,
    ) -> Result<Self> {
        Ok(Self {
            state: Mutex::new(State::new(replayed, &options)?),
            bucket,
            options,
            catching_up: AsyncMutex::default(),
            maintenance: AsyncMutex::default(),
            trimmed_to: AsyncMutex::default(),
            first_record: OnceCell::new(),
            runtime,
            changed: Notify::new(),
        })
    }

    /// Changes the state, wakes those who wait on it, and starts the jobs that have become due.
    pub fn update<T>(self: &Arc<Self>, change: impl FnOnce(&mut State) -> T) -> T {
        let result = self.update_quietly(change);
        self.changed.notify_waiters();
        result
    }

    /// Calls `ready` now and after each update, until it gives a result or the instance ends. It wakes no other waiter.
    pub async fn wait_for<T>(
        self: &Arc<Self>,
        mut ready: impl FnMut(&mut State) -> Result<Option<T>>,
    ) -> Result<T> {
        loop {
            let mut changed = pin!(self.changed.notified());
            changed.as_mut().enable();
            let outcome = self.update_quietly(|state| match ready(state)? {
                None => state.check_not_ended().map(|()| None),
                done => Ok(done),
            });
            match outcome? {
                Some(result) => return Ok(result),
                None => changed.await,
            }
        }
    }

    fn update_quietly<T>(self: &Arc<Self>, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let result = change(&mut state);
        let jobs = state.due_jobs();
        drop(state);
        for job in jobs {
            self.runtime.spawn(job.run(Arc::clone(self)));
        }
        result
    }
}

/// Runs work that is proportional to `entries` without holding up the runtime's other tasks.
pub async fn offload<T: Send + 'static>(
    entries: u64,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    if entries < OFFLOAD_ENTRIES {
        return Ok(work());
    }
    let stopped = |cause| Error::new(ErrorKind::Other, format!("background work stopped: {cause}"));
    tokio::task::spawn_blocking(work).await.map_err(stopped)
}
