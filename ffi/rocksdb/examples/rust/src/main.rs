//! Counts its own runs, in a database at a prefixfs URL.

use std::{
    error::Error,
    ffi::{CStr, CString, c_char, c_void},
    ptr,
};

use rocksdb::{DB, Env, Options, WriteOptions};

unsafe extern "C" {
    fn prefixfs_rocksdb_env_create(url: *const c_char, errptr: *mut *mut c_char) -> *mut c_void;
    fn rocksdb_free(pointer: *mut c_void);
}

fn prefixfs_env(url: &str) -> Result<Env, Box<dyn Error>> {
    let url = CString::new(url)?;
    let mut error = ptr::null_mut();
    // SAFETY: the call gives either a `rocksdb_env_t` or a C string, and the caller owns it.
    unsafe {
        let env = prefixfs_rocksdb_env_create(url.as_ptr(), &mut error);
        if !env.is_null() {
            return Ok(Env::from_raw(env.cast()));
        }
        let message = CStr::from_ptr(error).to_string_lossy().into_owned();
        rocksdb_free(error.cast());
        Err(message.into())
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let url = std::env::args().nth(1).ok_or("usage: prefixfs-rocksdb-example URL")?;
    let mut options = Options::default();
    options.create_if_missing(true);
    options.set_env(&prefixfs_env(&url)?);
    let db = DB::open(&options, "counter")?;

    let runs = match db.get("runs")? {
        Some(stored) => u64::from_le_bytes(stored[..].try_into()?) + 1,
        None => 1,
    };
    let mut synced = WriteOptions::default();
    synced.set_sync(true);
    db.put_opt("runs", runs.to_le_bytes(), &synced)?;
    println!("run {runs}");
    Ok(())
}
