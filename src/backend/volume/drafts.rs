//! Appended bytes on their way into the namespace: inline if they are few, else by way of data objects.
//!
//! Bytes are queued for a commit only once that commit can name them. So an upload never holds up another file's sync.

use std::{collections::VecDeque, sync::Arc};

use bytes::Bytes;
use tokio::time::Instant;

use super::{
    bucket::Key,
    format::blocks,
    ids::FileId,
    instance::Instance,
    jobs::{Job, LINGER, RETRY_PAUSE},
    namespace::{Edit, Extent, Op},
    open_files::{OpenId, Place, closed},
    rope::Rope,
    state::State,
};
use crate::{Error, ErrorKind, Result};

const UPLOADS_PER_FILE: usize = 16;

/// A file that is being written.
#[derive(Default)]
pub struct Draft {
    /// What was appended past the file's end in the namespace.
    pub buffer: Rope,
    pub appended_ms: u64,
    /// False once the writer has gone. The draft stays until its bytes are through.
    pub has_writer: bool,
    /// Whether the file's content id is this draft's own. Links and snapshots may share one that it found there.
    owns_content: bool,
    /// In file order, from the end of the file's extents.
    chunks: VecDeque<Chunk>,
    unflushed_since: Option<Instant>,
    /// When the first byte past the next full chunk came. The rest lingers from then, once that chunk is cut.
    overflowed_at: Option<Instant>,
}

struct Chunk {
    extent: Extent,
    since: Instant,
    progress: Progress,
}

enum Progress {
    Waiting,
    Sending,
    Failed(Error, Instant),
    Uploaded,
}

pub struct Upload {
    file: OpenId,
    extent: Extent,
    content: Rope,
}

impl Draft {
    pub fn uploads(&self) -> impl Iterator<Item = &Extent> {
        self.chunks.iter().map(|chunk| &chunk.extent)
    }

    pub fn is_settled(&self) -> bool {
        self.buffer.is_empty() && self.chunks.is_empty()
    }

    /// The first upload that failed and has not been tried again.
    pub fn failure(&self) -> Option<(&Error, Instant)> {
        self.chunks.iter().find_map(|chunk| match &chunk.progress {
            Progress::Failed(error, at) => Some((error, *at)),
            _ => None,
        })
    }
}

impl State {
    /// `is_new` says that the file was made for this writer.
    pub fn start_draft(&mut self, file: FileId, is_new: bool) -> Result<OpenId> {
        let id = match self.open.find(file).filter(|id| self.open.drafts.contains_key(id)) {
            Some(unfinished) => unfinished,
            None => self.open.acquire(Place::Tree(file)),
        };
        let draft = self
            .open
            .drafts
            .entry(id)
            .or_insert_with(|| Draft { owns_content: is_new, ..Draft::default() });
        if std::mem::replace(&mut draft.has_writer, true) {
            return Err(Error::new(ErrorKind::Busy, "another writer has the file open"));
        }
        Ok(id)
    }

    pub fn leave_draft(&mut self, id: OpenId) {
        self.open.drafts.entry(id).and_modify(|draft| draft.has_writer = false);
        self.drop_draft_if_done(id);
    }

    /// `id` changes if the file gets a new identity.
    pub fn append(&mut self, id: &mut OpenId, data: Bytes) -> Result<()> {
        self.check_not_ended()?;
        if !self.draft(*id)?.owns_content {
            self.revise(id, self.size(*id)?)?;
        }
        let now_ms = self.entropy.now_ms();
        self.open.buffered_bytes += data.len() as u64;
        let draft = self.draft(*id)?;
        draft.buffer.push(data);
        draft.appended_ms = now_ms;
        draft.unflushed_since.get_or_insert_with(Instant::now);
        self.cut_full_chunks(*id)
    }

