//! What only Rust can check of the C ABI. The tests in `../c` cover the calls themselves.

mod allocation;
mod panic;
mod process;

use std::{
    ffi::{CStr, CString},
    mem::MaybeUninit,
};

use prefixfs_ffi::*;
use tempfile::TempDir;

const LAYOUTS: [&str; 2] = ["plain", "volume"];

type Failure = Box<prefixfs_error>;

fn result(failure: Option<Failure>) -> Result<(), Failure> {
    failure.map_or(Ok(()), Err)
}

/// Makes a call that gives a handle.
fn handle<T>(
    call: impl FnOnce(Option<&mut MaybeUninit<*mut T>>) -> Option<Failure>,
) -> Result<Box<T>, Failure> {
    let mut out = MaybeUninit::uninit();
    result(call(Some(&mut out)))?;
    Ok(unsafe { Box::from_raw(out.assume_init()) })
}

fn open(dir: &TempDir, layout: &str) -> Box<prefixfs_fs> {
    let url = CString::new(format!("file://{}?layout={layout}", dir.path().display())).unwrap();
    handle(|out| unsafe { prefixfs_fs_open(url.as_ptr(), out) }).unwrap()
}

fn write(fs: &prefixfs_fs, path: &CStr, data: &[u8]) -> Result<(), Failure> {
    let mode = PREFIXFS_WRITE_CREATE;
    let writer =
        handle(|out| unsafe { prefixfs_fs_open_writer(Some(fs), path.as_ptr(), mode, out) })?;
    result(unsafe { prefixfs_writer_append(Some(&writer), data.as_ptr().cast(), data.len()) })?;
    result(prefixfs_writer_close(Some(&writer)))
}

fn open_reader(fs: &prefixfs_fs, path: &CStr) -> Result<Box<prefixfs_reader>, Failure> {
    handle(|out| unsafe { prefixfs_fs_open_reader(Some(fs), path.as_ptr(), out) })
}

fn read_at(reader: &prefixfs_reader, offset: u64, buffer: &mut [u8]) -> Result<usize, Failure> {
    let (len, buffer, mut count) =
        (buffer.len(), buffer.as_mut_ptr().cast(), MaybeUninit::uninit());
    result(unsafe {
        prefixfs_reader_read_at(Some(reader), offset, len, buffer, Some(&mut count))
    })?;
    Ok(unsafe { count.assume_init() })
}

fn read(fs: &prefixfs_fs, path: &CStr) -> Result<Vec<u8>, Failure> {
    let mut buffer = [0; 100];
    let count = read_at(&*open_reader(fs, path)?, 0, &mut buffer)?;
    Ok(buffer[..count].to_vec())
}
