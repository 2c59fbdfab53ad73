//! `ls`, `tree`, `stat`, `du` and `cat`.

use std::{collections::HashMap, io};

use futures::TryStreamExt;
use indicatif::HumanBytes;
use prefixfs::{FileSystem, Layout, Path, Stack};
use serde::Serialize;

use crate::{
    args::{Browse, Ls},
    failure::Outcome,
    output::{self, Output, Report, Text},
    remote::{self, Entry, Totals},
};

#[derive(Serialize)]
#[serde(transparent)]
pub struct Listing {
    entries: Vec<Entry>,
    #[serde(skip)]
    long: bool,
}

pub async fn ls(fs: &Stack, args: &Ls, out: Output) -> Outcome<Listing> {
    let top = Entry::at(fs, &args.path).await?;
    let entries = match top.metadata.is_dir {
        true => remote::children(fs, &top.path).await?,
        false => vec![top],
    };
    // A prefix exists whatever its spelling, so this is the only sign of a mistyped URL.
    if entries.is_empty() && args.path.is_root() && fs.layout() == Layout::Plain {
        out.warn("there are no files and no volume at this URL");
    }
    Ok(Listing { entries, long: args.long })
}

impl Report for Listing {
    fn write(&self, text: &mut Text) -> io::Result<()> {
        if !self.long {
            return self.entries.iter().try_for_each(|entry| text.line(label(entry)));
        }
        let largest = self.entries.iter().map(|entry| entry.metadata.size).max();
        let width = largest.unwrap_or(0).to_string().len();
        self.entries.iter().try_for_each(|entry| {
            let (size, time) = match entry.metadata.modified {
                Some(modified) => (entry.metadata.size.to_string(), output::time(modified)),
                None => ("-".to_owned(), "-".to_owned()),
            };
            text.line(format_args!("{size:>width$}  {time:<20}  {}", label(entry)))
        })
    }
}

fn label(entry: &Entry) -> String {
    let slash = if entry.metadata.is_dir { "/" } else { "" };
    format!("{}{slash}", entry.path.name().unwrap_or_default())
}

#[derive(Serialize)]
#[serde(transparent)]
pub struct Tree {
    entries: Vec<Entry>,
    #[serde(skip)]
    top: Path,
}

pub async fn tree(fs: &Stack, args: &Browse) -> Outcome<Tree> {
    let top = Entry::at(fs, &args.path).await?;
    Ok(Tree { entries: remote::walk(fs, &top).await?, top: top.path })
}

impl Report for Tree {
    fn write(&self, text: &mut Text) -> io::Result<()> {
        text.line(&self.top)?;
        let under_top = || self.entries.iter().filter(|entry| entry.path != self.top);
        let last_children: HashMap<_, _> =
            under_top().map(|entry| (entry.path.parent(), &entry.path)).collect();
        let (top_depth, mut rails) = (self.top.names().count(), Vec::new());
        for entry in under_top() {
            let is_last = last_children.get(&entry.path.parent()) == Some(&&entry.path);
            let (branch, rail) =
                if is_last { ("└── ", "    ") } else { ("├── ", "│   ") };
            rails.truncate(entry.path.names().count() - top_depth - 1);
            text.line(format_args!("{}{branch}{}", rails.concat(), label(entry)))?;
            rails.push(rail);
        }
        let totals = Totals::of(&self.entries);
        let directories = output::count(totals.directories, "directory", "directories");
        text.line("")?;
        text.line(format_args!("{directories}, {}", totals.describe()))
    }
}

pub async fn stat(fs: &Stack, args: &Browse) -> Outcome<Entry> {
    Ok(Entry::at(fs, &args.path).await?)
}

impl Report for Entry {
    fn write(&self, text: &mut Text) -> io::Result<()> {
        text.field("path", &self.path)?;
        text.field("type", self.kind())?;
        let Some(modified) = self.metadata.modified else { return Ok(()) };
        let size = self.metadata.size;
        text.field("size", format_args!("{size} ({})", HumanBytes(size)))?;
        text.field("modified", output::time(modified))
    }
}

#[derive(Serialize)]
pub struct Usage {
    path: String,
    #[serde(flatten)]
    totals: Totals,
    #[serde(skip_serializing_if = "Option::is_none")]
    subdirectories: Option<Vec<Usage>>,
}

pub async fn du(fs: &Stack, args: &Browse) -> Outcome<Usage> {
    let top = Entry::at(fs, &args.path).await?;
    let entries = remote::walk(fs, &top).await?;
    let depth = top.path.names().count();
    let branches = entries.chunk_by(|a, b| a.path.names().nth(depth) == b.path.names().nth(depth));
    let subdirectories = branches.filter_map(|branch| {
        let (dir, contents) = branch.split_first().filter(|(first, _)| first.metadata.is_dir)?;
        let (path, totals) = (dir.path.to_string(), Totals::of(contents));
        Some(Usage { path, totals, subdirectories: None })
    });
    let subdirectories = Some(subdirectories.collect());
    Ok(Usage { path: top.path.to_string(), totals: Totals::of(&entries), subdirectories })
}

impl Report for Usage {
    fn write(&self, text: &mut Text) -> io::Result<()> {
        self.subdirectories.iter().flatten().try_for_each(|usage| usage.write(text))?;
        let size = HumanBytes(self.totals.bytes).to_string();
        let files = output::count(self.totals.files, "file ", "files");
        text.line(format_args!("{size:>11}  {files:>13}  {}", self.path))
    }
}

pub async fn cat(fs: &Stack, path: &Path) -> Outcome {
    let reader = fs.open(path).await?;
    let mut pieces = remote::pieces(&*reader);
    while let Some(piece) = pieces.try_next().await? {
        output::write_raw(&piece)?;
    }
    Ok(())
}
