//! Making, listing and removing directories.

use super::scratch::{Scratch, fails};
use crate::{ErrorKind::*, FileSystemExt, Path, WriteMode};

pub(super) async fn files_make_their_parents(s: &Scratch<'_>) {
    s.write("a/b/f", "1").await;
    s.link("a/b/f", "c/d/f").await.unwrap();
    s.write("g", "2").await;
    s.rename("g", "e/g").await.unwrap();
    s.fs.lock(&s.path("h/LOCK")).await.unwrap().unlock().await.unwrap();
    let expected =
        ["a/", "a/b/", "a/b/f=1", "c/", "c/d/", "c/d/f=1", "e/", "e/g=2", "h/", "h/LOCK="];
    assert_eq!(s.tree().await, expected);
    s.mkdirs("a/b").await.unwrap();
    s.fs.sync_dir(&s.path("a/b")).await.unwrap();
    assert_eq!(s.tree().await, expected);
}

pub(super) async fn listings_are_sorted_by_bytes(s: &Scratch<'_>) {
    for path in ["é", "a0", "a/f", "a.", "B", "a-/f"] {
        s.write(path, "").await;
    }
    assert_eq!(s.tree().await, ["B=", "a/", "a/f=", "a-/", "a-/f=", "a.=", "a0=", "é="]);
}

pub(super) async fn a_name_has_one_kind(s: &Scratch<'_>) {
    s.write("d/f", "1").await;
    let (directory, file) = (s.path("d"), s.path("d/f"));
    for mode in [WriteMode::Create, WriteMode::CreateNew, WriteMode::Append] {
        fails(s.writer("d", mode).await, IsADirectory);
        fails(s.writer("d/f/x/y", mode).await, NotADirectory);
    }
    fails(s.fs.open(&directory).await, IsADirectory);
    fails(s.fs.delete(&directory).await, IsADirectory);
    fails(s.fs.lock(&directory).await, IsADirectory);
    fails(s.fs.lock(&s.path("d/f/x")).await, NotADirectory);
    fails(s.fs.list(&file).await, NotADirectory);
    fails(s.fs.sync_dir(&file).await, NotADirectory);
    fails(s.fs.remove_dir(&file).await, NotADirectory);
    fails(s.fs.remove_dir_all(&file).await, NotADirectory);
    fails(s.fs.create_dir(&file).await, AlreadyExists);
    fails(s.fs.create_dir(&directory).await, AlreadyExists);
    assert_eq!(s.tree().await, ["d/", "d/f=1"]);
}

pub(super) async fn absent_names_are_not_found(s: &Scratch<'_>) {
    s.write("file", "1").await;
    for name in ["fil", "file/under", "x/y"] {
        let path = s.path(name);
        assert!(!s.exists(name).await);
        fails(s.fs.stat(&path).await, NotFound);
        fails(s.fs.list(&path).await, NotFound);
        fails(s.fs.open(&path).await, NotFound);
        fails(s.fs.delete(&path).await, NotFound);
        fails(s.fs.sync_dir(&path).await, NotFound);
        fails(s.fs.remove_dir(&path).await, NotFound);
        fails(s.fs.remove_dir_all(&path).await, NotFound);
        fails(s.fs.truncate(&path, 0).await, NotFound);
    }
    assert_eq!(s.tree().await, ["file=1"]);
}

pub(super) async fn removal_takes_one_tree(s: &Scratch<'_>) {
    for path in ["d/f", "d/x/y/f", "d2/f", "d."] {
        s.write(path, "1").await;
    }
    s.mkdirs("d/empty").await.unwrap();
    fails(s.fs.remove_dir(&s.path("d")).await, DirectoryNotEmpty);
    s.fs.remove_dir_all(&s.path("d")).await.unwrap();
    assert!(!s.exists("d/empty").await && !s.exists("d/x").await);
    s.write("d", "now a file").await;
    assert_eq!(s.tree().await, ["d=now a file", "d.=1", "d2/", "d2/f=1"]);
}

