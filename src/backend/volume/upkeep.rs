//! Keeping a volume quick to open: images, log trimming, and packing inline tails.

use std::sync::Arc;

use futures::try_join;

use super::{
    bucket::Key,
    format::{Stored, blocks},
    ids::{FileId, Id},
    instance::{Instance, offload},
    namespace::{Edit, Extent, Op},
    rope::Rope,
    state::State,
};
use crate::Result;

/// How much of the log to look through for records to delete.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trim {
    /// What came since this instance last trimmed.
    Recent,
    /// All, which also finds records that landed late in trimmed slots.
    All,
}

impl Instance {
    /// Stores the namespace as it is now, then deletes the records and images that it replaces.
    pub async fn write_image(self: &Arc<Self>, trim: Trim) -> Result<()> {
        let mut trimmed_to = self.trimmed_to.lock().await;
        if trim == Trim::All {
            *trimmed_to = 0;
        }
        let (image, covered_weight) = self.update(|state| {
            state.seal();
            (state.image.clone(), state.cost.log_weight)
        });
        self.sync().await?;
        let (seq, epoch, claims) = (image.head.seq, image.head.epoch, image.claims.clone());
        let bytes = offload(image.namespace.entries(), move || image.encode()).await??;
        let image_bytes = bytes.len() as u64;
        self.bucket.put(Key::Image(seq), bytes).await?;
        self.update(|state| {
            state.cost.image_bytes = image_bytes;
            state.cost.log_weight -= covered_weight;
        });

        // The image's own record stays, so that the log never ends early. Claims stay to fence stalled writers.
        let knocks = async {
            if *trimmed_to == 0 { self.bucket.list_knocks().await } else { Ok(Vec::new()) }
        };
        let (slots, images, knocks) =
            try_join!(self.bucket.list_log_after(*trimmed_to), self.bucket.list_images(), knocks)?;
        let knocks = knocks.into_iter().filter(|older| *older < epoch).map(Key::Knock);
        let records =
            slots.into_iter().filter(|slot| *slot < seq && !claims.contains(slot)).map(Key::Log);
        let images = images.into_iter().filter(|older| *older < seq).map(Key::Image);
        self.bucket.delete(records.chain(images).chain(knocks)).await?;
        *trimmed_to = seq - 1;
        Ok(())
    }

    /// Moves closed files' tails into one data object. Returns whether there were enough to be worth it.
    pub async fn pack_tails(self: &Arc<Self>) -> Result<bool> {
        let _maintenance = self.maintenance.lock().await;
        let (tails, content) = self.state.lock().choose_tails();
        if content.len() < self.options.tuning.max_total_tail_bytes / 4 {
            return Ok(false);
        }
        let object = self.state.lock().new_object(content.len() as u32);
        self.bucket.put(Key::Data(object.id), blocks::encode(content, object.salt)).await?;
        self.update(|state| {
            // If every file has changed meanwhile, nothing will name the object.
            state.schedule.wake(state.image.namespace.tree.entries());
            tails.into_iter().try_for_each(|tail| {
                let extent = Extent { at: tail.at, len: tail.len, object, start: tail.start };
                state.store_tail(tail.file, tail.content, extent)
            })
        })?;
        Ok(true)
    }
}

struct Tail {
    file: FileId,
    content: Id,
    at: u64,
    len: u32,
    start: u32,
}

impl State {
    fn choose_tails(&self) -> (Vec<Tail>, Rope) {
        let (mut tails, mut packed) = (Vec::new(), Rope::default());
        for (id, file) in
            self.tree().files_with_tail().filter(|(id, _)| self.open.draft_of(*id).is_none())
        {
            let (Ok(len), Ok(start)) =
                (u32::try_from(file.tail.len()), u32::try_from(packed.len()))
            else {
                break;
            };
            if packed.len() >= self.tuning.max_chunk_bytes {
                break;
            }
            tails.push(Tail { file: id, content: file.content, at: file.stored_len(), len, start });
            file.tail.pieces().for_each(|piece| packed.push(piece.clone()));
        }
        (tails, packed)
    }

    fn store_tail(&mut self, id: FileId, content: Id, extent: Extent) -> Result<()> {
        let unchanged = self.tree().file(id).filter(|file| {
            file.content == content && file.stored_len() == extent.at && file.size() >= extent.end()
        });
        match unchanged.filter(|_| self.open.draft_of(id).is_none()) {
            Some(file) => self.change(Op::Edit {
                file: id,
                edit: Edit::Store(extent),
                time_ms: file.modified_ms,
            }),
            None => Ok(()),
        }
    }
}
