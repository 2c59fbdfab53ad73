//! The remembered directories.

use std::collections::BTreeSet;

use dashmap::DashMap;

use crate::Path;

/// Maps each directory to the names of those in it, so that a subtree is found without a scan.
///
/// A directory's ancestors are always here too. Callers hold the path locks that keep a subtree still.
#[derive(Debug, Default)]
pub(super) struct Tree(DashMap<String, BTreeSet<String>>);

impl Tree {
    pub(super) fn contains(&self, path: &Path) -> bool {
        path.is_root() || self.0.contains_key(path.as_str())
    }

    pub(super) fn children(&self, path: &Path) -> BTreeSet<String> {
        self.0.get(path.as_str()).map(|names| names.clone()).unwrap_or_default()
    }

    pub(super) fn has_children(&self, path: &Path) -> bool {
        self.0.get(path.as_str()).is_some_and(|names| !names.is_empty())
    }

    pub(super) fn insert(&self, path: &Path) {
        if self.contains(path) {
            return;
        }
        let mut directory = String::new();
        for name in path.names() {
            let child = join(&directory, name);
            self.0.entry(directory).or_default().insert(name.to_owned());
            directory = child;
        }
        self.0.entry(directory).or_default();
    }

    pub(super) fn insert_parents(&self, path: &Path) {
        if let Some(parent) = path.parent() {
            self.insert(&parent);
        }
    }

    pub(super) fn remove(&self, path: &Path) {
        self.take(path);
    }

    /// Neither path is the root, and nothing is remembered under `to`.
    pub(super) fn rename(&self, from: &Path, to: &Path) {
        let subtree = self.take(from);
        self.insert(to);
        for (directory, names) in subtree {
            self.0.insert(format!("{}{}", to.as_str(), &directory[from.as_str().len()..]), names);
        }
    }

    /// Refuses a rename that would carry a directory past the limits of a path.
    pub(super) fn check_rename(&self, from: &Path, to: &Path) -> crate::Result<()> {
        let mut pending = vec![from.as_str().to_owned()];
        while let Some(directory) = pending.pop() {
            let rest = &directory[from.as_str().len()..];
            let depth = to.names().count() + rest.matches('/').count();
            Path::check_limits(to.as_str().len() + rest.len(), depth)?;
            if let Some(names) = self.0.get(&directory) {
                pending.extend(names.iter().map(|name| join(&directory, name)));
            }
        }
        Ok(())
    }

    fn take(&self, path: &Path) -> Vec<(String, BTreeSet<String>)> {
        if let (Some(parent), Some(name)) = (path.parent(), path.name())
            && let Some(mut siblings) = self.0.get_mut(parent.as_str())
        {
            siblings.remove(name);
        }
        let (mut taken, mut pending) = (Vec::new(), vec![path.as_str().to_owned()]);
        while let Some(directory) = pending.pop() {
            if let Some((directory, names)) = self.0.remove(&directory) {
                pending.extend(names.iter().map(|name| join(&directory, name)));
                taken.push((directory, names));
            }
        }
        taken
    }
}

fn join(directory: &str, name: &str) -> String {
    if directory.is_empty() { name.to_owned() } else { format!("{directory}/{name}") }
}
