//! The changes that a commit can hold. The order of variants and fields is part of the stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Edit, Tree, Writer};
use crate::{
    Path,
    backend::volume::ids::{FileId, Id, ObjectId},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Op {
    /// Starts an epoch. Alone in its commit.
    Claim(Writer),
    SetClosed(bool),
    /// Changes nothing. That it can be committed proves that no successor has claimed.
    Probe,
    Mkdirs(StoredPath),
    Create {
        path: StoredPath,
        content: Id,
        time_ms: u64,
    },
    Link {
        from: StoredPath,
        to: StoredPath,
    },
    Rename {
        from: StoredPath,
        to: StoredPath,
    },
    Remove(StoredPath),
    Edit {
        file: FileId,
        edit: Edit,
        time_ms: u64,
    },
    CreateSnapshot {
        name: String,
        id: Id,
        time_ms: u64,
    },
    DeleteSnapshot(String),
    Rollback(String),
    /// Comes before any pin there, so that the collector knows where to look for pins to withdraw.
    AddLender {
        volume: Id,
        prefix: StoredPath,
    },
    RemoveLender(Id),
    Graft {
        path: StoredPath,
        tree: Box<Tree>,
    },
    Relocate(BTreeMap<ObjectId, ObjectId>),
    /// Removes every name and snapshot.
    Clear,
    /// Ends this volume. The next claim starts another, with a new id.
    Destroy,
}

impl Op {
    /// Roughly the memory that this holds while it is queued.
    pub fn weight_bytes(&self) -> u64 {
        let held = match self {
            Self::Edit { edit: Edit::Append(bytes), .. } => bytes.len(),
            Self::Mkdirs(path) | Self::Create { path, .. } | Self::Remove(path) => {
                path.0.as_str().len()
            }
            Self::Link { from, to } | Self::Rename { from, to } => {
                from.0.as_str().len() + to.0.as_str().len()
            }
            _ => 0,
        };
        (size_of::<Self>() + held) as u64
    }
}

/// A path that is checked again as it is decoded. It keeps serde out of the public `Path`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredPath(pub Path);

impl From<&Path> for StoredPath {
    fn from(path: &Path) -> Self {
        Self(path.clone())
    }
}

impl Serialize for StoredPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.0.as_str())
    }
}

impl<'de> Deserialize<'de> for StoredPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Path::parse(<&str>::deserialize(deserializer)?).map(Self).map_err(de::Error::custom)
    }
}
