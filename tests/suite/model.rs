//! Seeded sequences of calls, against the reference model.

use std::sync::Arc;

use prefixfs::{
    Capabilities,
    object_store::memory::InMemory,
    testing::{Model, Op, check_against_model},
};
use rand::{Rng, SeedableRng, rngs::StdRng};
use rstest::rstest;

use crate::layouts::Layout;

#[rstest]
#[tokio::test(start_paused = true)]
async fn every_answer_is_the_models(
    #[values(Layout::Bare, Layout::Tracked, Layout::Volume)] layout: Layout,
) {
    for seed in 0..100 {
        let store = Arc::new(InMemory::new());
        let mut bytes = [0; 400];
        StdRng::seed_from_u64(seed).fill_bytes(&mut bytes);
        let fs = layout.scaled_down(store.clone(), seed).await;
        let model = check_against_model(&fs, &bytes).await;
        fs.close().await.unwrap();

        let reopened = Model::read(&layout.scaled_down(store, !seed).await).await.unwrap();
        assert!(reopened.files().eq(model.files()), "seed {seed}: {reopened:?} for {model:?}");
        assert!(reopened == model || !fs.capabilities().durable_namespace, "seed {seed}");
    }
}

#[test]
fn generated_calls_of_every_kind_both_succeed_and_fail() {
    let mut capabilities = Capabilities::default();
    capabilities.empty_directories = true;
    let mut model = Model::new(capabilities);
    let mut seen = std::collections::HashSet::new();
    for op in Op::from_seed(1).take(5000) {
        seen.insert((std::mem::discriminant(&op), model.apply(&op).is_ok()));
    }
    assert_eq!(seen.len(), 12 * 2);
}
