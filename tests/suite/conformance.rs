//! The conformance suite, on each layout and each store.

use std::sync::Arc;

use prefixfs::{
    object_store::memory::InMemory,
    testing::{conformance, open_with_env},
};
use rstest::rstest;

use crate::layouts::Layout;

/// Spelled as in a URL.
const AWKWARD_PREFIX: &str = "ä %2541/A a+b/[x]%23%3F";

fn option(layout: Layout) -> &'static str {
    match layout {
        Layout::Bare => "track_dirs=false",
        Layout::Tracked => "layout=plain",
        Layout::Volume => "layout=volume",
    }
}

async fn run_at(base: &str, layout: Layout, env: Vec<(&str, String)>) {
    let url = format!("{base}/{AWKWARD_PREFIX}?{}", option(layout));
    let fs = open_with_env(&url, env.clone()).await.unwrap();
    // Read-only, since a second opening for writing would share the first one's volume.
    let reopen =
        async || open_with_env(&format!("{url}&read_only=true"), env.clone()).await.unwrap();
    conformance::run(&fs).await;
    conformance::run_reopening(&fs, &reopen).await;
    conformance::run_read_only(&fs, &reopen().await).await;
}

#[rstest]
#[tokio::test]
async fn on_memory(#[values(Layout::Bare, Layout::Tracked, Layout::Volume)] layout: Layout) {
    conformance::run(&prefixfs::open(&format!("memory://?{}", option(layout))).await.unwrap())
        .await;
}

#[rstest]
#[tokio::test]
async fn on_a_disk(#[values(Layout::Bare, Layout::Tracked, Layout::Volume)] layout: Layout) {
    let directory = tempfile::tempdir().unwrap();
    run_at(&format!("file://{}", directory.path().display()), layout, Vec::new()).await;
}

#[cfg(feature = "s3")]
#[rstest]
#[tokio::test]
async fn on_minio(#[values(Layout::Bare, Layout::Tracked, Layout::Volume)] layout: Layout) {
    let Some(bucket) = prefixfs_testkit::Minio::shared() else { return };
    run_at(&bucket.fresh_url(), layout, bucket.env()).await;
}

#[rstest]
#[tokio::test]
async fn with_tiny_thresholds(
    #[values(Layout::Bare, Layout::Tracked, Layout::Volume)] layout: Layout,
) {
    let store = Arc::new(InMemory::new());
    let fs = layout.scaled_down(store.clone(), 0).await;
    conformance::run(&fs).await;
    conformance::run_reopening(&fs, async || layout.scaled_down(store.clone(), 1).await).await;
}
