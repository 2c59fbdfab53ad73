//! A request body that reports how much of it has left.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use object_store::client::{HttpError, HttpRequestBody};

use super::Progress;

/// The connection asks for the next piece only when it has room, so each is a sign of life.
const PIECE_BYTES: usize = 256 << 10;

pub(super) fn watched(body: HttpRequestBody) -> reqwest::Body {
    if let Some(bytes) = body.as_bytes() {
        return bytes.clone().into();
    }
    let (total_bytes, progress) = (body.content_length() as u64, Progress::current());
    reqwest::Body::wrap(Upload { body, unsent: Bytes::new(), sent_bytes: 0, total_bytes, progress })
}

struct Upload {
    body: HttpRequestBody,
    unsent: Bytes,
    sent_bytes: u64,
    total_bytes: u64,
    progress: Progress,
}

impl Body for Upload {
    type Data = Bytes;
    type Error = HttpError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, HttpError>>> {
        while self.unsent.is_empty() {
            match ready!(Pin::new(&mut self.body).poll_frame(context)) {
                Some(Ok(frame)) => self.unsent = frame.into_data().unwrap_or_default(),
                end => return Poll::Ready(end),
            }
        }
        let length = self.unsent.len().min(PIECE_BYTES);
        self.sent_bytes += length as u64;
        self.progress.note_sent(self.sent_bytes);
        Poll::Ready(Some(Ok(Frame::data(self.unsent.split_to(length)))))
    }

    fn is_end_stream(&self) -> bool {
        self.sent_bytes == self.total_bytes
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.total_bytes - self.sent_bytes)
    }
}
