//! Changes to names.

use std::ffi::c_char;

use crate::{
    arguments::{parse_path, required},
    barrier::fallible,
    prefixfs_error, prefixfs_fs,
};

/// Makes a directory and its missing parents. Succeeds if it exists.
#[must_use]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn prefixfs_fs_mkdirs(
    fs: Option<&prefixfs_fs>,
    path: *const c_char,
) -> Option<Box<prefixfs_error>> {
    fallible("mkdirs", || required("fs", fs)?.inner.mkdirs(&unsafe { parse_path("path", path) }?))
}

/// Like prefixfs_fs_mkdirs, but a name that is taken gives PREFIXFS_ALREADY_EXISTS.
#[must_use]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn prefixfs_fs_create_dir(
    fs: Option<&prefixfs_fs>,
    path: *const c_char,
) -> Option<Box<prefixfs_error>> {
    fallible("create_dir", || {
        required("fs", fs)?.inner.create_dir(&unsafe { parse_path("path", path) }?)
    })
}

/// Removes an empty directory.
#[must_use]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn prefixfs_fs_remove_dir(
    fs: Option<&prefixfs_fs>,
    path: *const c_char,
) -> Option<Box<prefixfs_error>> {
    fallible("remove_dir", || {
        required("fs", fs)?.inner.remove_dir(&unsafe { parse_path("path", path) }?)
    })
}

/// Removes a directory and all under it. The root is emptied, and stays.
#[must_use]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn prefixfs_fs_remove_dir_all(
    fs: Option<&prefixfs_fs>,
    path: *const c_char,
) -> Option<Box<prefixfs_error>> {
    fallible("remove_dir_all", || {
        required("fs", fs)?.inner.remove_dir_all(&unsafe { parse_path("path", path) }?)
    })
}

/// Removes a file's name.
#[must_use]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn prefixfs_fs_delete(
    fs: Option<&prefixfs_fs>,
    path: *const c_char,
) -> Option<Box<prefixfs_error>> {
    fallible("delete", || required("fs", fs)?.inner.delete(&unsafe { parse_path("path", path) }?))
}

/// Moves a file or a directory, making missing parents. A file replaces a file, and a directory an
/// empty directory. An open writer follows its file.
#[must_use]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn prefixfs_fs_rename(
    fs: Option<&prefixfs_fs>,
    from: *const c_char,
    to: *const c_char,
) -> Option<Box<prefixfs_error>> {
    fallible("rename", || {
        let (from, to) = unsafe { (parse_path("from", from)?, parse_path("to", to)?) };
        required("fs", fs)?.inner.rename(&from, &to)
    })
}

/// Gives a second name, which must be free, to a file's bytes as they are now. Writing through one
/// name never changes the other.
#[must_use]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn prefixfs_fs_link(
    fs: Option<&prefixfs_fs>,
    from: *const c_char,
    to: *const c_char,
) -> Option<Box<prefixfs_error>> {
    fallible("link", || {
        let (from, to) = unsafe { (parse_path("from", from)?, parse_path("to", to)?) };
        required("fs", fs)?.inner.link(&from, &to)
    })
}

/// Returns once the changes made so far to the names in a directory are durable.
#[must_use]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn prefixfs_fs_sync_dir(
    fs: Option<&prefixfs_fs>,
    path: *const c_char,
) -> Option<Box<prefixfs_error>> {
    fallible("sync_dir", || {
        required("fs", fs)?.inner.sync_dir(&unsafe { parse_path("path", path) }?)
    })
}
