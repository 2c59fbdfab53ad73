//! Reading into the caller's buffers.

use std::{fmt, sync::Arc};

use bytes::Bytes;
use futures::{
    FutureExt,
    future::{RemoteHandle, Shared},
};

use super::held::Held;
use crate::{ContentId, FileReader, Result};

/// The most that one read holds in memory beside the caller's buffer.
const PIECE_BYTES: usize = 32 << 20;

/// A [`FileReader`] whose calls block.
#[derive(Debug)]
pub struct Reader(Held<Arc<dyn FileReader>>);

impl Reader {
    pub(super) fn new(reader: Held<Arc<dyn FileReader>>) -> Self {
        Self(reader)
    }

    /// See [`FileReader::size`].
    pub fn size(&self) -> Result<u64> {
        Ok(self.0.get()?.size())
    }

    /// See [`FileReader::content_id`].
    pub fn content_id(&self) -> Result<Option<ContentId>> {
        Ok(self.0.get()?.content_id())
    }

    /// See [`FileReader::try_read_at`].
    pub fn try_read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<Option<usize>> {
        Ok(self.0.get()?.try_read_at(offset, buffer))
    }

    /// Fills `buffer` from `offset` and returns the count, which is short only at the end of the file.
    ///
    /// Bytes that are cached in memory are copied once, with no allocation and no system call.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        match self.try_read_at(offset, buffer)? {
            Some(count) => Ok(count),
            None => self.0.run(|reader| read_in_pieces(&**reader, offset, buffer)),
        }
    }

    /// Fills each buffer from its offset, concurrently, and returns the counts in the same order.
    pub fn read_ranges(&self, requests: &mut [(u64, &mut [u8])]) -> Result<Vec<usize>> {
        let reader = self.0.get()?;
        let mut counts = vec![0; requests.len()];
        let (mut ranges, mut misses) = (Vec::new(), Vec::new());
        for ((offset, buffer), count) in requests.iter_mut().zip(&mut counts) {
            if let Some(cached) = reader.try_read_at(*offset, buffer) {
                *count = cached;
            } else {
                ranges.push(*offset..offset.saturating_add(buffer.len() as u64));
                misses.push((buffer, count));
            }
        }
        if !misses.is_empty() {
            let fetched = self.0.run(|reader| reader.read_ranges(&ranges))?;
            for ((buffer, count), bytes) in misses.into_iter().zip(fetched) {
                *count = fill(buffer, &bytes);
            }
        }
        Ok(counts)
    }

    /// Starts a read that goes on in the background.
    pub fn start_read(&self, offset: u64, len: usize) -> Result<PendingRead> {
        let result = self.0.run(|reader| async move {
            let reader = Arc::clone(reader);
            let (read, result) = async move { reader.read_at(offset, len).await }.remote_handle();
            let mut read = Box::pin(read);
            // A cached read ends here, and never crosses to another thread.
            if futures::poll!(&mut read).is_pending() {
                tokio::spawn(read);
            }
            Ok(result.shared())
        })?;
        Ok(PendingRead(self.0.sibling(result)))
    }

    /// See [`FileReader::prefetch`].
    pub fn prefetch(&self, offset: u64, len: usize) -> Result<()> {
        self.0.run(|reader| async move {
            reader.prefetch(offset, len);
            Ok(())
        })
    }
}

async fn read_in_pieces(reader: &dyn FileReader, offset: u64, buffer: &mut [u8]) -> Result<usize> {
    let mut total = 0;
    for piece in buffer.chunks_mut(PIECE_BYTES) {
        let bytes = reader.read_at(offset.saturating_add(total as u64), piece.len()).await?;
        total += fill(piece, &bytes);
        if bytes.len() < piece.len() {
            break;
        }
    }
    Ok(total)
}

fn fill(buffer: &mut [u8], bytes: &[u8]) -> usize {
    let count = buffer.len().min(bytes.len());
    buffer[..count].copy_from_slice(&bytes[..count]);
    count
}

/// A read in the background. Dropping it cancels the read.
pub struct PendingRead(Held<Shared<RemoteHandle<Result<Bytes>>>>);

impl PendingRead {
    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> bool {
        self.0.get().map_or(true, |result| result.clone().now_or_never().is_some())
    }

    /// Waits for the bytes. Calling it again gives the same result.
    pub fn wait(&self) -> Result<Bytes> {
        self.0.run(Shared::clone)
    }
}

impl fmt::Debug for PendingRead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PendingRead").field("is_done", &self.is_done()).finish()
    }
}
