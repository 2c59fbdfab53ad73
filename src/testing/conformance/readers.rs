//! What an open reader gives.

use bytes::Bytes;

use super::scratch::{LARGE_BYTES, Scratch, pattern};
use crate::{ErrorKind, FileReader, FileSystemExt, WriteMode};

pub(super) async fn reads_are_short_only_at_the_end(s: &Scratch<'_>) {
    for size in [0, 10, LARGE_BYTES] {
        let data = pattern(size, 0);
        let writer = s.writer("f", WriteMode::Create).await.unwrap();
        writer.append(data.clone()).await.unwrap();
        check_reads(s.reader("f").await.as_ref(), &data).await;
        writer.close().await.unwrap();
        check_reads(s.reader("f").await.as_ref(), &data).await;
    }
}

async fn check_reads(reader: &dyn FileReader, data: &Bytes) {
    let size = data.len();
    assert_eq!(reader.size(), size as u64);
    let reads = [(0, 0), (0, 1), (3, 4), (size / 2, size), (size, 1), (size + 5, 5), (1, 0)];
    let expected = reads.map(|(offset, len)| data.slice(offset.min(size)..size.min(offset + len)));
    for ((offset, len), expected) in reads.into_iter().zip(&expected) {
        reader.prefetch(offset as u64, len);
        assert!(
            reader.read_at(offset as u64, len).await.unwrap() == expected,
            "{len} at {offset} of {size}"
        );
        let mut buffer = vec![0; len];
        if let Some(count) = reader.try_read_at(offset as u64, &mut buffer) {
            assert!(buffer[..count] == expected[..], "try {len} at {offset} of {size}");
        }
    }
    let ranges = reads.map(|(offset, len)| offset as u64..(offset + len) as u64);
    assert!(reader.read_ranges(&ranges).await.unwrap() == expected, "ranges of {size}");
    assert!(reader.read_at(0, usize::MAX).await.unwrap() == data, "all of {size}");
    assert!(reader.read_at(u64::MAX, usize::MAX).await.unwrap().is_empty());
}

pub(super) async fn small_files_outlive_their_names(s: &Scratch<'_>) {
    s.write("CURRENT", "MANIFEST-1").await;
    let replaced = s.reader("CURRENT").await;
    s.write("next", "MANIFEST-22").await;
    s.rename("next", "CURRENT").await.unwrap();
    s.fs.refresh().await.unwrap();
    let deleted = s.reader("CURRENT").await;
    s.delete("CURRENT").await.unwrap();
    assert_eq!(replaced.read_at(0, 100).await.unwrap(), "MANIFEST-1");
    assert_eq!(deleted.read_at(0, 100).await.unwrap(), "MANIFEST-22");
}

pub(super) async fn readers_never_mix_versions(s: &Scratch<'_>) {
    let (old, new) = (pattern(LARGE_BYTES, 0), pattern(LARGE_BYTES, 1));
    for fate in ["overwritten", "cut", "deleted"] {
        s.write(fate, &old).await;
        let reader = s.reader(fate).await;
        assert_eq!(reader.read_at(0, 10).await.unwrap(), old.slice(..10));
        match fate {
            "overwritten" => s.write(fate, &new).await,
            "cut" => s.fs.truncate(&s.path(fate), 5).await.unwrap(),
            _ => s.delete(fate).await.unwrap(),
        }
        match reader.read_at(0, LARGE_BYTES).await {
            Ok(bytes) => assert!(bytes == old, "other bytes once {fate}"),
            Err(error) => {
                assert!(!s.fs.capabilities().stable_readers, "{error}");
                assert_eq!(error.kind(), ErrorKind::Stale, "{error}");
            }
        }
        assert_eq!(reader.size(), LARGE_BYTES as u64);
    }
}

pub(super) async fn readers_see_their_writer_append(s: &Scratch<'_>) {
    let writer = s.start("wal", "12").await;
    let reader = s.reader("wal").await;
    let id = reader.content_id();
    assert_eq!(reader.read_at(0, 10).await.unwrap(), "12");
    writer.append("34".into()).await.unwrap();
    assert_eq!(reader.read_at(1, 10).await.unwrap(), "234");
    writer.sync().await.unwrap();
    writer.append("5".into()).await.unwrap();
    writer.close().await.unwrap();
    assert_eq!((reader.size(), reader.content_id()), (5, id));
    assert_eq!(reader.read_at(0, 10).await.unwrap(), "12345");
}

pub(super) async fn content_ids_follow_the_bytes(s: &Scratch<'_>) {
    let writer = s.writer("d/f", WriteMode::Create).await.unwrap();
    writer.append(pattern(LARGE_BYTES, 0)).await.unwrap();
    writer.close().await.unwrap();
    let Some(id) = s.reader("d/f").await.content_id() else { return };
    assert!(writer.content_id().is_none_or(|written| written == id));
    s.link("d/f", "d/g").await.unwrap();
    s.rename("d", "e").await.unwrap();
    s.link("e/g", "e/h").await.unwrap();
    for path in ["e/f", "e/g", "e/h"] {
        assert_eq!(s.reader(path).await.content_id(), Some(id), "{path}");
    }
    s.write("e/f", pattern(LARGE_BYTES, 1)).await;
    s.fs.truncate(&s.path("e/g"), LARGE_BYTES as u64 - 1).await.unwrap();
    let reopened = s.writer("e/h", WriteMode::Append).await.unwrap();
    reopened.append("more".into()).await.unwrap();
    reopened.close().await.unwrap();
    for path in ["e/f", "e/g", "e/h"] {
        assert_ne!(s.reader(path).await.content_id(), Some(id), "{path}");
    }
}
