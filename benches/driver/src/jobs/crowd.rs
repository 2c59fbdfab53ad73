//! Many readers and writers at once, to see how much memory they take.

use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use prefixfs::{Bytes, FileSystem, FileSystemExt, Path};

use super::noise;
use crate::Result;

const READERS: usize = 2000;
const READ_FILE_BYTES: usize = 512 << 10;
const WRITERS: usize = 50;
const WRITTEN_FILE_BYTES: usize = 16 << 20;
const PIECE_BYTES: usize = 16 << 10;

fn path(directory: &str, index: usize) -> prefixfs::Result<Path> {
    Path::parse(&format!("{directory}/{index}"))
}

pub async fn fill(url: &str) -> Result<()> {
    let (fs, data) = (prefixfs::open(url).await?, noise(READ_FILE_BYTES));
    let write = async |index| fs.write(&path("read", index)?, data.clone()).await;
    stream::iter(0..READERS).map(write).buffer_unordered(32).try_collect::<()>().await?;
    Ok(fs.close().await?)
}

pub async fn run(url: &str) -> Result<()> {
    let (fs, data) = (prefixfs::open(url).await?, noise(READ_FILE_BYTES));
    let open = async |index| fs.open(&path("read", index)?).await;
    let readers: Vec<_> = stream::iter(0..READERS).map(open).buffered(64).try_collect().await?;

    let reads = readers.iter().map(async |reader| -> Result<()> {
        for (index, expected) in data.chunks(PIECE_BYTES).enumerate() {
            if reader.read_at((index * PIECE_BYTES) as u64, PIECE_BYTES).await? != expected {
                return Err("a file came back with other bytes".into());
            }
        }
        Ok(())
    });
    let writes = (0..WRITERS).map(async |index| -> Result<()> {
        let writer = fs.create(&path("written", index)?).await?;
        for _ in 0..WRITTEN_FILE_BYTES / PIECE_BYTES {
            writer.append(Bytes::copy_from_slice(&data[..PIECE_BYTES])).await?;
        }
        Ok(writer.close().await?)
    });
    futures::try_join!(try_join_all(reads), try_join_all(writes))?;
    Ok(fs.close().await?)
}
