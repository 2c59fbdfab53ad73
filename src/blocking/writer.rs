//! Writing from the caller's buffers.

use bytes::Bytes;
use tokio::sync::Mutex;

use super::held::Held;
use crate::{ContentId, Error, FileWriter, Result};

/// The most that an append copies ahead of the memory budget.
const PIECE_BYTES: usize = 4 << 20;

/// A [`FileWriter`] whose calls block. Dropping it without [`close`](Self::close) may lose what was not synced.
#[derive(Debug)]
pub struct Writer {
    writer: Held<Box<dyn FileWriter>>,
    /// Keeps the pieces of one append together. A sync does not wait for it.
    turn: Mutex<()>,
}

impl Writer {
    pub(super) fn new(writer: Held<Box<dyn FileWriter>>) -> Self {
        Self { writer, turn: Mutex::new(()) }
    }

    /// See [`FileWriter::size`].
    pub fn size(&self) -> Result<u64> {
        Ok(self.writer.get()?.size())
    }

    /// See [`FileWriter::content_id`].
    pub fn content_id(&self) -> Result<Option<ContentId>> {
        Ok(self.writer.get()?.content_id())
    }

    /// Adds all of `data` to the end, or none of it. Waits while the memory budget is spent.
    ///
    /// More than 4 MiB goes in pieces, which readers see arrive. If one fails, the earlier ones are cut off again. If that
    /// fails too, the error says so and is not retryable.
    pub fn append(&self, data: &[u8]) -> Result<()> {
        self.writer.run(|writer| async move {
            let _turn = self.turn.lock().await;
            if data.len() <= PIECE_BYTES {
                return writer.append(Bytes::copy_from_slice(data)).await;
            }
            append_in_pieces(&**writer, data).await
        })
    }

    /// See [`FileWriter::truncate`].
    pub fn truncate(&self, size: u64) -> Result<()> {
        self.writer.run(|writer| async move {
            let _turn = self.turn.lock().await;
            writer.truncate(size).await
        })
    }

    /// See [`FileWriter::sync`].
    pub fn sync(&self) -> Result<()> {
        self.writer.run(|writer| writer.sync())
    }

    /// See [`FileWriter::close`].
    pub fn close(&self) -> Result<()> {
        self.writer.run(|writer| async move {
            let _turn = self.turn.lock().await;
            writer.close().await
        })
    }
}

async fn append_in_pieces(writer: &dyn FileWriter, data: &[u8]) -> Result<()> {
    let size_before = writer.size();
    for piece in data.chunks(PIECE_BYTES) {
        let Err(error) = writer.append(Bytes::copy_from_slice(piece)).await else { continue };
        let added = writer.size().saturating_sub(size_before);
        if added == 0 || writer.truncate(size_before).await.is_ok() {
            return Err(error);
        }
        let message = format!("{}; the first {added} bytes stay in the file", error.message());
        let partial = Error::new(error.kind(), message).with_retryable(false);
        return Err(match error.path() {
            Some(path) => partial.with_context("append", path),
            None => partial,
        });
    }
    Ok(())
}
