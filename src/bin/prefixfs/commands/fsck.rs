//! `fsck`.

use std::io;

use futures::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use prefixfs::{ErrorKind, FileSystem, FileSystemExt, Layout, Metadata, Stack};
use serde::Serialize;

use crate::{
    failure::{Failure, Outcome},
    output::{self, Output, Report, Text},
    remote::{self, CONCURRENT_FILES, Entry, Totals},
    session::existing_volume,
};

#[derive(Serialize)]
struct Check {
    deep: bool,
    files: u64,
    bytes: u64,
    snapshots: u64,
    damaged: Vec<Damaged>,
}

#[derive(Serialize)]
struct Damaged {
    path: String,
    snapshot: Option<String>,
    problem: String,
}

pub async fn run(fs: &Stack, deep: bool, out: Output) -> Outcome {
    let check = match fs.layout() {
        Layout::Plain => check_plain(fs, deep, out).await?,
        _ => check_volume(fs, deep, out).await?,
    };
    let printed = out.report(&check);
    // The verdict stands even if nobody reads the list.
    match check.damaged.len() as u64 {
        0 => printed,
        count => Err(Failure::new(
            ErrorKind::Corrupt,
            output::count(count, "file is damaged", "files are damaged"),
        )),
    }
}

async fn check_volume(fs: &Stack, deep: bool, out: Output) -> Outcome<Check> {
    let volume = existing_volume(fs)?;
    let _spinner = out.spinner("Checking");
    let damaged = volume.check(deep).await?.into_iter().map(|damage| Damaged {
        path: damage.path.to_string(),
        snapshot: damage.snapshot,
        problem: damage.problem,
    });
    let (info, snapshots) = (volume.info(), volume.snapshots().len() as u64);
    Ok(Check { deep, files: info.files, bytes: info.bytes, snapshots, damaged: damaged.collect() })
}

/// The plain layout records nothing to compare with, so this can only find what does not list or read.
async fn check_plain(fs: &Stack, deep: bool, out: Output) -> Outcome<Check> {
    let entries = remote::walk_all(fs).await?;
    let Totals { files, bytes, .. } = Totals::of(&entries);
    if files == 0 {
        out.warn("there are no files and no volume at this URL");
    }
    let progress = out.bar("Reading", Some(bytes));
    let to_read = entries.iter().filter(|entry| deep && !entry.metadata.is_dir);
    let checks = stream::iter(to_read).map(|entry| check_file(fs, entry, &progress));
    let damaged = checks.buffered(CONCURRENT_FILES).try_concat().await?;
    Ok(Check { deep, files, bytes, snapshots: 0, damaged })
}

async fn check_file(fs: &Stack, entry: &Entry, progress: &ProgressBar) -> Outcome<Vec<Damaged>> {
    let path = &entry.path;
    let read = async {
        let reader = fs.open(path).await?;
        let mut pieces = remote::pieces(&*reader);
        while let Some(piece) = pieces.try_next().await? {
            progress.inc(piece.len() as u64);
        }
        Ok::<_, prefixfs::Error>(())
    };
    let Err(error) = read.await else { return Ok(Vec::new()) };
    match error.kind() {
        // A live writer has removed or replaced it since the listing.
        ErrorKind::NotFound | ErrorKind::Stale if has_changed(fs, entry).await? => Ok(Vec::new()),
        // A failure to find out is no verdict on the file.
        ErrorKind::Unavailable => Err(error.into()),
        _ => {
            let (path, problem) = (path.to_string(), error.message().to_owned());
            Ok(vec![Damaged { path, snapshot: None, problem }])
        }
    }
}

async fn has_changed(fs: &Stack, entry: &Entry) -> Outcome<bool> {
    // A listing and a stat may round the time differently.
    let version = |found: Metadata| (found.size, found.modified.map(output::time));
    Ok(fs.try_stat(&entry.path).await?.map(version) != Some(version(entry.metadata)))
}

impl Report for Check {
    fn write(&self, text: &mut Text) -> io::Result<()> {
        for Damaged { path, snapshot, problem } in &self.damaged {
            let place = snapshot.as_ref().map(|name| format!(" in snapshot {name}"));
            text.line(format_args!("{path}{}: {problem}", place.unwrap_or_default()))?;
        }
        if !self.damaged.is_empty() {
            return Ok(());
        }
        let mut checked = output::files(self.files, self.bytes);
        if self.snapshots > 0 {
            checked += &format!(" and {}", output::count(self.snapshots, "snapshot", "snapshots"));
        }
        let depth =
            if self.deep { "Every byte was read" } else { "Use --deep to read the data too" };
        text.line(format_args!("No damage in {checked}. {depth}"))
    }
}
