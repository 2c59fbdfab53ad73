//! Rename and link.

use super::scratch::{Scratch, fails};
use crate::{ErrorKind::*, FileSystemExt, WriteMode};

pub(super) async fn rename_replaces_a_file(s: &Scratch<'_>) {
    s.write("new", "1").await;
    s.write("CURRENT", "22").await;
    s.rename("new", "CURRENT").await.unwrap();
    s.rename("CURRENT", "CURRENT").await.unwrap();
    assert_eq!(s.tree().await, ["CURRENT=1"]);
}

pub(super) async fn rename_moves_a_tree_and_nothing_else(s: &Scratch<'_>) {
    for (path, text) in [("a/b/f", "1"), ("a/b/c/empty", ""), ("a/bc", "2"), ("a/b./f", "3")] {
        s.write(path, text).await;
    }
    s.rename("a/b", "x/y").await.unwrap();
    s.rename("x", "x").await.unwrap();
    let expected =
        ["a/", "a/b./", "a/b./f=3", "a/bc=2", "x/", "x/y/", "x/y/c/", "x/y/c/empty=", "x/y/f=1"];
    assert_eq!(s.tree().await, expected);
}

pub(super) async fn refused_renames_change_nothing(s: &Scratch<'_>) {
    for path in ["d/e/f", "full/f", "f"] {
        s.write(path, path).await;
    }
    let before = s.tree().await;
    for (from, to, kind) in [
        ("absent", "absent", NotFound),
        ("absent", "f/x", NotFound),
        ("absent", "new/x", NotFound),
        ("d", "d/new/x", InvalidInput),
        ("d", "d/e/f/x", InvalidInput),
        ("d", "f", NotADirectory),
        ("d", "f/x", NotADirectory),
        ("f", "f/x", NotADirectory),
        ("f", "d", IsADirectory),
        ("d/e/f", "d", IsADirectory),
        ("d", "full", DirectoryNotEmpty),
        ("d/e", "d", DirectoryNotEmpty),
    ] {
        let found = s.rename(from, to).await.map_err(|error| error.kind());
        assert_eq!(found, Err(kind), "rename {from} to {to}");
    }
    assert_eq!(s.tree().await, before);
}

pub(super) async fn writers_follow_their_files(s: &Scratch<'_>) {
    let log = s.start("d/LOG", "1").await;
    s.rename("d/LOG", "d/LOG.old").await.unwrap();
    log.append("2".into()).await.unwrap();
    log.sync().await.unwrap();
    s.write("d/LOG", "fresh").await;
    s.write("d/reopened", "a").await;
    let reopened = s.writer("d/reopened", WriteMode::Append).await.unwrap();
    s.rename("d", "e").await.unwrap();
    log.append("3".into()).await.unwrap();
    reopened.append("b".into()).await.unwrap();
    log.close().await.unwrap();
    reopened.close().await.unwrap();
    assert_eq!(s.tree().await, ["e/", "e/LOG=fresh", "e/LOG.old=123", "e/reopened=ab"]);
}

pub(super) async fn links_are_independent(s: &Scratch<'_>) {
    let original = s.start("x", "12").await;
    for name in ["appended", "cut", "synced"] {
        s.link("x", name).await.unwrap();
    }
    original.append("3".into()).await.unwrap();
    original.close().await.unwrap();
    for (name, more) in [("appended", "4"), ("synced", "")] {
        let writer = s.writer(name, WriteMode::Append).await.unwrap();
        writer.append(more.into()).await.unwrap();
        writer.sync().await.unwrap();
        writer.close().await.unwrap();
    }
    s.fs.truncate(&s.path("cut"), 1).await.unwrap();
    assert_eq!(s.read("x").await, "123");
    s.delete("x").await.unwrap();
    assert_eq!(s.tree().await, ["appended=124", "cut=1", "synced=12"]);
}

pub(super) async fn refused_links_change_nothing(s: &Scratch<'_>) {
    s.write("d/f", "1").await;
    s.write("g", "2").await;
    fails(s.link("absent", "g").await, NotFound);
    fails(s.link("d", "g").await, IsADirectory);
    fails(s.link("d/f", "g").await, AlreadyExists);
    fails(s.link("g", "g").await, AlreadyExists);
    fails(s.link("g", "d").await, AlreadyExists);
    fails(s.link("d/f", "g/x").await, NotADirectory);
    assert_eq!(s.tree().await, ["d/", "d/f=1", "g=2"]);
}

pub(super) async fn a_rename_beside_a_delete_succeeds(s: &Scratch<'_>) {
    s.write("d/0", "").await;
    for round in 1..=10 {
        let (old, new) = (format!("d/{}", round - 1), format!("d/{round}"));
        s.write("x", "").await;
        futures::try_join!(s.delete(&old), s.rename("x", &new)).unwrap();
    }
    assert_eq!(s.tree().await, ["d/", "d/10="]);
}
