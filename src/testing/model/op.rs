//! The calls that the model knows, and how bytes become them.

use std::iter;

use bytes::Bytes;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{FileSystem, FileSystemExt, Metadata, Path, Result, WriteMode};

/// Few, so that calls collide. `a.` starts like `a`, and its keys sort before those under `a/`.
const NAMES: [&str; 4] = ["a", "b", "a.", "a"];

/// One call, or for a write the few that open, fill and close a file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Op {
    /// [`FileSystem::stat`].
    Stat(Path),
    /// [`FileSystem::list`].
    List(Path),
    /// [`FileSystemExt::read`].
    Read(Path),
    /// [`FileSystem::sync_dir`].
    SyncDir(Path),
    /// [`FileSystem::mkdirs`].
    Mkdirs(Path),
    /// [`FileSystem::remove_dir`].
    RemoveDir(Path),
    /// [`FileSystem::remove_dir_all`].
    RemoveDirAll(Path),
    /// [`FileSystem::delete`].
    Delete(Path),
    /// [`FileSystem::rename`], from and to.
    Rename(Path, Path),
    /// [`FileSystem::link`], from and to.
    Link(Path, Path),
    /// Opens a writer, appends the bytes, and closes it.
    Write(Path, WriteMode, Bytes),
    /// [`FileSystemExt::truncate`].
    Truncate(Path, u64),
}

/// What a successful [`Op`] tells.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// Nothing more.
    Done,
    /// The path is a directory.
    Directory,
    /// The path is a file of this size.
    File(u64),
    /// A listing, in order: each name, and what a stat of it tells.
    Entries(Vec<(String, Outcome)>),
    /// A file's bytes.
    Bytes(Vec<u8>),
}

impl From<Metadata> for Outcome {
    fn from(metadata: Metadata) -> Self {
        if metadata.is_dir { Self::Directory } else { Self::File(metadata.size) }
    }
}

impl Op {
    /// An endless sequence that depends on the seed alone.
    pub fn from_seed(seed: u64) -> impl Iterator<Item = Self> {
        let words = (0u64..).map(move |index| xxh3_64_with_seed(&index.to_le_bytes(), seed));
        let mut bytes = words.flat_map(u64::to_le_bytes);
        iter::from_fn(move || Self::decode(&mut bytes))
    }

    /// Makes an op of the next few bytes, whatever they are. `None` once they run out.
    pub fn decode(bytes: &mut impl Iterator<Item = u8>) -> Option<Self> {
        let (kind, path) = (bytes.next()?, decode_path(bytes.next()?));
        Some(match kind % 20 {
            0 | 1 => Self::Stat(path),
            2 => Self::List(path),
            3 => Self::Read(path),
            4 => Self::SyncDir(path),
            5..=7 => Self::Mkdirs(path),
            8 => Self::RemoveDir(path),
            9 => Self::RemoveDirAll(path),
            10 => Self::Delete(path),
            11..=14 => Self::Rename(path, decode_path(bytes.next()?)),
            15 => Self::Link(path, decode_path(bytes.next()?)),
            16 => Self::Truncate(path, (bytes.next()? % 8).into()),
            _ => Self::Write(path, decode_mode(bytes.next()?), decode_data(bytes.next()?)),
        })
    }

    /// Makes the call.
    pub async fn run(&self, fs: &dyn FileSystem) -> Result<Outcome> {
        match self {
            Self::Stat(path) => return Ok(fs.stat(path).await?.into()),
            Self::Read(path) => return Ok(Outcome::Bytes(fs.read(path).await?.into())),
            Self::List(path) => {
                let entries = fs.list(path).await?.into_iter();
                return Ok(Outcome::Entries(
                    entries.map(|it| (it.name, it.metadata.into())).collect(),
                ));
            }
            Self::SyncDir(path) => fs.sync_dir(path).await?,
            Self::Mkdirs(path) => fs.mkdirs(path).await?,
            Self::RemoveDir(path) => fs.remove_dir(path).await?,
            Self::RemoveDirAll(path) => fs.remove_dir_all(path).await?,
            Self::Delete(path) => fs.delete(path).await?,
            Self::Rename(from, to) => fs.rename(from, to).await?,
            Self::Link(from, to) => fs.link(from, to).await?,
            Self::Truncate(path, size) => fs.truncate(path, *size).await?,
            Self::Write(path, mode, data) => {
                let writer = fs.open_writer(path, *mode).await?;
                writer.append(data.clone()).await?;
                writer.close().await?;
            }
        }
        Ok(Outcome::Done)
    }
}

/// Mostly one or two names, sometimes three, and seldom the root.
pub(super) fn decode_path(byte: u8) -> Path {
    let depth = if byte == u8::MAX { 0 } else { [1, 2, 2, 3][usize::from(byte >> 6)] };
    let names: Vec<_> =
        (0..depth).map(|level| NAMES[usize::from(byte >> (2 * level)) % 4]).collect();
    Path::parse(&names.join("/")).unwrap_or_default()
}

pub(super) fn decode_mode(byte: u8) -> WriteMode {
    [WriteMode::Create, WriteMode::Append, WriteMode::CreateNew][usize::from(byte % 8 / 3)]
}

pub(super) fn decode_data(byte: u8) -> Bytes {
    (0..byte % 7).map(|index| byte.wrapping_add(index)).collect()
}
