//! Concurrent misses, their failures, and the memory that they may hold.

use futures::future::join_all;
use prefixfs::ErrorKind;
use tokio::time::timeout;

use super::*;

#[tokio::test(start_paused = true)]
async fn concurrent_misses_share_a_request_that_outlives_its_starter() {
    let rig = Rig::new().await;
    let data = rig.put("f", MIB).await;
    let fs = rig.cached(CacheOptions::default());
    let starter = open(&fs, "f").await;
    assert!(timeout(ROUND_TRIP / 2, starter.read_at(0, 10)).await.is_err());
    drop(starter);

    let reader = open(&fs, "f").await;
    join_all((0..50).map(|index| check(&reader, &data, index * 1000..index * 1000 + 10))).await;
    assert_eq!(rig.reads().await, (1, BLOCK));
}

#[tokio::test(start_paused = true)]
async fn an_outage_fails_every_waiter_and_is_not_remembered() {
    let rig = Rig::new().await;
    let data = rig.put("f", MIB).await;
    let reader = open(&rig.cached(CacheOptions::default()), "f").await;
    let outage = rig.store.inject(Rule::new(Fault::Fail(503)).on(Verb::Get));
    for result in join_all((0..5).map(|index| reader.read_at(index * 100, 10))).await {
        assert_eq!(result.unwrap_err().kind(), ErrorKind::Unavailable);
    }
    outage.release();
    check(&reader, &data, 0..10).await;
}

#[tokio::test(start_paused = true)]
async fn damage_elsewhere_in_a_prefetch_fails_no_read() {
    let rig = Rig::new().await;
    let data = rig.put("f", MIB).await;
    let reader = open(&rig.cached(CacheOptions::default()), "f").await;
    let damage = rig.store.inject(Rule::new(Fault::FlipBit).on(Verb::Get).times(1));
    reader.prefetch(0, MIB as usize);
    check(&reader, &data, 0..10).await;
    check(&reader, &data, 0..MIB).await;
    assert_eq!(damage.fired(), 1);
}

#[test]
fn a_fetch_that_ends_with_its_runtime_is_made_again() {
    let runtime = || {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.enable_time().start_paused(true).build().unwrap()
    };
    let lasting = runtime();
    let rig = lasting.block_on(Rig::new());
    let data = lasting.block_on(rig.put("f", MIB));
    let reader = lasting.block_on(open(&rig.cached(CacheOptions::default()), "f"));
    runtime().block_on(async { reader.prefetch(0, 10) });
    lasting.block_on(check(&reader, &data, 0..10));
}

#[tokio::test(start_paused = true)]
async fn reads_in_flight_stay_within_the_budget() {
    const READERS: u64 = 2000;
    let rig = Rig::new().await;
    let data = rig.put("f", 16 * MIB).await;
    let fs = rig.cached(memory(8 * MIB));
    let held = rig.store.inject(Rule::new(Fault::HoldReply).on(Verb::Get));
    let read = async |index: u64| {
        let (reader, offset) = (open(&fs, "f").await, index * 7919 % 256 * BLOCK);
        reader.prefetch(offset, MIB as usize);
        check(&reader, &data, offset..offset + 4096).await;
    };
    let watch = async {
        let (requests, bytes) = rig.reads().await;
        assert!((2..=8).contains(&requests) && bytes <= 2 * MIB, "{requests} of {bytes} bytes");
        held.release();
    };
    tokio::join!(join_all((0..READERS).map(read)), watch);

    let reader = open(&fs, "f").await;
    let is_held = |block: &u64| reader.try_read_at(block * BLOCK, &mut [0]).is_some();
    let held_bytes = (0..256).filter(is_held).count() as u64 * BLOCK;
    assert!((3 * MIB..=6 * MIB).contains(&held_bytes), "{held_bytes}");
}
