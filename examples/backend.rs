//! A whole backend on the trait: a map in memory.
//!
//! `cargo run --example backend`, and `cargo test --features testing --example backend` for the conformance suite.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
    time::SystemTime,
};

use parking_lot::Mutex;
use prefixfs::{
    Bytes, Capabilities, ContentId, DirEntry, Error, ErrorKind, FileLock, FileReader, FileSystem,
    FileSystemExt, FileWriter, Metadata, Path, Result, WriteMode, async_trait,
};

type Verdict<T = ()> = Result<T, ErrorKind>;

/// Bytes that only grow. Readers hold on to one of these, so they never see a mix of two versions.
type Content = Arc<Mutex<Vec<u8>>>;

/// A writer holds this rather than a name, and so follows its file through renames.
#[derive(Debug)]
struct File {
    content: Content,
    modified: SystemTime,
    has_writer: bool,
}

#[derive(Clone, Debug)]
enum Node {
    Directory,
    File(Arc<Mutex<File>>),
}

impl Node {
    fn file(bytes: Vec<u8>) -> Self {
        let (content, modified) = (Arc::new(Mutex::new(bytes)), SystemTime::now());
        Self::File(Arc::new(Mutex::new(File { content, modified, has_writer: false })))
    }

    fn metadata(&self) -> Metadata {
        let Self::File(file) = self else { return Metadata::directory() };
        let file = file.lock();
        Metadata::file(file.content.lock().len() as u64, file.modified)
    }
}

#[derive(Debug, Default)]
struct Tree {
    /// Everything but the root.
    nodes: BTreeMap<Path, Node>,
    locks: BTreeSet<Path>,
}

impl Tree {
    fn get(&self, path: &Path) -> Verdict<Node> {
        let root = path.is_root().then_some(Node::Directory);
        root.or_else(|| self.nodes.get(path).cloned()).ok_or(ErrorKind::NotFound)
    }

    fn file(&self, path: &Path) -> Verdict<Arc<Mutex<File>>> {
        let Node::File(file) = self.get(path)? else { return Err(ErrorKind::IsADirectory) };
        Ok(file)
    }

    fn list(&self, path: &Path) -> Verdict<Vec<DirEntry>> {
        let Node::Directory = self.get(path)? else { return Err(ErrorKind::NotADirectory) };
        let children = self.nodes.iter().filter(|(other, _)| other.parent().as_ref() == Some(path));
        let entry =
            |(child, node): (&Path, &Node)| Some(DirEntry::new(child.name()?, node.metadata()));
        Ok(children.filter_map(entry).collect())
    }

    /// Sets a name, and makes its parents.
    fn place(&mut self, path: &Path, node: Node) -> Verdict {
        if path.ancestors().any(|ancestor| self.file(&ancestor).is_ok()) {
            return Err(ErrorKind::NotADirectory);
        }
        self.nodes.extend(path.ancestors().map(|ancestor| (ancestor, Node::Directory)));
        self.nodes.insert(path.clone(), node);
        Ok(())
    }

    fn take(&mut self, path: &Path) -> Vec<(Path, Node)> {
        self.nodes.extract_if(.., |other, _| other.starts_with(path)).collect()
    }

    fn rename(&mut self, from: &Path, to: &Path) -> Verdict {
        let node = self.get(from)?;
        match (&node, self.get(to)) {
            _ if from == to => return Ok(()),
            (Node::Directory, _) if to.starts_with(from) => return Err(ErrorKind::InvalidInput),
            (Node::File(_), Ok(Node::Directory)) => return Err(ErrorKind::IsADirectory),
            (Node::Directory, Ok(_)) if !self.list(to)?.is_empty() => {
                return Err(ErrorKind::DirectoryNotEmpty);
            }
            _ => {}
        }
        // A new path may be too long, so work all of them out before anything changes.
        let moved = self.nodes.iter().filter_map(|(path, node)| {
            Some(to.join(path.strip_prefix(from)?).map(|path| (path, node.clone())))
        });
        let moved: Vec<_> = moved.collect::<Result<_>>().map_err(|error| error.kind())?;
        self.place(to, node)?;
        self.take(from);
        self.nodes.extend(moved);
        Ok(())
    }

