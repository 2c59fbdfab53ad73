//! A tree's stored form: a flat list, so that decoding never recurses on its input.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    dir::{Dir, Node},
    file::File,
    malformed,
    tree::Tree,
};
use crate::{Error, Path, Result, backend::volume::ids::FileId};

/// Every entry of a tree, each directory followed by what it holds.
#[derive(Serialize, Deserialize)]
pub struct Listing(pub Vec<Entry>);

#[derive(Serialize, Deserialize)]
pub struct Entry {
    /// 1 for an entry of the root.
    pub depth: u16,
    pub name: Arc<str>,
    /// `None` for a directory.
    pub file: Option<(FileId, Arc<File>)>,
}

impl From<Tree> for Listing {
    fn from(tree: Tree) -> Self {
        let mut entries = Vec::with_capacity(tree.entries() as usize);
        tree.root().walk(0, &mut |depth, name, node| {
            let file = match node {
                Node::File(id) => tree.file(*id).map(|file| (*id, Arc::clone(file))),
                Node::Dir(_) => None,
            };
            entries.push(Entry { depth: depth as u16, name: Arc::clone(name), file });
        });
        Self(entries)
    }
}

impl TryFrom<Listing> for Tree {
    type Error = Error;

    fn try_from(Listing(entries): Listing) -> Result<Self> {
        let count = entries.len() as u64;
        let mut builder = Builder::default();
        let mut files = Vec::new();
        for Entry { depth, name, file } in entries {
            if matches!(&*name, "" | "." | "..") || name.contains(['/', '\0']) {
                return Err(malformed("an entry has an impossible name"));
            }
            let depth = usize::from(depth);
            if depth == 0 || depth > Path::MAX_DEPTH.min(builder.open.len() + 1) {
                return Err(malformed("an entry has no parent"));
            }
            builder.close_to(depth - 1)?;
            match file {
                Some((id, file)) => {
                    file.validate()?;
                    builder.add(name, Node::File(id))?;
                    files.push((id, file));
                }
                None => builder.open.push((name, Dir::default())),
            }
        }
        builder.close_to(0)?;
        Self::assemble(builder.root, count, files)
    }
}

#[derive(Default)]
struct Builder {
    root: Dir,
    /// The directories from the root down to the entry being read.
    open: Vec<(Arc<str>, Dir)>,
}

impl Builder {
    fn add(&mut self, name: Arc<str>, node: Node) -> Result<()> {
        let parent = self.open.last_mut().map_or(&mut self.root, |(_, dir)| dir);
        match parent.adopt(name, node) {
            Some(_) => Err(malformed("a directory holds a name twice")),
            None => Ok(()),
        }
    }

    fn close_to(&mut self, depth: usize) -> Result<()> {
        while self.open.len() > depth
            && let Some((name, dir)) = self.open.pop()
        {
            self.add(name, Node::Dir(Arc::new(dir)))?;
        }
        Ok(())
    }
}
