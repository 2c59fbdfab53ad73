//! A lock-free histogram of durations.

use std::time::Duration;

use super::Counter;

/// Each doubling is cut into `2^STEP_BITS` buckets.
const STEP_BITS: u32 = 3;
const STEPS: u64 = 1 << STEP_BITS;
/// Longer times, over an hour, count as this.
const MAX_MICROS: u64 = u32::MAX as u64;
const BUCKETS: usize = bucket_of(MAX_MICROS) + 1;

pub(crate) struct Latency {
    total_micros: Counter,
    buckets: [Counter; BUCKETS],
}

impl Default for Latency {
    fn default() -> Self {
        let buckets = std::array::from_fn(|_| Counter::default());
        Self { total_micros: Counter::default(), buckets }
    }
}

impl Latency {
    pub(crate) fn record(&self, elapsed: Duration) {
        let micros = elapsed.as_micros().min(MAX_MICROS.into()) as u64;
        self.total_micros.add(micros);
        self.buckets[bucket_of(micros)].add(1);
    }

    pub(super) fn total_micros(&self) -> u64 {
        self.total_micros.get()
    }

    /// Zero until something is recorded.
    pub(super) fn percentile_micros(&self, percent: u64) -> u64 {
        let counts = self.buckets.each_ref().map(Counter::get);
        let rank = (counts.iter().sum::<u64>() * percent).div_ceil(100);
        let mut seen = 0;
        let bucket = counts.iter().position(|count| {
            seen += count;
            seen >= rank
        });
        bucket.map_or(0, largest_in)
    }
}

const fn bucket_of(micros: u64) -> usize {
    let shift = (micros | STEPS).ilog2() - STEP_BITS;
    (shift as u64 * STEPS + (micros >> shift)) as usize
}

fn largest_in(bucket: usize) -> u64 {
    let shift = (bucket as u64 / STEPS).saturating_sub(1);
    ((bucket as u64 - shift * STEPS + 1) << shift) - 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_overstates_by_at_most_an_eighth() {
        for micros in (0..5000).chain([22_000, 1_000_000, MAX_MICROS]) {
            let reported = largest_in(bucket_of(micros));
            assert!((micros..=micros + micros / 8).contains(&reported), "{micros}: {reported}");
        }
    }

    #[test]
    fn percentiles_tell_the_usual_from_the_slow() {
        let latency = Latency::default();
        assert_eq!(latency.percentile_micros(99), 0);
        (0..98).for_each(|_| latency.record(Duration::from_micros(7)));
        (0..2).for_each(|_| latency.record(Duration::MAX));
        assert_eq!(latency.percentile_micros(50), 7);
        assert_eq!(latency.percentile_micros(99), MAX_MICROS);
        assert_eq!(latency.total_micros(), 98 * 7 + 2 * MAX_MICROS);
    }
}
