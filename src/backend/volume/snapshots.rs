//! Named, read-only copies of the namespace.

use std::{sync::Arc, time::SystemTime};

use super::{
    Volume, VolumeOptions,
    entropy::system_time,
    instance::Instance,
    namespace::{Op, Snapshot, Tree},
    state::State,
};
use crate::{Error, ErrorKind, Result, error::Context};

const MAX_SNAPSHOTS: usize = 1000;
/// Each snapshot's inline bytes are in every image, which has to fit one request.
const MAX_INLINE_BYTES: u64 = 1 << 30;

/// Describes a snapshot.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SnapshotInfo {
    /// Its name.
    pub name: String,
    /// Differs from that of any other snapshot, also an earlier one of the same name.
    pub id: String,
    /// When it was taken.
    pub created: SystemTime,
    /// The number of files in it.
    pub files: u64,
    /// Their total size.
    pub bytes: u64,
}

impl SnapshotInfo {
    fn new(name: &str, snapshot: &Snapshot) -> Self {
        let (files, bytes) = snapshot.tree.totals();
        Self {
            name: name.to_owned(),
            id: snapshot.id.to_string(),
            created: system_time(snapshot.time_ms),
            files,
            bytes,
        }
    }
}

impl Volume {
    /// The snapshots, sorted by name. Sends no request.
    pub fn snapshots(&self) -> Vec<SnapshotInfo> {
        let snapshots = self.instance.state.lock().namespace().snapshots.clone();
        snapshots.iter().map(|(name, snapshot)| SnapshotInfo::new(name, snapshot)).collect()
    }

    /// Durably records the whole volume as a crash could leave it, with all that was appended before the call.
    ///
    /// Copies no data. A name has 1 to 255 bytes, and a volume holds up to 1,000 snapshots.
    pub async fn create_snapshot(&self, name: &str) -> Result<SnapshotInfo> {
        let create = async {
            super::check_name("a snapshot's name", name)?;
            self.instance.begin_change().await?;
            self.instance.settle(|state| state.open.named_drafts()).await?;
            let snapshot = self.instance.update(|state| state.create_snapshot(name))?;
            self.instance.sync().await?;
            Ok(SnapshotInfo::new(name, &snapshot))
        };
        create.await.context("create_snapshot", name)
    }

    /// Durably removes a snapshot. Its clones, and files that were rolled back to it, keep their data.
    pub async fn delete_snapshot(&self, name: &str) -> Result<()> {
        let delete = async {
            self.instance.claim_for_snapshot().await?;
            self.instance.change_durably(Op::DeleteSnapshot(name.to_owned())).await
        };
        delete.await.context("delete_snapshot", name)
    }

    /// Makes the volume's files those of a snapshot, in one new commit. All snapshots stay.
    ///
    /// Refused with `Busy` while a writer is open or a lock is held.
    pub async fn rollback(&self, name: &str) -> Result<()> {
        let roll_back = async {
            self.instance.claim_for_snapshot().await?;
            self.instance.update(|state| {
                state.check_idle()?;
                state.change(Op::Rollback(name.to_owned()))
            })?;
            self.instance.sync().await
        };
        roll_back.await.context("rollback", name)
    }

    /// A snapshot as a read-only file system. Sends no request.
    ///
    /// If this instance is the writer, it keeps the data while the result is in use, even if the snapshot is deleted.
    pub fn open_snapshot(&self, name: &str) -> Result<Self> {
        let open = || {
            let parent = self.whole()?;
            let mut state = parent.state.lock();
            let tree = Arc::new(state.namespace().snapshot(name)?.tree.clone());
            state.views.retain(|view| view.strong_count() > 0);
            state.views.push(Arc::downgrade(&tree));
            let mut frozen = state.replayed();
            frozen.image.namespace.tree = (*tree).clone();
            let options = VolumeOptions { read_only: true, ..parent.options.clone() };
            let instance =
                Instance::new(parent.bucket.clone(), options, frozen, parent.runtime.clone())?;
            Ok(Self::new(instance, Some(tree)))
        };
        open().context("open_snapshot", name)
    }
}

impl Instance {
    async fn claim_for_snapshot(self: &Arc<Self>) -> Result<()> {
        self.claim_existing().await?;
        self.begin_work().await
    }
}

impl State {
    fn create_snapshot(&mut self, name: &str) -> Result<Snapshot> {
        if self.namespace().snapshots.len() >= MAX_SNAPSHOTS {
            let message = format!("a volume holds at most {MAX_SNAPSHOTS} snapshots");
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        if self.namespace().trees().map(Tree::tail_bytes).sum::<u64>() > MAX_INLINE_BYTES {
            let message = "the snapshots hold 1 GiB of small files and log tails: delete some";
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        let (id, time_ms) = (self.entropy.id(), self.entropy.now_ms());
        self.change(Op::CreateSnapshot { name: name.to_owned(), id, time_ms })?;
        self.namespace().snapshot(name).cloned()
    }
}