    /// Gives a settled file a new identity and length. Its readers keep the old version, so the writer's `id` changes.
    pub fn revise(&mut self, id: &mut OpenId, len: u64) -> Result<()> {
        let (edit, time_ms) =
            (Edit::Revise { content: self.entropy.id(), len }, self.entropy.now_ms());
        let place = match self.open.place_mut(*id)? {
            &mut Place::Tree(file) => {
                self.change(Op::Edit { file, edit, time_ms }).map(|()| Place::Tree(file))?
            }
            Place::Orphan(file) => {
                let mut file = Arc::clone(file);
                Arc::make_mut(&mut file).apply(&edit, time_ms)?;
                Place::Orphan(file)
            }
        };
        self.leave_draft(*id);
        *id = self.open.acquire(place);
        self.open
            .drafts
            .insert(*id, Draft { has_writer: true, owns_content: true, ..Draft::default() });
        Ok(())
    }

    /// Sends all that was appended on its way into the namespace, and tries failed uploads again.
    pub fn flush(&mut self, id: OpenId) -> Result<()> {
        let max_inline_bytes = self.tuning.max_inline_bytes;
        let draft = self.draft(id)?;
        let (len, since) = (draft.buffer.len(), draft.unflushed_since.unwrap_or_else(Instant::now));
        if len > max_inline_bytes {
            self.cut_chunk(id, self.size(id)?)?;
        } else if len > 0 {
            let edit = Edit::Append(draft.buffer.compact());
            self.edit(id, edit, since)?;
            let named = self.file(id)?.size();
            if named.saturating_sub(self.uncut_from(id)?) >= self.tuning.max_tail_bytes {
                self.cut_chunk(id, named)?;
            }
        }
        let draft = self.draft(id)?;
        (draft.unflushed_since, draft.overflowed_at) = (None, None);
        self.retry_uploads(id)?;
        self.drop_draft_if_done(id);
        Ok(())
    }

    pub fn retry_uploads(&mut self, id: OpenId) -> Result<()> {
        let failed = self
            .draft(id)?
            .chunks
            .iter_mut()
            .filter(|chunk| matches!(chunk.progress, Progress::Failed(..)));
        failed.for_each(|chunk| chunk.progress = Progress::Waiting);
        self.start_uploads(id)
    }

    pub fn flush_lingering_drafts(&mut self) {
        self.flush_lingering(|_| true);
    }

    /// Only the drafts that are too large for a commit.
    pub fn upload_lingering_drafts(&mut self) {
        let max_bytes = self.tuning.max_inline_bytes;
        self.flush_lingering(|draft| !draft.chunks.is_empty() || draft.buffer.len() > max_bytes);
    }

    fn flush_lingering(&mut self, is_chosen: impl Fn(&Draft) -> bool) {
        let lingers = |draft: &Draft| match draft.failure() {
            Some((_, at)) => at.elapsed() >= RETRY_PAUSE,
            None => draft.unflushed_since.is_some_and(|since| since.elapsed() >= LINGER),
        };
        let ids: Vec<_> = self
            .open
            .drafts
            .iter()
            .filter(|(_, draft)| lingers(draft) && is_chosen(draft))
            .map(|(id, _)| *id)
            .collect();
        for id in ids {
            self.drop_draft_if_done(id);
            // This fails only if the draft has gone, or the instance has ended, which the next caller is told.
            let _ = self.flush(id);
        }
    }

    /// The buffered bytes that no upload will free.
    pub fn uncut_bytes(&self, id: OpenId) -> Result<u64> {
        Ok(self.size(id)? - self.uncut_from(id)?.max(self.file(id)?.size()))
    }

    fn drop_draft_if_done(&mut self, id: OpenId) {
        let Some(draft) = self.open.drafts.get(&id).filter(|draft| !draft.has_writer) else {
            return;
        };
        // Nobody will read an unwanted file, so its failed uploads are not worth another try.
        let is_sending =
            draft.chunks.iter().any(|chunk| matches!(chunk.progress, Progress::Sending));
        if draft.is_settled() || (self.open.is_unwanted(id) && !is_sending) {
            self.open.buffered_bytes -= draft.buffer.len();
            self.open.drafts.remove(&id);
            self.release(id);
        }
    }

    fn draft(&mut self, id: OpenId) -> Result<&mut Draft> {
        self.open.drafts.get_mut(&id).ok_or_else(closed)
    }

    /// The offset at which the next chunk starts.
    fn uncut_from(&self, id: OpenId) -> Result<u64> {
        let last = self.open.drafts.get(&id).and_then(|draft| draft.chunks.back());
        Ok(last.map_or(self.file(id)?.stored_len(), |chunk| chunk.extent.end()))
    }