    fn prepare_file(&mut self, path: &Path, mode: WriteMode) -> Verdict<Arc<Mutex<File>>> {
        match (self.file(path), mode) {
            (Ok(file), WriteMode::Append) => return Ok(file),
            (Ok(_), WriteMode::CreateNew) => return Err(ErrorKind::AlreadyExists),
            (Err(ErrorKind::IsADirectory), _) => return Err(ErrorKind::IsADirectory),
            _ => self.place(path, Node::file(Vec::new()))?,
        }
        self.file(path)
    }
}

#[derive(Clone, Debug, Default)]
struct InMemory(Arc<Mutex<Tree>>);

impl InMemory {
    /// Makes each call atomic, and names it in its errors.
    fn call<T>(
        &self,
        operation: &'static str,
        path: &Path,
        call: impl FnOnce(&mut Tree) -> Verdict<T>,
    ) -> Result<T> {
        call(&mut self.0.lock()).map_err(|kind| Error::from(kind).with_context(operation, path))
    }
}

impl fmt::Display for InMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("InMemory")
    }
}

#[async_trait]
impl FileSystem for InMemory {
    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.empty_directories = true;
        capabilities.stable_readers = true;
        capabilities
    }

    async fn stat(&self, path: &Path) -> Result<Metadata> {
        self.call("stat", path, |tree| Ok(tree.get(path)?.metadata()))
    }

    async fn list(&self, path: &Path) -> Result<Vec<DirEntry>> {
        self.call("list", path, |tree| tree.list(path))
    }

    async fn mkdirs(&self, path: &Path) -> Result<()> {
        self.call("mkdirs", path, |tree| match tree.get(path) {
            Ok(Node::Directory) => Ok(()),
            Ok(Node::File(_)) => Err(ErrorKind::NotADirectory),
            Err(_) => tree.place(path, Node::Directory),
        })
    }

    async fn remove_dir(&self, path: &Path) -> Result<()> {
        self.call("remove_dir", path, |tree| match tree.list(path)?.len() {
            _ if path.is_root() => Err(ErrorKind::InvalidInput),
            0 => tree.nodes.remove(path).map(drop).ok_or(ErrorKind::NotFound),
            _ => Err(ErrorKind::DirectoryNotEmpty),
        })
    }

    async fn remove_dir_all(&self, path: &Path) -> Result<()> {
        self.call("remove_dir_all", path, |tree| tree.list(path).map(|_| drop(tree.take(path))))
    }

    async fn delete(&self, path: &Path) -> Result<()> {
        self.call("delete", path, |tree| tree.file(path).map(|_| drop(tree.take(path))))
    }

    async fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.call("rename", from, |tree| tree.rename(from, to))
    }

    async fn link(&self, from: &Path, to: &Path) -> Result<()> {
        self.call("link", from, |tree| {
            let bytes = tree.file(from)?.lock().content.lock().clone();
            match tree.get(to) {
                Ok(_) => Err(ErrorKind::AlreadyExists),
                Err(_) => tree.place(to, Node::file(bytes)),
            }
        })
    }

    async fn open(&self, path: &Path) -> Result<Arc<dyn FileReader>> {
        let file = self.call("open", path, |tree| tree.file(path))?;
        Ok(Arc::new(Reader(Arc::clone(&file.lock().content))))
    }

    async fn open_writer(&self, path: &Path, mode: WriteMode) -> Result<Box<dyn FileWriter>> {
        self.call("open_writer", path, |tree| {
            let file = tree.prepare_file(path, mode)?;
            if std::mem::replace(&mut file.lock().has_writer, true) {
                return Err(ErrorKind::Busy);
            }
            Ok(Box::new(Writer { file, final_size: Mutex::new(None) }) as _)
        })
    }

    async fn sync_dir(&self, path: &Path) -> Result<()> {
        self.call("sync_dir", path, |tree| tree.list(path).map(drop))
    }

    async fn lock(&self, path: &Path) -> Result<Box<dyn FileLock>> {
        self.call("lock", path, |tree| {
            tree.prepare_file(path, WriteMode::Append)?;
            tree.locks.insert(path.clone()).then_some(()).ok_or(ErrorKind::Busy)
        })?;
        Ok(Box::new(Lock { fs: self.clone(), path: path.clone() }))
    }

    /// No other process can change this map.
    async fn refresh(&self) -> Result<()> {
        Ok(())
    }

    async fn close(&self) -> Result<()> {
        Ok(())
    }
}

