//! The blocks held in memory.

use std::hash::{BuildHasherDefault, DefaultHasher};

use bytes::Bytes;
use quick_cache::{
    OptionsBuilder, Weighter,
    sync::{Cache, DefaultLifecycle},
};

use super::block::{BLOCK_BYTES, Key};

/// The map's own cost for one block, which matters for small files.
const ENTRY_BYTES: u64 = 192;
/// Blocks that were never read leave in order of arrival, through the rest. What was read ahead must last that long.
const REUSED_SHARE: f64 = 0.5;
const SHARDS: usize = 16;
const MAX_ESTIMATED_BLOCKS: u64 = 1 << 20;

/// The hasher has no random seed, so that a simulated run replays exactly.
pub(super) struct Memory(Cache<Key, Bytes, BySize, BuildHasherDefault<DefaultHasher>>);

#[derive(Clone)]
struct BySize;

impl Weighter<Key, Bytes> for BySize {
    fn weight(&self, _: &Key, block: &Bytes) -> u64 {
        block.len() as u64 + ENTRY_BYTES
    }
}

impl Memory {
    pub(super) fn new(capacity_bytes: u64) -> Self {
        let blocks = (capacity_bytes / BLOCK_BYTES).clamp(1, MAX_ESTIMATED_BLOCKS);
        let options = OptionsBuilder::new()
            .shards(SHARDS)
            .estimated_items_capacity(blocks as usize)
            .weight_capacity(capacity_bytes)
            .hot_allocation(REUSED_SHARE)
            .build()
            .expect("every option is set, and in its range");
        Self(Cache::with_options(options, BySize, Default::default(), DefaultLifecycle::default()))
    }

    pub(super) fn spare_bytes(&self) -> u64 {
        self.0.capacity().saturating_sub(self.0.weight())
    }

    /// The block, if at least `min_len` bytes of it are here.
    pub(super) fn get(&self, key: Key, min_len: usize) -> Option<Bytes> {
        self.0.get(&key).filter(|block| block.len() >= min_len)
    }

    /// `block` must own its allocation, or it would keep more alive than it is charged for.
    pub(super) fn insert(&self, key: Key, block: Bytes) {
        if self.0.peek(&key).is_none_or(|held| held.len() < block.len()) {
            self.0.insert(key, block);
        }
    }
}
