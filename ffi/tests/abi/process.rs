//! The C ABI inside a tokio runtime, and across a fork.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::mpsc,
    thread,
    time::Duration,
};

use prefixfs_ffi::*;
use tokio::runtime::Builder;

use super::{LAYOUTS, TempDir, open, open_reader, read, read_at, write};

const PATIENCE_SECONDS: u32 = 120;
const SCAN_BYTES: usize = 12 << 20;

async fn use_and_free(layout: &str) {
    let dir = TempDir::new().unwrap();
    let fs = open(&dir, layout);
    write(&fs, c"f", &vec![7; SCAN_BYTES]).unwrap();
    assert!(unsafe { prefixfs_fs_rename(Some(&fs), c"f".as_ptr(), c"g".as_ptr()) }.is_none());
    prefixfs_fs_free(Some(fs));

    // The cache is cold, so hits start readahead, which must not land on the runtime that we block.
    let reader = open_reader(&open(&dir, layout), c"g").unwrap();
    for offset in (0..SCAN_BYTES).step_by(4096) {
        let mut block = [0; 4096];
        assert_eq!(read_at(&reader, offset as u64, &mut block).unwrap(), 4096);
        assert!(block == [7; 4096]);
    }
    prefixfs_reader_free(Some(reader));
}

#[test]
fn calls_and_frees_work_inside_either_kind_of_runtime() {
    let (done, finished) = mpsc::channel();
    thread::spawn(move || {
        for mut builder in [Builder::new_current_thread(), Builder::new_multi_thread()] {
            let runtime = builder.worker_threads(1).build().unwrap();
            for layout in LAYOUTS {
                runtime.block_on(use_and_free(layout));
                runtime.block_on(runtime.spawn(use_and_free(layout))).unwrap();
            }
        }
        done.send(())
    });
    finished.recv_timeout(Duration::from_secs(PATIENCE_SECONDS.into())).unwrap();
}

/// Runs `child` in a forked process, and returns whether it ended well and in time.
fn succeeds_in_a_child(child: impl FnOnce()) -> bool {
    unsafe {
        let pid = libc::fork();
        if pid == 0 {
            libc::alarm(PATIENCE_SECONDS);
            libc::_exit(catch_unwind(AssertUnwindSafe(child)).is_err().into());
        }
        let mut status = -1;
        pid > 0 && libc::waitpid(pid, &mut status, 0) == pid && status == 0
    }
}

#[test]
fn a_child_is_refused_old_handles_and_opens_new_ones() {
    for layout in LAYOUTS {
        let (dir, child_dir) = (TempDir::new().unwrap(), TempDir::new().unwrap());
        let fs = open(&dir, layout);
        write(&fs, c"f", b"parent").unwrap();
        let mut reader = open_reader(&fs, c"f").ok();

        assert!(succeeds_in_a_child(|| {
            let cached_read = read_at(reader.as_ref().unwrap(), 0, &mut [0; 6]).err();
            for error in [cached_read, write(&fs, c"f", b"child").err()] {
                assert_eq!(prefixfs_error_status(error.as_deref()), PREFIXFS_INVALID_INPUT);
            }
            prefixfs_reader_free(reader.take());
            assert_eq!(read(&open(&dir, layout), c"f").unwrap(), b"parent");
            write(&open(&child_dir, layout), c"f", b"child").unwrap();
        }));

        assert_eq!(read_at(&reader.unwrap(), 0, &mut [0; 6]).unwrap(), 6);
        write(&fs, c"g", b"goes on").unwrap();
        assert_eq!(read(&open(&child_dir, layout), c"f").unwrap(), b"child");
    }
}