#[derive(Debug)]
struct Reader(Content);

#[async_trait]
impl FileReader for Reader {
    fn size(&self) -> u64 {
        self.0.lock().len() as u64
    }

    /// Memory is not worth caching.
    fn content_id(&self) -> Option<ContentId> {
        None
    }

    async fn read_at(&self, offset: u64, len: usize) -> Result<Bytes> {
        let bytes = self.0.lock();
        let rest = bytes.get(usize::try_from(offset).unwrap_or(usize::MAX)..).unwrap_or_default();
        Ok(Bytes::copy_from_slice(&rest[..len.min(rest.len())]))
    }
}

#[derive(Debug)]
struct Writer {
    file: Arc<Mutex<File>>,
    /// Set by `close`.
    final_size: Mutex<Option<u64>>,
}

impl Writer {
    fn edit(&self, edit: impl FnOnce(&mut Content) -> Verdict) -> Result<()> {
        let final_size = self.final_size.lock();
        if final_size.is_some() {
            return Err(Error::new(ErrorKind::InvalidInput, "the writer is closed"));
        }
        let mut file = self.file.lock();
        edit(&mut file.content)?;
        file.modified = SystemTime::now();
        Ok(())
    }

    fn release(&self) {
        self.final_size.lock().get_or_insert_with(|| {
            let mut file = self.file.lock();
            file.has_writer = false;
            file.content.lock().len() as u64
        });
    }
}

#[async_trait]
impl FileWriter for Writer {
    fn size(&self) -> u64 {
        self.final_size.lock().unwrap_or_else(|| self.file.lock().content.lock().len() as u64)
    }

    fn content_id(&self) -> Option<ContentId> {
        None
    }

    async fn append(&self, data: Bytes) -> Result<()> {
        self.edit(|content| {
            content.lock().extend_from_slice(&data);
            Ok(())
        })
    }

    async fn truncate(&self, size: u64) -> Result<()> {
        self.edit(|content| {
            let size = usize::try_from(size).unwrap_or(usize::MAX);
            let kept = content.lock().get(..size).ok_or(ErrorKind::InvalidInput)?.to_vec();
            *content = Arc::new(Mutex::new(kept));
            Ok(())
        })
    }

    async fn sync(&self) -> Result<()> {
        Ok(())
    }

    async fn close(&self) -> Result<()> {
        self.release();
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.release();
    }
}

#[derive(Debug)]
struct Lock {
    fs: InMemory,
    path: Path,
}

#[async_trait]
impl FileLock for Lock {
    async fn unlock(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.fs.0.lock().locks.remove(&self.path);
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let fs = InMemory::default();
    fs.write(&"export.tmp/CURRENT".parse()?, "MANIFEST-000001".into()).await?;
    fs.rename(&"export.tmp".parse()?, &"export".parse()?).await?;
    println!("{:?}", fs.read(&"export/CURRENT".parse()?).await?);
    Ok(())
}

#[cfg(feature = "testing")]
#[tokio::test]
async fn it_conforms() {
    prefixfs::testing::conformance::run(&InMemory::default()).await;
}