    fn cut_full_chunks(&mut self, id: OpenId) -> Result<()> {
        let (min, max) = (self.tuning.min_chunk_bytes, self.tuning.max_chunk_bytes);
        // Some is always held back, so that a table's index and filter end up in one object, and open in one request.
        let held_back = min / 4;
        loop {
            let from = self.uncut_from(id)?;
            // A chunk ends on a multiple of its size, as a scan's requests do.
            let end = (from + 1).next_multiple_of(1 << (from / 4).clamp(min, max).ilog2());
            let size = self.size(id)?;
            if size > end {
                self.draft(id)?.overflowed_at.get_or_insert_with(Instant::now);
            }
            if end + held_back > size {
                return Ok(());
            }
            self.cut_chunk(id, end)?;
            let draft = self.draft(id)?;
            draft.unflushed_since = draft.overflowed_at.take();
        }
    }

    fn cut_chunk(&mut self, id: OpenId, end: u64) -> Result<()> {
        let at = self.uncut_from(id)?;
        if at < end {
            let len = u32::try_from(end - at).map_err(|_| ErrorKind::LimitExceeded)?;
            let extent = Extent { at, len, object: self.new_object(len), start: 0 };
            let draft = self.draft(id)?;
            let since = draft.unflushed_since.unwrap_or_else(Instant::now);
            draft.chunks.push_back(Chunk { extent, since, progress: Progress::Waiting });
        }
        self.start_uploads(id)
    }

    fn start_uploads(&mut self, id: OpenId) -> Result<()> {
        let mut starting = Vec::new();
        let unfinished = self
            .draft(id)?
            .chunks
            .iter_mut()
            .filter(|chunk| !matches!(chunk.progress, Progress::Uploaded));
        for chunk in unfinished.take(UPLOADS_PER_FILE) {
            if matches!(chunk.progress, Progress::Waiting) {
                chunk.progress = Progress::Sending;
                starting.push(chunk.extent);
            }
        }
        for extent in starting {
            let content = self.locate(id, &(extent.at..extent.end()))?.in_memory;
            self.jobs.push(Job::Upload(Upload { file: id, extent, content }));
        }
        Ok(())
    }

    fn finish_upload(&mut self, id: OpenId, extent: Extent, result: Result<()>) -> Result<()> {
        let chunk = self
            .draft(id)?
            .chunks
            .iter_mut()
            .find(|chunk| chunk.extent == extent)
            .ok_or_else(closed)?;
        chunk.progress = result
            .map_or_else(|error| Progress::Failed(error, Instant::now()), |()| Progress::Uploaded);
        while let Some(&Chunk { extent, since, progress: Progress::Uploaded }) =
            self.draft(id)?.chunks.front()
        {
            self.edit(id, Edit::Store(extent), since)?;
            self.draft(id)?.chunks.pop_front();
        }
        self.start_uploads(id)?;
        self.drop_draft_if_done(id);
        Ok(())
    }

    /// Applies an edit that takes bytes from the front of the buffer into the file.
    fn edit(&mut self, id: OpenId, edit: Edit, since: Instant) -> Result<()> {
        let (size_before, time_ms) = (self.file(id)?.size(), self.draft(id)?.appended_ms);
        match self.open.place_mut(id)? {
            &mut Place::Tree(file) => self.change_since(Op::Edit { file, edit, time_ms }, since)?,
            Place::Orphan(file) => Arc::make_mut(file).apply(&edit, time_ms)?,
        }
        let taken = self.file(id)?.size() - size_before;
        self.draft(id)?.buffer.split_to(taken);
        self.open.buffered_bytes -= taken;
        Ok(())
    }
}

impl Instance {
    pub async fn upload(self: &Arc<Self>, Upload { file, extent, content }: Upload) {
        let payload = blocks::encode(content, extent.object.salt);
        let result = self.bucket.put(Key::Data(extent.object.id), payload).await;
        if let Err(error) = &result {
            tracing::warn!(%error, "an upload failed, and will be tried again");
        }
        // This fails only once the instance has ended, which those who wait are told.
        let _ = self.update(|state| state.finish_upload(file, extent, result));
    }
}
