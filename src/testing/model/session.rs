//! Runs a file system beside the model, with writers that stay open across other calls.

use bytes::Bytes;

use super::{
    Model, Op, Outcome, Verdict,
    op::{decode_data, decode_mode, decode_path},
};
use crate::{ErrorKind, FileSystem, FileWriter, Path, WriteMode};

const WRITERS: usize = 3;

/// Turns any bytes into calls on an empty file system, and checks each answer and the end state against a [`Model`].
///
/// Returns that state, with every writer closed.
///
/// # Panics
///
/// At the first difference, with the calls that led to it.
pub async fn check_against_model(fs: &dyn FileSystem, bytes: &[u8]) -> Model {
    let model = Model::new(fs.capabilities());
    let mut session = Session { fs, model, writers: Default::default(), history: Vec::new() };
    let mut bytes = bytes.iter().copied();
    while let Some(step) = Step::decode(&mut bytes) {
        session.take(step).await;
    }
    for slot in 0..WRITERS {
        session.take(Step::Close(slot)).await;
    }
    let found = Model::read(fs).await.map_err(|error| error.to_string());
    assert_eq!(found.as_ref(), Ok(&session.model), "{fs} differs after {:#?}", session.history);
    session.model
}

#[derive(Clone, Debug)]
enum Step {
    Call(Op),
    Open(usize, Path, WriteMode),
    Append(usize, Bytes),
    Cut(usize, u64),
    Sync(usize),
    Close(usize),
}

impl Step {
    fn decode(bytes: &mut impl Iterator<Item = u8>) -> Option<Self> {
        let choice = bytes.next()?;
        let slot = usize::from(choice / 20) % WRITERS;
        Some(match choice % 20 {
            0..=12 => Self::Call(Op::decode(bytes)?),
            13 | 14 => Self::Open(slot, decode_path(bytes.next()?), decode_mode(bytes.next()?)),
            15 | 16 => Self::Append(slot, decode_data(bytes.next()?)),
            17 => Self::Cut(slot, (bytes.next()? % 8).into()),
            18 => Self::Sync(slot),
            _ => Self::Close(slot),
        })
    }
}

struct Writer {
    handle: Box<dyn FileWriter>,
    /// `None` once the file is deleted or replaced.
    path: Option<Path>,
    size: u64,
}

struct Session<'a> {
    fs: &'a dyn FileSystem,
    model: Model,
    writers: [Option<Writer>; WRITERS],
    history: Vec<String>,
}

impl Session<'_> {
    async fn take(&mut self, step: Step) {
        self.history.push(format!("{step:?}"));
        match step {
            Step::Call(op) => {
                let expected = self.expect(&op);
                self.compare(op.run(self.fs).await, expected);
            }
            Step::Open(slot, path, mode) => self.open(slot, path, mode).await,
            Step::Append(slot, data) => self.append(slot, data).await,
            Step::Cut(slot, size) => self.cut(slot, size).await,
            Step::Sync(slot) => {
                let Some(writer) = &self.writers[slot] else { return };
                self.compare(writer.handle.sync().await, Ok(()));
            }
            Step::Close(slot) => self.close(slot).await,
        }
        for writer in self.writers.iter().flatten() {
            self.compare(Ok(writer.handle.size()), Ok(writer.size));
        }
    }

    async fn open(&mut self, slot: usize, path: Path, mode: WriteMode) {
        self.close(slot).await;
        let expected = self.expect(&Op::Write(path.clone(), mode, Bytes::new()));
        let opened = self.fs.open_writer(&path, mode).await;
        self.compare(opened.as_ref().map(drop).map_err(Clone::clone), expected.map(drop));
        if let (Ok(handle), Ok(Outcome::File(size))) =
            (opened, self.model.apply(&Op::Stat(path.clone())))
        {
            self.writers[slot] = Some(Writer { handle, path: Some(path), size });
        }
    }

    async fn append(&mut self, slot: usize, data: Bytes) {
        let Some(writer) = &mut self.writers[slot] else { return };
        writer.size += data.len() as u64;
        let op = writer.path.clone().map(|path| Op::Write(path, WriteMode::Append, data.clone()));
        let expected = op.map_or(Ok(()), |op| self.model.apply(&op).map(drop));
        let appended = writer.handle.append(data).await;
        self.compare(appended, expected);
    }

    async fn cut(&mut self, slot: usize, size: u64) {
        let Some(writer) = &mut self.writers[slot] else { return };
        let expected = match writer.path.clone() {
            Some(path) => self.model.apply(&Op::Truncate(path, size)).map(drop),
            None if size > writer.size => Err(ErrorKind::InvalidInput),
            None => Ok(()),
        };
        writer.size = writer.size.min(size);
        let cut = writer.handle.truncate(size).await;
        self.compare(cut, expected);
    }

    async fn close(&mut self, slot: usize) {
        if let Some(writer) = self.writers[slot].take() {
            self.compare(writer.handle.close().await, Ok(()));
        }
    }

    /// The model's answer, with what open writers add to it: they make a file busy, and follow it.
    fn expect(&mut self, op: &Op) -> Verdict {
        if let Op::Write(path, WriteMode::Append, _) | Op::Truncate(path, _) = op
            && self.writers.iter().flatten().any(|writer| writer.path.as_ref() == Some(path))
        {
            return Err(ErrorKind::Busy);
        }
        let outcome = self.model.apply(op)?;
        for writer in self.writers.iter_mut().flatten() {
            writer.path = writer.path.take().and_then(|path| path_after(op, path));
        }
        Ok(outcome)
    }

    fn compare<T: PartialEq + std::fmt::Debug>(
        &self,
        found: crate::Result<T>,
        expected: Verdict<T>,
    ) {
        let agrees =
            found.as_ref().map_err(|error| error.kind()) == expected.as_ref().map_err(|kind| *kind);
        let (fs, history) = (self.fs, &self.history);
        assert!(
            agrees,
            "{fs} gave {found:?} and the model {expected:?}, at the end of {history:#?}"
        );
    }
}

/// Where an open file is once `op` has succeeded.
fn path_after(op: &Op, path: Path) -> Option<Path> {
    match op {
        Op::Rename(from, to) if path.starts_with(from) => to.join(path.strip_prefix(from)?).ok(),
        Op::Rename(_, gone) | Op::Delete(gone) | Op::RemoveDirAll(gone) | Op::Write(gone, ..) => {
            (!path.starts_with(gone)).then_some(path)
        }
        _ => Some(path),
    }
}
