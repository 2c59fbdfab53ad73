//! A panic deep inside a call comes back as an error.

use std::{ffi::CStr, mem::MaybeUninit, ptr};

use prefixfs_ffi::*;
use tracing::{Subscriber, span};
use tracing_subscriber::{
    Layer,
    layer::{Context, SubscriberExt},
};

use super::{TempDir, handle, open, open_reader, read, write};

/// Every call starts a span, so this makes it panic with no hook in the library.
struct PanicOnSpan;

impl<S: Subscriber> Layer<S> for PanicOnSpan {
    fn on_new_span(&self, _: &span::Attributes<'_>, _: &span::Id, _: Context<'_, S>) {
        panic!("on purpose");
    }
}

fn with_panics<T>(call: impl FnOnce() -> T) -> T {
    // With only one subscriber, `tracing` would let other tests' threads switch the span off for all.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    tracing::subscriber::with_default(tracing_subscriber::registry().with(PanicOnSpan), call)
}

#[test]
fn a_background_read_that_panics_is_done() {
    let dir = TempDir::new().unwrap();
    let fs = open(&dir, "volume");
    write(&fs, c"f", b"bytes").unwrap();
    let reader = open_reader(&fs, c"f").unwrap();
    let read = with_panics(|| handle(|out| prefixfs_reader_start_read(Some(&reader), 0, 5, out)));
    let read = read.unwrap();

    assert!(prefixfs_read_is_done(Some(&read)));
    let mut count = MaybeUninit::uninit();
    let error = unsafe { prefixfs_read_wait(Some(&read), 0, ptr::null_mut(), Some(&mut count)) };
    assert_eq!(prefixfs_error_status(error.as_deref()), PREFIXFS_PANIC);
}

#[test]
fn a_panic_is_an_error_and_the_handle_goes_on() {
    let dir = TempDir::new().unwrap();
    let fs = open(&dir, "volume");
    let error = with_panics(|| unsafe { prefixfs_fs_mkdirs(Some(&fs), c"d".as_ptr()) });

    assert_eq!(prefixfs_error_status(error.as_deref()), PREFIXFS_PANIC);
    assert!(!prefixfs_error_is_retryable(error.as_deref()));
    let message = unsafe { CStr::from_ptr(prefixfs_error_message(error.as_deref())) };
    assert_eq!(message, c"mkdirs: a bug in prefixfs: on purpose");
    write(&fs, c"f", b"after").unwrap();
    assert_eq!(read(&fs, c"f").unwrap(), b"after");
}
