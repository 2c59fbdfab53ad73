//! Blocks, the unit of caching, and the arithmetic on them.

use std::ops::Range;

use crate::ContentId;

/// Adds under a millisecond to a request, and matches the blocks that a volume verifies.
pub(super) const BLOCK_BYTES: u64 = 64 << 10;
/// Ranges this close share a request.
const JOIN_GAP_BYTES: u64 = 2 * BLOCK_BYTES;
/// For all the gaps of one call, so that many small ranges never hold a whole large file in memory.
const MAX_BRIDGED_BYTES: u64 = 4 << 20;

/// Names a block. Its value is any prefix of it, since content grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub id: ContentId,
    pub index: u64,
}

/// The indexes of the blocks that a range of bytes touches.
pub(super) fn blocks_of(bytes: &Range<u64>) -> Range<u64> {
    let first = bytes.start / BLOCK_BYTES;
    first..if bytes.is_empty() { first } else { bytes.end.div_ceil(BLOCK_BYTES) }
}

/// The part of a range of bytes that lies in one of its blocks, counted from that block's start.
pub(super) fn within(index: u64, bytes: &Range<u64>) -> Range<usize> {
    let offset = |byte: u64| byte.saturating_sub(index * BLOCK_BYTES).min(BLOCK_BYTES) as usize;
    offset(bytes.start)..offset(bytes.end)
}

/// Cuts a range of bytes into requests that each touch at most `max_bytes` of blocks.
///
/// A long range is cut at multiples of `max_bytes`, where a backend's objects are likely to end.
pub(super) fn requests_of(
    bytes: Range<u64>,
    max_bytes: u64,
) -> impl Iterator<Item = Range<u64>> + Send {
    let blocks = blocks_of(&bytes);
    let is_short = blocks.end - blocks.start <= max_bytes / BLOCK_BYTES;
    let mut start = bytes.start;
    std::iter::from_fn(move || {
        let cut = (start - start % max_bytes).saturating_add(max_bytes);
        let request = start..if is_short { bytes.end } else { cut.min(bytes.end) };
        start = request.end;
        (!request.is_empty()).then_some(request)
    })
}

/// The fewest sorted ranges that cover `ranges` and bridge only small gaps.
pub(super) fn join(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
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

#[cfg(test)]
mod tests {
    use super::*;

    const B: u64 = BLOCK_BYTES;

    #[test]
    fn only_long_ranges_are_cut() {
        let cut = |bytes| requests_of(bytes, 4 * B).map(|r| (r.start, r.end)).collect::<Vec<_>>();
        assert_eq!(cut(3 * B..7 * B), [(3 * B, 7 * B)]);
        assert_eq!(cut(3 * B..8 * B + 1), [(3 * B, 4 * B), (4 * B, 8 * B), (8 * B, 8 * B + 1)]);
        assert_eq!(cut(5..5), []);
    }
}
