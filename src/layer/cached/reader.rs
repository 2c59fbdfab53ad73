//! Serves reads from the cache, and turns their pattern into fetches.

use std::{
    fmt,
    ops::Range,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{
    FutureExt, StreamExt, TryStreamExt,
    future::{AbortHandle, abortable},
    stream,
};
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;

use super::{
    Cache,
    block::{BLOCK_BYTES, blocks_of, requests_of, within},
    fetch::{Source, Tier},
    readahead::Runs,
};
use crate::{ContentId, Error, ErrorKind, FileReader, Result};

const CONCURRENT_REQUESTS: usize = 16;
const CONCURRENT_RANGES: usize = 64;
/// Ranges this close share a request.
const JOIN_GAP_BYTES: u64 = 2 * BLOCK_BYTES;
/// For all the gaps of one call, so that many small ranges never hold a whole large file in memory.
const MAX_BRIDGED_BYTES: u64 = 4 << 20;
/// A scan of a short file spends most of its time waiting for the first request, which is therefore kept small.
const SHORT_FILE_BYTES: u64 = 16 << 20;
const SHORT_REQUEST_BYTES: u64 = 1 << 20;
/// An engine that guesses where a file's footer starts guesses a little differently each time.
const TAIL_MARGIN_BYTES: u64 = 4 << 10;
/// The end of a whole file is fetched apart from the rest, so that opening a table never waits for a large request.
const TAIL_BYTES: u64 = 2 * BLOCK_BYTES;
/// A file is fetched whole after this many misses, and one more for each `BYTES_PER_MISS` of its size. Looking up a
/// table's first and last key stays below it.
const MISSES_BEFORE_WHOLE: u64 = 3;
const BYTES_PER_MISS: u64 = 8 << 20;

pub(super) struct CachedReader {
    source: Arc<Source>,
    runs: Mutex<Runs>,
    /// The reads that had to start a request of their own.
    misses: AtomicU64,
    whole: OnceLock<WholeFetch>,
}

/// Stops, and frees the file's place for another, when the reader goes.
struct WholeFetch {
    task: AbortHandle,
    _residence: OwnedSemaphorePermit,
}

impl Drop for WholeFetch {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl CachedReader {
    pub(super) fn new(cache: Arc<Cache>, inner: Arc<dyn FileReader>, id: ContentId) -> Self {
        let source = Arc::new(Source::new(cache, inner, id));
        let runs = Mutex::new(Runs::new(source.size()));
        Self { source, runs, misses: AtomicU64::new(0), whole: OnceLock::new() }
    }

    /// Fetches the file in the background, once, if it fits beside the other open files that were.
    pub(super) fn fetch_whole(&self) {
        let (source, size) = (self.source.clone(), self.size());
        let Some(residence) = source.cache.budget.residence(size) else { return };
        let max_bytes = source.cache.budget.max_request_bytes;
        let tail = size.saturating_sub(TAIL_BYTES) / BLOCK_BYTES * BLOCK_BYTES;
        let (fetch, task) = abortable(async move {
            for request in requests_of(0..tail, max_bytes).chain(requests_of(tail..size, max_bytes))
            {
                source.fetch_in_background(request).await;
            }
        });
        if self.whole.set(WholeFetch { task, _residence: residence }).is_ok() {
            self.source.spawn(fetch.map(drop));
        }
    }

    /// Starts to fetch as much of a range as there is room for, and returns where it stopped.
    fn speculate(&self, bytes: Range<u64>) -> u64 {
        let present = self.source.clamp(bytes.start, bytes.end - bytes.start);
        let most_bytes = self.source.cache.budget.max_request_bytes;
        let is_short = self.size() <= SHORT_FILE_BYTES;
        let request_bytes = if is_short { most_bytes.min(SHORT_REQUEST_BYTES) } else { most_bytes };
        let mut requests = requests_of(present, request_bytes);
        let refused = requests.find(|request| !self.source.speculate(request.clone()));
        refused.map_or(bytes.end, |request| request.start)
    }

    fn read_ahead_of(&self, read: &Range<u64>) {
        let fetch = |wanted| self.speculate(wanted);
        self.runs.lock().note(read, &self.source.cache.windows, fetch);
    }

    fn count(&self, tier: Tier) {
        let counters = self.source.cache.metrics.counters();
        match tier {
            Tier::Memory => counters.cache_memory_hits.add(1),
            Tier::Disk => counters.cache_disk_hits.add(1),
            Tier::Store => counters.cache_misses.add(1),
        }
    }

    fn note_miss(&self) {
        let misses = self.misses.fetch_add(1, Relaxed) + 1;
        let is_due = misses >= MISSES_BEFORE_WHOLE + self.size() / BYTES_PER_MISS;
        if is_due && self.whole.get().is_none() {
            self.fetch_whole();
        }
    }

    fn part_in_memory(&self, index: u64, bytes: &Range<u64>) -> Option<Bytes> {
        let part = within(index, bytes);
        Some(self.source.cache.memory.get(self.source.key(index), part.end)?.slice(part))
    }

    fn in_memory(&self, bytes: &Range<u64>) -> Option<Bytes> {
        let parts = blocks_of(bytes).map(|index| self.part_in_memory(index, bytes));
        let parts: Vec<_> = parts.collect::<Option<_>>()?;
        Some(if let [only] = &parts[..] { only.clone() } else { parts.concat().into() })
    }

    /// Reads a range that lies within the file, in parallel requests if it is long.
    async fn load(&self, bytes: Range<u64>) -> Result<(Bytes, Tier)> {
        let mut data = Vec::new();
        let len = usize::try_from(bytes.end - bytes.start).unwrap_or(usize::MAX);
        let requests = requests_of(bytes.clone(), self.source.cache.budget.max_request_bytes);
        let demands = stream::iter(requests).map(|request| self.source.demand(request));
        let mut demands = demands.buffered(CONCURRENT_REQUESTS);
        let (mut tier, mut is_miss) = (Tier::Memory, false);
        while let Some((fetched, is_first)) = demands.try_next().await? {
            // Not sooner, so that reads that wait for room hold nothing.
            data.try_reserve_exact(len - data.len()).map_err(|_| {
                Error::new(ErrorKind::LimitExceeded, format!("no memory for a read of {len} bytes"))
            })?;
            for (index, block) in (fetched.first_index..).zip(&fetched.blocks) {
                data.extend_from_slice(&block[within(index, &bytes)]);
            }
            tier = tier.max(fetched.tier);
            is_miss |= is_first && fetched.tier == Tier::Store;
        }
        if is_miss {
            self.note_miss();
        }
        Ok((data.into(), tier))
    }
}

/// The fewest sorted ranges that cover `ranges` and bridge only small gaps.
fn join(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_unstable_by_key(|range| range.start);
    let mut spare_bytes = MAX_BRIDGED_BYTES;
    ranges.dedup_by(|next, joined| {
        let gap = next.start.saturating_sub(joined.end);
        let is_near = gap <= JOIN_GAP_BYTES.min(spare_bytes);
        if is_near {
            spare_bytes -= gap;
            joined.end = joined.end.max(next.end);
        }
        is_near
    });
    ranges
}

impl fmt::Debug for CachedReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CachedReader").field(&self.source.reader).finish()
    }
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl FileReader for CachedReader {
    fn size(&self) -> u64 {
        self.source.size()
    }

    fn content_id(&self) -> Option<ContentId> {
        Some(self.source.id)
    }

    async fn read_at(&self, offset: u64, len: usize) -> Result<Bytes> {
        let bytes = self.source.clamp(offset, len as u64);
        if bytes.is_empty() {
            return Ok(Bytes::new());
        }
        self.read_ahead_of(&bytes);
        let (data, tier) = match self.in_memory(&bytes) {
            Some(data) => (data, Tier::Memory),
            None => {
                if bytes.start == 0 {
                    self.source.cache.starts.fetch_beside(&self.source);
                }
                self.load(bytes).await?
            }
        };
        self.count(tier);
        Ok(data)
    }

    async fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let clamp = |range: &Range<u64>| {
            self.source.clamp(range.start, range.end.saturating_sub(range.start))
        };
        let lookups: Vec<_> =
            ranges.iter().map(clamp).map(|bytes| self.in_memory(&bytes).ok_or(bytes)).collect();
        let joined = join(lookups.iter().filter_map(|lookup| lookup.clone().err()).collect());
        let loads = stream::iter(joined.clone()).map(|bytes| self.load(bytes));
        let loaded: Vec<_> = loads.buffered(CONCURRENT_RANGES).try_collect().await?;

        let cut_out = |bytes: Range<u64>| {
            let at = joined.partition_point(|joined| joined.end < bytes.end);
            let ((data, tier), start) = (&loaded[at], joined[at].start);
            (data.slice((bytes.start - start) as usize..(bytes.end - start) as usize), *tier)
        };
        let results = lookups.into_iter().map(|lookup| {
            let (data, tier) = lookup.map_or_else(cut_out, |data| (data, Tier::Memory));
            self.count(tier);
            data
        });
        Ok(results.collect())
    }

    fn try_read_at(&self, offset: u64, buffer: &mut [u8]) -> Option<usize> {
        let bytes = self.source.clamp(offset, buffer.len() as u64);
        if bytes.is_empty() {
            return Some(0);
        }
        let (mut filled, mut tier) = (0, Tier::Memory);
        for index in blocks_of(&bytes) {
            let part = self.part_in_memory(index, &bytes).or_else(|| {
                tier = Tier::Disk;
                self.source.cache.disk.as_ref()?.read(self.source.key(index), within(index, &bytes))
            });
            let Some(part) = part else { return self.source.reader.try_read_at(offset, buffer) };
            buffer[filled..][..part.len()].copy_from_slice(&part);
            filled += part.len();
        }
        self.read_ahead_of(&bytes);
        self.count(tier);
        Some(filled)
    }

    fn prefetch(&self, offset: u64, len: usize) {
        let mut bytes =
            self.source.clamp(offset, self.source.cache.budget.readahead_bytes.min(len as u64));
        if !bytes.is_empty() && bytes.end == self.size() {
            bytes.start = bytes.start.saturating_sub(TAIL_MARGIN_BYTES);
            if bytes.start >= BLOCK_BYTES {
                self.source.cache.starts.add(&self.source);
            }
        }
        self.speculate(bytes);
    }
}
