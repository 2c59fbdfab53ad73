//! The panic barrier, which every call that runs more than a getter goes through.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
};

use prefixfs::Result;

use crate::{prefixfs_error, sigpipe};

/// Runs a call that reports its failure. `operation` names it if the error does not.
pub(crate) fn fallible(
    operation: &str,
    call: impl FnOnce() -> Result<()>,
) -> Option<Box<prefixfs_error>> {
    fallible_offline(operation, || sigpipe::ignored_during(call))
}

/// Like [`fallible`] but with no system call, for a call that sends no request.
pub(crate) fn fallible_offline(
    operation: &str,
    call: impl FnOnce() -> Result<()>,
) -> Option<Box<prefixfs_error>> {
    match catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(())) => None,
        Ok(Err(error)) => Some(prefixfs_error::new(operation, &error)),
        Err(panic) => Some(prefixfs_error::from_panic(operation, describe(&*panic))),
    }
}

/// Runs a call that has no way to report a failure, and gives the default value for one.
pub(crate) fn or_default<T: Default>(call: impl FnOnce() -> Result<T>) -> T {
    catch_unwind(AssertUnwindSafe(call)).ok().and_then(Result::ok).unwrap_or_default()
}

/// Frees a handle that may be the last one of its file system.
pub(crate) fn free<T>(handle: Option<Box<T>>) {
    or_default(|| {
        sigpipe::ignored_during(|| drop(handle));
        Ok(())
    })
}

fn describe(panic: &(dyn Any + Send)) -> &str {
    let formatted = || panic.downcast_ref::<String>().map(String::as_str);
    panic.downcast_ref::<&str>().copied().or_else(formatted).unwrap_or("no message")
}