pub(super) async fn empty_trees_are_renamed(s: &Scratch<'_>) {
    s.mkdirs("e.tmp/x/y").await.unwrap();
    s.mkdirs("e.tmp2").await.unwrap();
    s.rename("e.tmp", "e").await.unwrap();
    s.fs.sync_dir(&s.path("e")).await.unwrap();
    assert_eq!(s.tree().await, ["e/", "e/x/", "e/x/y/", "e.tmp2/"]);
    for gone in ["e.tmp", "e.tmp/x", "e.tmp/x/y"] {
        assert!(!s.exists(gone).await, "{gone}");
    }
    s.write("e/f", "1").await;
    s.rename("e", "e.tmp2").await.unwrap();
    assert_eq!(s.tree().await, ["e.tmp2/", "e.tmp2/f=1", "e.tmp2/x/", "e.tmp2/x/y/"]);
}

pub(super) async fn a_removed_directory_can_be_made_again(s: &Scratch<'_>) {
    let directory = s.path("d");
    s.fs.mkdirs(&directory).await.unwrap();
    s.fs.remove_dir(&directory).await.unwrap();
    assert!(!s.exists("d").await && s.tree().await.is_empty());
    s.fs.create_dir(&directory).await.unwrap();
    assert_eq!(s.tree().await, ["d/"]);
}

pub(super) async fn directories_outlast_their_entries(s: &Scratch<'_>) {
    for path in ["deleted/f", "renamed/f", "removed/d/f"] {
        s.write(path, "1").await;
    }
    s.delete("deleted/f").await.unwrap();
    s.rename("renamed/f", "target/f").await.unwrap();
    s.delete("target/f").await.unwrap();
    s.fs.remove_dir_all(&s.path("removed/d")).await.unwrap();
    assert_eq!(s.tree().await, ["deleted/", "removed/", "renamed/", "target/"]);
}

pub(super) async fn empty_directories_count_as_names(s: &Scratch<'_>) {
    s.write("f", "1").await;
    s.mkdirs("d/e").await.unwrap();
    s.mkdirs("other").await.unwrap();
    fails(s.mkdirs("f").await, NotADirectory);
    fails(s.mkdirs("f/x/y").await, NotADirectory);
    fails(s.writer("d/e", WriteMode::Create).await, IsADirectory);
    fails(s.fs.open(&s.path("d/e")).await, IsADirectory);
    fails(s.delete("d/e").await, IsADirectory);
    fails(s.fs.remove_dir(&s.path("d")).await, DirectoryNotEmpty);
    fails(s.link("f", "other").await, AlreadyExists);
    fails(s.rename("f", "other").await, IsADirectory);
    fails(s.rename("other", "f").await, NotADirectory);
    fails(s.rename("other", "f/x").await, NotADirectory);
    fails(s.rename("other", "d").await, DirectoryNotEmpty);
    fails(s.rename("d", "d/e/x").await, InvalidInput);
    assert_eq!(s.tree().await, ["d/", "d/e/", "f=1", "other/"]);
}

pub(super) async fn directories_last_only_through_files(s: &Scratch<'_>) {
    s.mkdirs("d").await.unwrap();
    assert!(!s.exists("d").await);
    fails(s.rename("d", "e").await, NotFound);
    s.write("d/f", "1").await;
    assert!(s.exists("d").await);
    s.delete("d/f").await.unwrap();
    assert!(!s.exists("d").await);
}

pub(super) async fn the_root_is_emptied_and_stays(s: &Scratch<'_>) {
    s.write("f", "1").await;
    fails(s.fs.remove_dir(&Path::ROOT).await, InvalidInput);
    fails(s.delete("").await, IsADirectory);
    fails(s.rename("", "x").await, InvalidInput);
    fails(s.rename("f", "").await, IsADirectory);
    s.fs.remove_dir_all(&Path::ROOT).await.unwrap();
    s.mkdirs("").await.unwrap();
    s.fs.sync_dir(&Path::ROOT).await.unwrap();
    assert!(s.exists("").await && s.tree().await.is_empty());
}
