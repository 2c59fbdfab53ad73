//! The cache directory: warm after a restart, and never worse than slow.

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use rstest::rstest;

use super::*;

const SIZE: u64 = 3 * MIB;
const FILE_NAME: &str = "prefixfs-blocks-v1.cache";

fn on_disk(dir: impl Into<PathBuf>) -> CacheOptions {
    let mut options = memory(8 * MIB);
    (options.dir, options.disk_bytes) = (Some(dir.into()), 9 * MIB);
    options
}

/// Reads a file in a new life of the cache, and returns the bytes that came from the store.
async fn read_after_restart(rig: &Rig, options: &CacheOptions, name: &str, data: &Bytes) -> u64 {
    let fs = rig.cached(options.clone());
    check(&open(&fs, name).await, data, 0..data.len() as u64).await;
    fs.close().await.unwrap();
    rig.reads().await.1
}

#[tokio::test(start_paused = true)]
async fn reads_and_writes_are_warm_after_a_restart() {
    let (rig, dir) = (Rig::new().await, tempfile::tempdir().unwrap());
    let mut options = on_disk(dir.path().join("not/there/yet"));
    let (read, written) = (rig.put("read", SIZE + 11).await, content("written", SIZE + 11));
    assert_eq!(read_after_restart(&rig, &options, "read", &read).await, SIZE);
    rig.cached(options.clone()).write(&path("written"), written.clone()).await.unwrap();
    rig.reads().await;

    options.preload = true;
    let fs = rig.cached(options);
    for (name, data) in [("read", read), ("written", written)] {
        let (reader, mut buffer) = (open(&fs, name).await, vec![0; 5000]);
        assert_eq!(reader.try_read_at(BLOCK - 9, &mut buffer), Some(5000));
        assert!(buffer == part(&data, &(BLOCK - 9..BLOCK + 4991)));
        assert!(reader.read_at(0, usize::MAX).await.unwrap() == data);
    }
    assert_eq!(rig.reads().await, (0, 0));
    assert_eq!(rig.metrics.snapshot().cache_disk_hits, 4);
}

#[rstest]
#[case::flipped_bits(|file: &mut Vec<u8>| file[40_000..].iter_mut().step_by(50_000).for_each(|byte| *byte ^= 1))]
#[case::cut_short(|file: &mut Vec<u8>| file.truncate(MIB as usize + 5))]
#[case::blocks_swapped(|file: &mut Vec<u8>| file[16_384..].rotate_left(BLOCK as usize))]
#[case::noise(|file: &mut Vec<u8>| *file = content("noise", 5 * MIB).into())]
#[case::all_ones(|file: &mut Vec<u8>| file.fill(0xff))]
#[tokio::test(start_paused = true)]
async fn damage_costs_only_requests_and_heals(#[case] damage: fn(&mut Vec<u8>)) {
    let (rig, dir) = (Rig::new().await, tempfile::tempdir().unwrap());
    let (options, data) = (on_disk(dir.path()), rig.put("f", SIZE).await);
    read_after_restart(&rig, &options, "f", &data).await;
    let mut file = fs::read(dir.path().join(FILE_NAME)).unwrap();
    damage(&mut file);
    fs::write(dir.path().join(FILE_NAME), file).unwrap();

    assert!(read_after_restart(&rig, &options, "f", &data).await > 0);
    assert_eq!(read_after_restart(&rig, &options, "f", &data).await, 0);
}

#[tokio::test(start_paused = true)]
async fn sharers_keep_one_bound_and_leave_other_files_alone() {
    let (rig, dir) = (Rig::new().await, tempfile::tempdir().unwrap());
    fs::write(dir.path().join("theirs"), "precious").unwrap();
    let mut options = on_disk(dir.path());
    let (a, b) = (rig.put("a", 10 * MIB).await, rig.put("b", 10 * MIB).await);
    for disk_bytes in [9 * MIB, 5 * MIB] {
        options.disk_bytes = disk_bytes;
        let read = |name, data| read_after_restart(&rig, &options, name, data);
        tokio::join!(read("a", &a), read("b", &b), read("a", &a));
        let size = dir.path().join(FILE_NAME).metadata().unwrap().len();
        assert!((disk_bytes / 2..=disk_bytes).contains(&size), "{size}");
    }
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 2);
    assert_eq!(fs::read(dir.path().join("theirs")).unwrap(), b"precious");
}

#[tokio::test(start_paused = true)]
async fn a_directory_may_be_deleted_while_in_use() {
    let (rig, dir) = (Rig::new().await, tempfile::tempdir().unwrap());
    let (options, data) = (on_disk(dir.path().join("cache")), rig.put("f", SIZE).await);
    let reader = open(&rig.cached(options.clone()), "f").await;
    check(&reader, &data, 0..MIB).await;
    fs::remove_dir_all(dir.path().join("cache")).unwrap();
    check(&reader, &data, 0..SIZE).await;
    rig.reads().await;
    assert_eq!(read_after_restart(&rig, &options, "f", &data).await, SIZE);
}

#[tokio::test(start_paused = true)]
async fn an_unusable_directory_leaves_the_memory_cache() {
    let (rig, dir) = (Rig::new().await, tempfile::tempdir().unwrap());
    let (theirs, data) = (dir.path().join("theirs"), rig.put("f", SIZE).await);
    fs::write(&theirs, "precious").unwrap();
    symlink(&theirs, dir.path().join(FILE_NAME)).unwrap();
    for unusable in [dir.path(), &theirs] {
        let reader = open(&rig.cached(on_disk(unusable)), "f").await;
        check(&reader, &data, 0..SIZE).await;
        check(&reader, &data, 0..SIZE).await;
        assert_eq!(rig.reads().await.1, SIZE);
    }
    assert_eq!(rig.metrics.snapshot().cache_disk_errors, 2);
    assert_eq!(fs::read(theirs).unwrap(), b"precious");
}
