//! The standard library's traits, on the blocking handles.

use std::io::{self, Read, Seek, SeekFrom, Write};

use super::seek_target;
use crate::blocking;

/// An append of this size is all or nothing, as `Write` demands of a failed call.
const MAX_WRITE_BYTES: usize = 4 << 20;

/// Reads a file in order. It has no buffer: for lines or many small reads, wrap it in a [`BufReader`](io::BufReader).
///
/// ```
/// use std::io::{Seek, SeekFrom, Write};
/// use prefixfs::{Path, WriteMode, blocking::FileSystem, io::Reader};
///
/// let fs = FileSystem::open("memory://")?;
/// let path = Path::parse("db/CURRENT")?;
/// let mut writer = fs.open_writer(&path, WriteMode::Create)?;
/// write!(writer, "MANIFEST-{:06}", 7)?;
/// writer.close()?;
///
/// let mut reader = Reader::new(fs.open_reader(&path)?);
/// reader.seek(SeekFrom::End(-6))?;
/// assert_eq!(std::io::read_to_string(reader)?, "000007");
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
pub struct Reader {
    file: blocking::Reader,
    position: u64,
}

impl Reader {
    /// Starts at the beginning of `file`.
    pub fn new(file: blocking::Reader) -> Self {
        Self { file, position: 0 }
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(self.position, buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Reader {
    fn seek(&mut self, seek: SeekFrom) -> io::Result<u64> {
        self.position = seek_target(seek, self.position, self.file.size()?)?;
        Ok(self.position)
    }
}

/// Every write is an append, so `flush` has nothing to do. Call `sync` or `close` for durability.
impl Write for &blocking::Writer {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        let count = data.len().min(MAX_WRITE_BYTES);
        self.append(&data[..count])?;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// As for `&Writer`.
impl Write for blocking::Writer {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        (&*self).write(data)
    }

    fn flush(&mut self) -> io::Result<()> {
        (&*self).flush()
    }
}
