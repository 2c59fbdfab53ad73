//! Hands the library's `tracing` events to a C callback.

use std::{
    cell::UnsafeCell,
    ffi::{c_char, c_void},
    io, ptr,
    sync::{
        LazyLock, PoisonError, RwLock,
        atomic::{AtomicU32, Ordering},
    },
};

use prefixfs::{Error, ErrorKind};
use tracing::{Level, Metadata, subscriber::Interest};
use tracing_subscriber::{filter::dynamic_filter_fn, fmt, layer::SubscriberExt};

use crate::{
    arguments::{c_string, invalid},
    barrier::fallible,
    prefixfs_error,
};

/// How much is logged. Each level includes those before it.
pub type prefixfs_log_level = u32;

/// Failures that need attention.
pub const PREFIXFS_LOG_ERROR: prefixfs_log_level = 1;
/// Failures that no call could report.
pub const PREFIXFS_LOG_WARN: prefixfs_log_level = 2;
/// Rare events.
pub const PREFIXFS_LOG_INFO: prefixfs_log_level = 3;
/// Calls and requests, with their times.
pub const PREFIXFS_LOG_DEBUG: prefixfs_log_level = 4;
/// Everything.
pub const PREFIXFS_LOG_TRACE: prefixfs_log_level = 5;

/// Receives one message, valid until it returns. Several threads may call it at once. It must not
/// call into prefixfs, fork, throw or jump out.
pub type prefixfs_log_callback = Option<
    unsafe extern "C" fn(context: *mut c_void, level: prefixfs_log_level, message: *const c_char),
>;

#[derive(Clone, Copy)]
struct Sink {
    callback: prefixfs_log_callback,
    context: *mut c_void,
}

/// Its lock is held while the callback runs, so a forked child needs a new one.
struct SharedSink(UnsafeCell<RwLock<Sink>>);

// Whoever sets a callback agrees that any thread calls it with its context. The cell changes only in `renew_lock`.
unsafe impl Sync for SharedSink {}

impl SharedSink {
    fn lock(&self) -> &RwLock<Sink> {
        unsafe { &*self.0.get() }
    }
}

/// Runs in a forked child, while it has one thread.
#[cfg(unix)]
unsafe extern "C" fn renew_lock() {
    let lock = unsafe { &mut *SINK.0.get() };
    *lock = RwLock::new(*lock.get_mut().unwrap_or_else(PoisonError::into_inner));
}

static SINK: SharedSink =
    SharedSink(UnsafeCell::new(RwLock::new(Sink { callback: None, context: ptr::null_mut() })));
static MAX_LEVEL: AtomicU32 = AtomicU32::new(0);
static IS_SUBSCRIBED: LazyLock<bool> = LazyLock::new(subscribe);

/// Sets the process's one log callback, for messages up to `level`. NULL removes it, whatever the
/// level. Once this returns, the previous callback is no longer running. No message holds a secret.
#[must_use]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn prefixfs_set_log_callback(
    level: prefixfs_log_level,
    callback: prefixfs_log_callback,
    context: *mut c_void,
) -> Option<Box<prefixfs_error>> {
    fallible("set_log_callback", || {
        if callback.is_some() && !(PREFIXFS_LOG_ERROR..=PREFIXFS_LOG_TRACE).contains(&level) {
            return Err(invalid(format!("`level` is {level}, which is no PREFIXFS_LOG_ constant")));
        }
        if callback.is_some() && !*IS_SUBSCRIBED {
            return Err(Error::new(
                ErrorKind::Busy,
                "the program has its own `tracing` subscriber",
            ));
        }
        let mut sink = SINK.lock().write().unwrap_or_else(PoisonError::into_inner);
        *sink = Sink { callback, context };
        MAX_LEVEL.store(if callback.is_some() { level } else { 0 }, Ordering::Relaxed);
        Ok(())
    })
}

fn subscribe() -> bool {
    #[cfg(unix)]
    unsafe {
        libc::pthread_atfork(None, None, Some(renew_lock))
    };
    // The HTTP clients and the cloud SDKs log headers and keys, so only our own events pass.
    let is_ours = |site: &Metadata<'_>| site.target().starts_with("prefixfs");
    let filter = dynamic_filter_fn(move |site, _| {
        is_ours(site) && level_of(site) <= MAX_LEVEL.load(Ordering::Relaxed)
    });
    let filter = filter.with_callsite_filter(move |site: &'static Metadata<'static>| {
        if is_ours(site) { Interest::sometimes() } else { Interest::never() }
    });
    let lines =
        fmt::layer().without_time().with_level(false).with_target(false).with_writer(ToSink);
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(filter).with(lines))
        .is_ok()
}

fn level_of(site: &Metadata<'_>) -> prefixfs_log_level {
    match *site.level() {
        Level::ERROR => PREFIXFS_LOG_ERROR,
        Level::WARN => PREFIXFS_LOG_WARN,
        Level::INFO => PREFIXFS_LOG_INFO,
        Level::DEBUG => PREFIXFS_LOG_DEBUG,
        Level::TRACE => PREFIXFS_LOG_TRACE,
    }
}

struct ToSink;

impl fmt::MakeWriter<'_> for ToSink {
    type Writer = Message;

    fn make_writer(&self) -> Message {
        Message(PREFIXFS_LOG_ERROR)
    }

    fn make_writer_for(&self, site: &Metadata<'_>) -> Message {
        Message(level_of(site))
    }
}

/// Takes one formatted event, which arrives in a single write.
struct Message(prefixfs_log_level);

impl io::Write for Message {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let message = c_string(String::from_utf8_lossy(line).trim());
        let sink = SINK.lock().read().unwrap_or_else(PoisonError::into_inner);
        if let Some(callback) = sink.callback {
            unsafe { callback(sink.context, self.0, message.as_ptr()) };
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
