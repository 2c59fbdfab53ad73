//! The bytes of each stored object. `docs/format.md` describes them.

pub mod blocks;
mod log;

use std::collections::BTreeSet;

use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub use self::log::{Head, Image, Record};
use super::{ids::ObjectId, namespace::StoredPath};
use crate::{Error, ErrorKind, Result};

pub const VERSION: u16 = 1;
const MAGIC: &[u8; 8] = b"prefixfs";
const HEADER_BYTES: usize = 12;
const CHECKSUM_BYTES: usize = 4;

/// An object that is read whole: a header, a postcard body, and a CRC-32 of both.
pub trait Stored: Serialize + DeserializeOwned {
    const KIND: [u8; 2];

    fn encode(&self) -> Result<Bytes> {
        let mut bytes = postcard::to_extend(self, header(Self::KIND).to_vec())
            .map_err(|cause| Error::new(ErrorKind::Other, format!("cannot encode: {cause}")))?;
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        Ok(bytes.into())
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        // Every version ends in this checksum, so a flipped bit is never taken for a newer format.
        let checked = bytes.split_last_chunk::<CHECKSUM_BYTES>();
        let (covered, _) = checked
            .filter(|(covered, checksum)| crc32fast::hash(covered).to_le_bytes() == **checksum)
            .ok_or_else(|| damaged("its checksum is wrong"))?;
        check_header(covered, Self::KIND)?;
        let body = &covered[HEADER_BYTES..];
        match postcard::take_from_bytes(body) {
            Ok((value, [])) => Ok(value),
            Ok(_) => Err(damaged("it has bytes past its end")),
            Err(cause) => Err(damaged(&format!("it cannot be decoded ({cause})"))),
        }
    }
}

/// Another volume's claim on data objects here. The key names that volume's id.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pin {
    pub borrower: StoredPath,
    pub time_ms: u64,
    pub objects: BTreeSet<ObjectId>,
}

impl Stored for Pin {
    const KIND: [u8; 2] = *b"PN";
}

/// A request that the writer pause. Only its presence counts.
#[derive(Serialize, Deserialize)]
pub struct Knock;

impl Stored for Knock {
    const KIND: [u8; 2] = *b"KN";
}

fn header(kind: [u8; 2]) -> [u8; HEADER_BYTES] {
    let mut header = [0; HEADER_BYTES];
    header[..8].copy_from_slice(MAGIC);
    header[8..10].copy_from_slice(&kind);
    header[10..].copy_from_slice(&VERSION.to_le_bytes());
    header
}

fn check_header(bytes: &[u8], kind: [u8; 2]) -> Result<()> {
    let version =
        bytes.strip_prefix(MAGIC).and_then(|rest| rest.strip_prefix(&kind)?.first_chunk());
    match version.map(|version| u16::from_le_bytes(*version)) {
        Some(VERSION) => Ok(()),
        Some(version) if version > VERSION => Err(Error::new(
            ErrorKind::NewerFormat,
            format!(
                "has format version {version}, and this release reads up to {VERSION}: upgrade prefixfs"
            ),
        )),
        _ => Err(damaged("its header is wrong")),
    }
}

/// The message follows an object's name.
pub fn damaged(why: &str) -> Error {
    Error::new(ErrorKind::Corrupt, format!("is damaged: {why}"))
}

#[cfg(feature = "testing")]
pub fn exercise_decoders(input: &[u8]) {
    fn decode<T: Stored>(body: &[u8]) -> Option<T> {
        let _ = T::decode(body);
        let mut framed = [&header(T::KIND), body].concat();
        framed.extend(crc32fast::hash(&framed).to_le_bytes());
        T::decode(&framed).ok()
    }

    decode::<Pin>(input);
    let (first, rest) =
        input.split_at(input.first().map_or(0, |len| input.len().min(1 + usize::from(*len))));
    let mut image = decode::<Image>(input).or_else(|| decode(first.get(1..)?)).unwrap_or_default();
    // Whatever the record holds meets a namespace that takes changes.
    let writer = super::namespace::Writer {
        instance: Default::default(),
        owner: "a".into(),
        generation: 0,
        closed: false,
    };
    image.namespace.writer.get_or_insert(writer);
    if image.namespace.validate().is_err() {
        return;
    }
    if let Some(record) = decode::<Record>(input).or_else(|| decode(rest)) {
        image.head =
            Head { seq: record.head.seq.wrapping_sub(1), commit: record.parent, ..record.head };
        let _ = image.advance(&record);
    }
    for (_, file) in image.namespace.tree.files() {
        for extent in file.extents_in(&(1..file.size())) {
            let _ = blocks::decode(&extent, Bytes::copy_from_slice(input));
        }
    }
    let _ = image.encode();
}
