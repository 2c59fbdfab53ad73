//! Ends a call that has stopped getting anywhere, and lets a slow one go on.

use std::{pin::pin, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use crate::{Error, ErrorKind};

tokio::task_local! {
    /// How the transport finds the call that it serves, beneath `object_store`'s retries and pages.
    static CURRENT: Progress;
}

#[derive(Clone)]
pub(super) struct Progress(Arc<Mutex<State>>);

struct State {
    advanced_at: Instant,
    /// The furthest that any try of the current request got. Sending the same bytes again is no progress.
    most_bytes_sent: u64,
    last_failure: Option<Error>,
}

impl State {
    fn new() -> Self {
        Self { advanced_at: Instant::now(), most_bytes_sent: 0, last_failure: None }
    }
}

impl Progress {
    fn new() -> Self {
        Self(Arc::new(Mutex::new(State::new())))
    }

    /// That of the enclosing [`watch`].
    pub fn current() -> Self {
        CURRENT.try_with(Self::clone).unwrap_or_else(|_| Self::new())
    }

    /// The store has accepted a request, or sent more of a reply.
    pub fn advance(&self) {
        *self.0.lock() = State::new();
    }

    /// This many bytes of a request's body have left.
    pub fn note_sent(&self, bytes: u64) {
        let mut state = self.0.lock();
        if bytes > state.most_bytes_sent {
            (state.most_bytes_sent, state.advanced_at) = (bytes, Instant::now());
        }
    }

    /// Keeps the cause of a failed try, for the message if time runs out.
    pub fn note_failure(&self, failure: &Error) {
        self.0.lock().last_failure = Some(failure.clone());
    }

    fn timed_out(&self, timeout: Duration) -> Error {
        let waited = humantime::format_duration(timeout);
        let message = match &self.0.lock().last_failure {
            Some(failure) => format!("{failure}; gave up after {waited}"),
            None => format!("the store did not answer for {waited}: check it, or raise `timeout`"),
        };
        Error::new(ErrorKind::Unavailable, message)
    }
}

/// Runs `call` until it ends, or has made no progress for `timeout`.
pub(super) async fn watch<T>(
    timeout: Duration,
    call: impl Future<Output = object_store::Result<T>>,
) -> object_store::Result<T> {
    let progress = Progress::new();
    let mut call = pin!(CURRENT.scope(progress.clone(), call));
    let deadline = || progress.0.lock().advanced_at + timeout;
    loop {
        match timeout_at(deadline(), &mut call).await {
            Ok(result) => return result,
            Err(_) if deadline() > Instant::now() => {}
            Err(_) => return Err(progress.timed_out(timeout).into_store()),
        }
    }
}
