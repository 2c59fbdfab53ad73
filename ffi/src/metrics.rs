//! Counters of requests, bytes, time and cache hits.

use std::{
    ffi::{CString, c_char},
    mem::MaybeUninit,
    ptr,
};

use prefixfs::{Error, ErrorKind};

use crate::{
    arguments::{c_string, required, text},
    barrier::fallible,
    prefixfs_error, prefixfs_fs,
};

/// A file system's named counters at one moment. Later releases may add more, at any index.
#[derive(Debug)]
pub struct prefixfs_metrics(Vec<(CString, u64)>);

/// Reads the counters. Sends no request.
#[must_use]
#[unsafe(no_mangle)]
pub extern "C" fn prefixfs_fs_metrics(
    fs: Option<&prefixfs_fs>,
    metrics_out: Option<&mut MaybeUninit<*mut prefixfs_metrics>>,
) -> Option<Box<prefixfs_error>> {
    fallible("metrics", || {
        let (fs, metrics_out) = (required("fs", fs)?, required("metrics_out", metrics_out)?);
        let snapshot = fs.inner.run(|stack| async { Ok(stack.metrics()) })?;
        let counters = snapshot.iter().map(|(name, value)| (c_string(name), value)).collect();
        metrics_out.write(Box::into_raw(Box::new(prefixfs_metrics(counters))));
        Ok(())
    })
}

/// The counter called `name`, or PREFIXFS_NOT_FOUND.
#[must_use]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn prefixfs_metrics_get(
    metrics: Option<&prefixfs_metrics>,
    name: *const c_char,
    value_out: Option<&mut MaybeUninit<u64>>,
) -> Option<Box<prefixfs_error>> {
    fallible("get metric", || {
        let (metrics, value_out) =
            (required("metrics", metrics)?, required("value_out", value_out)?);
        let name = unsafe { text("name", name) }?;
        let found = metrics.0.iter().find(|(known, _)| known.as_bytes() == name.as_bytes());
        let unknown = || Error::from(ErrorKind::NotFound).with_context("get metric", name);
        value_out.write(found.ok_or_else(unknown)?.1);
        Ok(())
    })
}

/// The number of counters.
#[unsafe(no_mangle)]
pub extern "C" fn prefixfs_metrics_count(metrics: Option<&prefixfs_metrics>) -> usize {
    metrics.map_or(0, |metrics| metrics.0.len())
}

/// A counter's name.
#[unsafe(no_mangle)]
pub extern "C" fn prefixfs_metrics_name(
    metrics: Option<&prefixfs_metrics>,
    index: usize,
) -> *const c_char {
    metrics.and_then(|metrics| metrics.0.get(index)).map_or(ptr::null(), |(name, _)| name.as_ptr())
}

/// A counter's value.
#[unsafe(no_mangle)]
pub extern "C" fn prefixfs_metrics_value(metrics: Option<&prefixfs_metrics>, index: usize) -> u64 {
    metrics.and_then(|metrics| metrics.0.get(index)).map_or(0, |(_, value)| *value)
}

/// Frees the counters.
#[unsafe(no_mangle)]
pub extern "C" fn prefixfs_metrics_free(metrics: Option<Box<prefixfs_metrics>>) {
    drop(metrics)
}
