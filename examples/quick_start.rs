//! Writes a database's files, snapshots them, and rolls a mistake back.
//!
//! `cargo run --example quick_start`

use prefixfs::{FileSystem, FileSystemExt, Path, Result};

/// The same code runs on `s3://bucket/prefix?layout=volume`.
const URL: &str = "memory://?layout=volume";

#[tokio::main]
async fn main() -> Result<()> {
    for line in tour().await? {
        println!("{line}");
    }
    Ok(())
}

/// Returns the listing of the restored directory.
async fn tour() -> Result<Vec<String>> {
    let fs = prefixfs::open(URL).await?;
    let volume = fs.volume()?;
    let (staging, db) = (Path::parse("db.tmp")?, Path::parse("db")?);

    // A sync makes what was appended durable.
    let log = fs.create(&staging.join("000001.log")?).await?;
    log.append("first record\n".into()).await?;
    log.sync().await?;
    log.append("second record\n".into()).await?;
    log.close().await?;

    // A link copies nothing, and a directory is renamed in one atomic step.
    fs.link(&staging.join("000001.log")?, &staging.join("archive.log")?).await?;
    fs.rename(&staging, &db).await?;

    volume.create_snapshot("before").await?;
    fs.remove_dir_all(&db).await?;
    volume.rollback("before").await?;
    let entries = fs.list(&db).await?;

    fs.close().await?;
    Ok(entries.iter().map(|it| format!("{}: {} bytes", it.name, it.metadata.size)).collect())
}

#[tokio::test]
async fn the_files_come_back() {
    assert_eq!(tour().await.unwrap(), ["000001.log: 27 bytes", "archive.log: 27 bytes"]);
}
