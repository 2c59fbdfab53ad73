//! The cache changes nothing that the conformance suite can see.

use prefixfs::{Metered, testing::conformance};
use rstest::rstest;

use super::*;
use crate::layouts::Layout;

#[rstest]
#[tokio::test]
async fn through_the_cache(
    #[values(Layout::Tracked, Layout::Volume)] layout: Layout,
    #[values(0, 8 * MIB)] memory_bytes: u64,
) {
    let (store, dir) = (Arc::new(InMemory::new()), tempfile::tempdir().unwrap());
    let metrics = Metrics::default();
    let open = async |seed| {
        let mut options = memory(memory_bytes);
        (options.dir, options.preload) = (Some(dir.path().into()), true);
        let backend = layout.scaled_down(store.clone(), seed).await;
        Metered::new(Cached::new(backend, options, metrics.clone()), metrics.clone())
    };
    let fs = open(0).await;
    conformance::run(&fs).await;
    conformance::run_reopening(&fs, async || open(1).await).await;
    let seen = metrics.snapshot();
    assert!(seen.cache_memory_hits + seen.cache_disk_hits > 0, "{seen:?}");
}
