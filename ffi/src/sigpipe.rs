//! Keeps a broken connection from ending the process.
//!
//! Writing to one raises SIGPIPE, which Rust programs ignore and C programs die of. A call makes its TLS handshakes on the
//! caller's thread, so it blocks the signal there. The runtime's threads start inside a call, and inherit its mask.

/// Runs `call` with SIGPIPE blocked on this thread, and discards the signal if it was raised.
#[cfg(target_os = "linux")]
pub(crate) fn ignored_during<T>(call: impl FnOnce() -> T) -> T {
    use std::{mem, ptr};

    struct Unblock(libc::sigset_t);

    impl Drop for Unblock {
        fn drop(&mut self) {
            unsafe {
                let no_wait = mem::zeroed();
                libc::sigtimedwait(&self.0, ptr::null_mut(), &no_wait);
                libc::pthread_sigmask(libc::SIG_UNBLOCK, &self.0, ptr::null_mut());
            }
        }
    }

    // These calls fail only for a bad signal number or action.
    let _unblock = unsafe {
        let (mut sigpipe, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigemptyset(&mut sigpipe);
        libc::sigaddset(&mut sigpipe, libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, &sigpipe, &mut before);
        // A caller that blocks the signal itself keeps what is pending.
        (libc::sigismember(&before, libc::SIGPIPE) == 0).then(|| Unblock(sigpipe))
    };
    call()
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn ignored_during<T>(call: impl FnOnce() -> T) -> T {
    call()
}
