//! One large file, through prefixfs and through bare `object_store`.

use futures::{StreamExt, TryStreamExt, stream};
use prefixfs::{
    Bytes, FileSystem, FileSystemExt, Path,
    object_store::{
        ObjectStoreExt, WriteMultipart,
        aws::{AmazonS3, AmazonS3Builder},
    },
};
use prefixfs_testkit::Bucket;

use super::noise;
use crate::Result;

const FILE_BYTES: u64 = 2 << 30;
/// What the application hands over, or asks for, at a time.
const PIECE_BYTES: usize = 1 << 20;
const PIECES: u64 = FILE_BYTES / PIECE_BYTES as u64;
/// The bare client's parts and ranges.
const REQUEST_BYTES: u64 = 8 << 20;
/// As many requests as prefixfs keeps in flight with its default `memory`.
const CONCURRENT_PUTS: usize = 8;
const CONCURRENT_GETS: usize = 11;

pub async fn write(url: &str) -> Result<()> {
    let (fs, piece) = (prefixfs::open(url).await?, noise(PIECE_BYTES));
    let writer = fs.create(&Path::parse("large")?).await?;
    for _ in 0..PIECES {
        // A copy, as the bare client makes too: shared bytes would hide the memory that is buffered.
        writer.append(Bytes::copy_from_slice(&piece)).await?;
    }
    writer.close().await?;
    Ok(fs.close().await?)
}

pub async fn read(url: &str) -> Result<()> {
    let (fs, piece) = (prefixfs::open(url).await?, noise(PIECE_BYTES));
    let reader = fs.open(&Path::parse("large")?).await?;
    for index in 0..PIECES {
        check(&reader.read_at(index * PIECE_BYTES as u64, PIECE_BYTES).await?, &piece)?;
    }
    Ok(())
}

pub async fn bare_write(key: &str) -> Result<()> {
    let (upload, piece) = (bare_store()?.put_multipart(&key.into()).await?, noise(PIECE_BYTES));
    let mut writer = WriteMultipart::new_with_chunk_size(upload, REQUEST_BYTES as usize);
    for _ in 0..PIECES {
        writer.wait_for_capacity(CONCURRENT_PUTS).await?;
        writer.put(Bytes::copy_from_slice(&piece));
    }
    writer.finish().await?;
    Ok(())
}

pub async fn bare_read(key: &str) -> Result<()> {
    let (store, piece) = (bare_store()?, noise(PIECE_BYTES));
    let gets = stream::iter((0..FILE_BYTES).step_by(REQUEST_BYTES as usize)).map(|start| {
        let (store, key) = (store.clone(), key.into());
        tokio::spawn(async move { store.get_range(&key, start..start + REQUEST_BYTES).await })
    });
    let mut ranges = gets.buffered(CONCURRENT_GETS);
    while let Some(range) = ranges.try_next().await? {
        range?.chunks(PIECE_BYTES).try_for_each(|read| check(read, &piece))?;
    }
    Ok(())
}

fn check(read: &[u8], piece: &[u8]) -> Result<()> {
    if read == piece { Ok(()) } else { Err("the file came back with other bytes".into()) }
}

fn bare_store() -> Result<AmazonS3> {
    let builder = AmazonS3Builder::from_env().with_bucket_name(Bucket::NAME);
    let builder = builder.with_endpoint(std::env::var("AWS_ENDPOINT_URL")?);
    let builder = builder.with_access_key_id(Bucket::KEY_ID).with_secret_access_key(Bucket::SECRET);
    Ok(builder.build()?)
}
