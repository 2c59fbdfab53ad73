//! The handle that appends to a file, and the waits behind it.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;

use super::{
    Volume,
    instance::Instance,
    open_files::{OpenId, closed},
    state::State,
};
use crate::{ContentId, Error, ErrorKind, FileWriter, Path, Result, error::Context};

pub struct Writer {
    volume: Volume,
    path: Path,
    /// Locked only after the state.
    stage: Mutex<Stage>,
}

enum Stage {
    Open(OpenId),
    Closed { size: u64, content: Option<ContentId> },
}

impl Stage {
    fn id(&mut self) -> Result<&mut OpenId> {
        match self {
            Self::Open(id) => Ok(id),
            Self::Closed { .. } => Err(closed()),
        }
    }

    fn describe(&self, state: &State) -> (u64, Option<ContentId>) {
        match *self {
            Self::Open(id) => {
                let content = state.file(id).map(|file| ContentId::new(file.content.as_u128()));
                (state.size(id).unwrap_or(0), content.ok())
            }
            Self::Closed { size, content } => (size, content),
        }
    }

    fn close(&mut self, state: &mut State) {
        if let Self::Open(id) = *self {
            let (size, content) = self.describe(state);
            *self = Self::Closed { size, content };
            state.leave_draft(id);
        }
    }
}

impl Writer {
    pub fn new(volume: Volume, path: &Path, id: OpenId) -> Self {
        Self { volume, path: path.clone(), stage: Mutex::new(Stage::Open(id)) }
    }

    fn instance(&self) -> &Arc<Instance> {
        &self.volume.instance
    }

    fn describe(&self) -> (u64, Option<ContentId>) {
        let state = self.instance().state.lock();
        self.stage.lock().describe(&state)
    }

    async fn add(&self, data: Bytes) -> Result<()> {
        let instance = self.instance();
        instance.make_room().await?;
        let mut first_look = true;
        let try_append = |state: &mut State| {
            let mut stage = self.stage.lock();
            let id = stage.id()?;
            if data.is_empty() {
                return state.check_not_ended().map(Some);
            }
            let budget_bytes = instance.options.memory_bytes;
            if !state.has_memory_for(*id, budget_bytes) {
                state.free_memory(budget_bytes, std::mem::take(&mut first_look))?;
            }
            state
                .has_memory_for(*id, budget_bytes)
                .then(|| state.append(id, data.clone()))
                .transpose()
        };
        instance.wait_for(try_append).await
    }

    async fn cut_to(&self, size: u64) -> Result<()> {
        self.instance().make_room().await?;
        let mut first_look = true;
        let try_truncate = |state: &mut State| {
            let mut stage = self.stage.lock();
            let id = stage.id()?;
            let current = state.size(*id)?;
            if size > current {
                let message = format!("the file has {current} bytes, and cannot be cut to {size}");
                return Err(Error::new(ErrorKind::InvalidInput, message));
            }
            if size == current {
                return Ok(Some(()));
            }
            if !std::mem::take(&mut first_look) {
                state.check_uploads(*id)?;
            }
            state.flush(*id)?;
            let settled = state.open.drafts.get(id).is_some_and(|draft| draft.is_settled());
            settled.then(|| state.revise(id, size)).transpose()
        };
        self.instance().wait_for(try_truncate).await
    }

    async fn make_durable(&self) -> Result<()> {
        let open = |_: &State| self.stage.lock().id().ok().copied().into_iter().collect();
        self.instance().settle(open).await?;
        self.instance().sync().await
    }
}

#[async_trait]
impl FileWriter for Writer {
    fn size(&self) -> u64 {
        self.describe().0
    }

    fn content_id(&self) -> Option<ContentId> {
        self.describe().1
    }

    async fn append(&self, data: Bytes) -> Result<()> {
        self.add(data).await.context("append", &self.path)
    }

    async fn truncate(&self, size: u64) -> Result<()> {
        self.cut_to(size).await.context("truncate", &self.path)
    }

    async fn sync(&self) -> Result<()> {
        self.make_durable().await.context("sync", &self.path)
    }

    async fn close(&self) -> Result<()> {
        // An append that slipped in beside the sync was accepted, so it must be durable too.
        loop {
            let before = self.describe();
            self.make_durable().await.context("close", &self.path)?;
            let closed = self.instance().update(|state| {
                let mut stage = self.stage.lock();
                (stage.describe(state) == before).then(|| stage.close(state))
            });
            if closed.is_some() {
                return Ok(());
            }
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.instance().update(|state| self.stage.lock().close(state));
    }
}

impl fmt::Debug for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Writer({:?})", self.path)
    }
}

impl State {
    fn has_memory_for(&self, id: OpenId, budget_bytes: u64) -> bool {
        // The last eighth is kept for files with little buffered, so that a log never waits for a table's upload.
        let is_light = self
            .open
            .drafts
            .get(&id)
            .is_some_and(|draft| draft.buffer.len() < self.tuning.max_inline_bytes);
        let limit = if is_light { budget_bytes } else { budget_bytes - budget_bytes / 8 };
        self.open.buffered_bytes < limit.max(1)
    }

    /// Sees to it that uploads will free memory, or gives the reason why they do not.
    fn free_memory(&mut self, budget_bytes: u64, retry: bool) -> Result<()> {
        let ids = self.all_drafts();
        for &id in &ids {
            if retry { self.retry_uploads(id)? } else { self.check_uploads(id)? }
        }
        // Short chunks cost requests, so cut them only if the full ones under way cannot free enough.
        let uncut_bytes = ids.iter().map(|&id| self.uncut_bytes(id)).sum::<Result<u64>>()?;
        if uncut_bytes >= budget_bytes / 2 {
            ids.iter().try_for_each(|&id| self.flush(id))?;
        }
        Ok(())
    }

    fn check_uploads(&self, id: OpenId) -> Result<()> {
        let failure = self.open.drafts.get(&id).and_then(|draft| draft.failure());
        failure.map_or(Ok(()), |(error, _)| Err(error.clone()))
    }

    pub fn all_drafts(&self) -> Vec<OpenId> {
        self.open.drafts.keys().copied().collect()
    }
}

impl Instance {
    /// Returns once all that was appended to the chosen files before the call is in the namespace.
    pub async fn settle(
        self: &Arc<Self>,
        choose: impl FnOnce(&State) -> Vec<OpenId>,
    ) -> Result<()> {
        let mut targets = self.update(|state| {
            let ids = choose(state);
            let flush = |id| state.size(id).and_then(|size| state.flush(id).map(|()| (id, size)));
            ids.into_iter().map(flush).collect::<Result<Vec<_>>>()
        })?;
        self.wait_for(|state| {
            // A draft goes only when it has settled.
            targets.retain(|&(id, size)| {
                state.open.drafts.contains_key(&id)
                    && state.file(id).is_ok_and(|file| file.size() < size)
            });
            targets.iter().try_for_each(|&(id, _)| state.check_uploads(id))?;
            Ok(targets.is_empty().then_some(()))
        })
        .await
    }
}
