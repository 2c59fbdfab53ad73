//! Locks on paths, which conflict only where one path is, or lies under, the other.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::run_to_end;
use crate::Path;

/// What a call does with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// Relies on the name, whatever happens under it.
    Name,
    /// Reads the path and all under it.
    Read,
    /// Changes the path or anything under it.
    Write,
}

/// Grants conflicting requests in the order they came. A request names all its paths at once, so none can deadlock.
#[derive(Clone, Debug, Default)]
pub(crate) struct PathLocks(Arc<Mutex<Queue>>);

#[derive(Debug, Default)]
struct Queue {
    next_ticket: u64,
    requests: BTreeMap<u64, Request>,
}

#[derive(Debug)]
struct Request {
    claims: Vec<(Path, Access)>,
    /// Has no permits. Closing it wakes those who wait.
    released: Arc<Semaphore>,
}

/// Releases the paths, or gives up waiting for them, when dropped.
#[derive(Debug)]
#[must_use]
pub(crate) struct PathGuard {
    locks: PathLocks,
    ticket: u64,
}

impl PathLocks {
    pub(crate) async fn lock(&self, claims: &[(&Path, Access)]) -> PathGuard {
        let guard = PathGuard { locks: self.clone(), ticket: self.enqueue(claims) };
        // Each turn outlasts one earlier request, and no earlier one can be added.
        while let Some(released) = self.blocker(guard.ticket) {
            let _closed = released.acquire().await;
        }
        guard
    }

    /// Runs `change` under locks. Once it has them it runs to its end, even if the caller stops waiting.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        claims: &[(&Path, Access)],
        change: impl Future<Output = T> + Send + 'static,
    ) -> T {
        let guard = self.lock(claims).await;
        run_to_end(async move {
            let _guard = guard;
            change.await
        })
        .await
    }

    fn enqueue(&self, claims: &[(&Path, Access)]) -> u64 {
        let claims = claims.iter().map(|&(path, access)| (path.clone(), access)).collect();
        let mut queue = self.0.lock();
        let ticket = queue.next_ticket;
        queue.next_ticket += 1;
        queue.requests.insert(ticket, Request { claims, released: Arc::new(Semaphore::new(0)) });
        ticket
    }

    fn blocker(&self, ticket: u64) -> Option<Arc<Semaphore>> {
        let queue = self.0.lock();
        let ours = queue.requests.get(&ticket)?;
        let mut earlier = queue.requests.range(..ticket).rev().map(|(_, request)| request);
        let blocker = earlier.find(|theirs| ours.disturbs(theirs) || theirs.disturbs(ours))?;
        Some(Arc::clone(&blocker.released))
    }
}

impl Request {
    fn disturbs(&self, other: &Self) -> bool {
        let mut written = self.claims.iter().filter(|(_, access)| *access == Access::Write);
        written.any(|(written, _)| {
            other.claims.iter().any(|(path, access)| {
                path.starts_with(written) || (*access != Access::Name && written.starts_with(path))
            })
        })
    }
}

impl Drop for PathGuard {
    fn drop(&mut self) {
        let request = self.locks.0.lock().requests.remove(&self.ticket);
        if let Some(request) = request {
            request.released.close();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, poll};
    use rstest::rstest;

    use super::{Access::*, *};

    async fn lock(locks: &PathLocks, path: &str, access: Access) -> PathGuard {
        locks.lock(&[(&path.parse().unwrap(), access)]).await
    }

    #[rstest]
    #[case(("a", Write), ("a", Write), true)]
    #[case(("a", Write), ("a/b", Name), true)]
    #[case(("a", Read), ("a/b", Write), true)]
    #[case(("", Read), ("a", Write), true)]
    #[case(("a", Name), ("a/b", Write), false)]
    #[case(("a", Read), ("a/b", Read), false)]
    #[case(("a/b", Write), ("a/bc", Write), false)]
    #[tokio::test]
    async fn only_kin_conflict(
        #[case] one: (&str, Access),
        #[case] other: (&str, Access),
        #[case] conflict: bool,
    ) {
        for (first, second) in [(one, other), (other, one)] {
            let locks = PathLocks::default();
            let _held = lock(&locks, first.0, first.1).await;
            assert_eq!(lock(&locks, second.0, second.1).now_or_never().is_none(), conflict);
        }
    }

    #[tokio::test]
    async fn a_waiting_writer_goes_before_later_readers_until_it_gives_up() {
        let locks = PathLocks::default();
        let _reading = lock(&locks, "a", Read).await;
        let mut writer = Box::pin(lock(&locks, "a", Write));
        let mut reader = Box::pin(lock(&locks, "a", Read));
        assert!(poll!(&mut writer).is_pending());
        assert!(poll!(&mut reader).is_pending());
        drop(writer);
        assert!(poll!(&mut reader).is_ready());
    }
}
