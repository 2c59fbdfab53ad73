//! Letting a successor in. A writer that commits back to back would win every race for the next slot.
//!
//! The successor leaves a marker, and a busy writer that sees it pauses. Safety never rests on this.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{
    bucket::Key,
    format::{Knock, Stored},
    instance::Instance,
};
use crate::Result;

/// A writer with fewer commits between two looks leaves gaps enough.
const BUSY_COMMITS: u64 = 8;
const LOOK_EVERY: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Door {
    /// The commit and the time of the last look.
    looked: Option<(u64, Instant)>,
    open_until: Option<Instant>,
}

impl Door {
    pub fn is_time_to_look(&mut self, seq: u64) -> bool {
        let (last_seq, at) = *self.looked.get_or_insert((seq, Instant::now()));
        let due = seq >= last_seq + BUSY_COMMITS && at.elapsed() >= LOOK_EVERY;
        if due {
            self.looked = Some((seq, Instant::now()));
        }
        due
    }

    /// While it is, the writer commits nothing.
    pub fn is_open(&self) -> bool {
        self.open_until.is_some_and(|end| Instant::now() < end)
    }
}

impl Instance {
    /// Asks the writer of `epoch` to pause.
    pub async fn knock(&self, epoch: u64) -> Result<()> {
        self.bucket.put(Key::Knock(epoch), Knock.encode()?).await
    }

    pub async fn answer_knock(self: &Arc<Self>) -> Result<()> {
        let key = Key::Knock(self.state.lock().head().epoch);
        if self.bucket.get(key).await?.is_some() {
            // Removed first, so that a successor that has died costs one pause and no more.
            self.bucket.delete([key]).await?;
            self.state.lock().door.open_until = Some(Instant::now() + PAUSE);
        }
        Ok(())
    }
}
