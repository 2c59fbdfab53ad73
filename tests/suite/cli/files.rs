//! Browsing and editing names, and what every command has in common.

use std::{fs::File, io::Read};

use prefixfs_testkit::Action;
use rstest::rstest;
use serde_json::{Value, json};

use super::rig::{PROGRAM, Rig, Store, finish, numbered};

const TREE: &str = "\
/
├── a/
│   ├── b/
│   │   └── deep
│   └── one
├── a.txt
└── z/
    └── ä%41#?+

3 directories, 4 files (15 B)
";

fn fill(rig: &Rig, layout: &str) {
    let files = [("a/b/deep", "12345678"), ("a/one", "1"), ("a.txt", "1234"), ("z/ä%41#?+", "12")];
    for (name, content) in files {
        rig.write(&format!("in/{name}"), content);
    }
    rig.ok(&format!("put @v?layout={layout} in /"));
}

#[rstest]
fn reading_commands_describe_the_files(
    #[values(Store::Disk, Store::Minio)] store: Store,
    #[values("plain", "volume")] layout: &str,
) {
    let Some(rig) = Rig::on(store) else { return };
    fill(&rig, layout);
    assert_eq!(rig.ok("ls @v"), "a/\na.txt\nz/\n");
    assert_eq!(rig.ok("ls @v/ //a/./one"), "one\n");
    assert_eq!(rig.ok("tree @v"), TREE);
    assert_eq!(rig.ok("cat @v z/ä%41#?+"), "12");
    assert_eq!(rig.json("tree @v a")[1]["path"], "/a/b/deep");

    let stat = rig.json("stat @v a.txt");
    assert_eq!((&stat["type"], &stat["size"]), (&json!("file"), &json!(4)));
    let long = format!("4  {}  a.txt\n", stat["modified"].as_str().unwrap());
    assert!(rig.ok("ls -l @v").contains(&long));
    assert_eq!(rig.json("ls @v")[1], stat);

    let inner = json!({ "path": "/a/b", "files": 1, "directories": 0, "bytes": 8 });
    let usage = json!({ "path": "/a", "files": 2, "directories": 1, "bytes": 9, "subdirectories": [inner] });
    assert_eq!(rig.json("du @v a"), usage);
    let info = rig.json("info @v");
    assert_eq!((&info["layout"], &info["bytes"]), (&json!(layout), &json!(15)));
}

#[rstest]
fn names_are_moved_linked_and_removed(
    #[values(Store::Disk, Store::Minio)] store: Store,
    #[values("plain", "volume")] layout: &str,
) {
    let Some(rig) = Rig::on(store) else { return };
    fill(&rig, layout);
    rig.ok("mv @v a moved/here");
    assert_eq!(rig.json("mv @v a.txt moved")["to"], "/moved/a.txt");
    rig.ok("ln @v moved/a.txt links/");
    rig.fails("ln @v moved/here/one links/a.txt", 1, "exists");
    rig.fails("mv @v absent z", 3, "/absent");
    rig.fails("rm @v moved", 1, "use -r");
    assert_eq!(rig.ok("cat @v moved/here/b/deep"), "12345678");
    rig.ok("rm -r @v moved");
    assert_eq!(rig.ok("cat @v links/a.txt"), "1234");
    rig.ok("rm @v links/a.txt");
    rig.fails("cat @v links/a.txt", 3, "not found");

    let made = rig.run("mkdir -p @v x/y");
    assert_eq!(
        (made.code, made.stderr.contains("no empty directory")),
        (Some(0), layout == "plain")
    );
    assert_eq!(rig.ok("ls @v"), if layout == "plain" { "z/\n" } else { "links/\nx/\nz/\n" });
}

#[rstest]
fn the_root_is_removed_only_by_its_own_name(#[values("plain", "volume")] layout: &str) {
    let rig = Rig::on_disk();
    fill(&rig, layout);
    for path in ["", "a/..", "//"] {
        rig.fails(&format!("rm -r @v {path}"), 2, "write / to remove everything");
    }
    rig.fails("rm @v /", 1, "use -r");
    assert_eq!(rig.ok("tree @v"), TREE);
    rig.ok("rm -r @v /");
    assert_eq!(rig.ok("ls @v"), "");
}

#[test]
fn a_mistake_makes_no_volume() {
    let rig = Rig::on_disk();
    for line in ["rm @ a", "mv @ a b", "put @ absent a", "gc @", "fsck @", "snapshot create @ s"] {
        rig.fails(&line.replace('@', "@v?layout=volume"), 3, "prefixfs: ");
    }
    for line in ["snapshot list @v", "rollback @v s", "detach @v", "destroy @v"] {
        rig.fails(line, 1, "volume");
    }
    rig.fails("clone @absent s @v", 3, "no volume");
    rig.fails("mkdir @v?layout=volume&read_only=true a", 1, "read-only");
    rig.fails("mkdir @v?layout=volume&take_over=maybe a", 2, "take_over");
    assert!(rig.run("ls @v").stderr.contains("no files and no volume"));
    assert!(!rig.local("store/v").exists());
}

#[rstest]
#[case("stat @v absent", 3, "not_found")]
#[case("stat @v ../up", 2, "usage")]
#[case("ls @v?layuot=volume", 2, "invalid_input")]
#[case("no-such-command", 2, "usage")]
fn errors_are_json_too(#[case] line: &str, #[case] code: i32, #[case] kind: &str) {
    let ran = Rig::on_disk().fails(&format!("{line} --json"), code, "");
    let error = &serde_json::from_str::<Value>(&ran.stderr).unwrap()["error"];
    assert_eq!((&error["kind"], &error["exit_code"]), (&json!(kind), &json!(code)));
    assert_eq!(ran.stdout, "");
}

#[rstest]
#[case(403, "AccessDenied", 7)]
#[case(503, "SlowDown", 6)]
fn a_failing_store_is_never_an_empty_one(
    #[case] status: u16,
    #[case] name: &str,
    #[case] code: i32,
) {
    let Some((rig, proxy)) = Rig::behind_proxy() else { return };
    proxy.inject(Action::s3_error(status, name), |_| true);
    assert_eq!(rig.fails("ls @v?timeout=2s", code, "prefixfs: ").stdout, "");
}

#[test]
fn a_closed_pipe_ends_quietly_and_a_full_disk_does_not() {
    let rig = Rig::on_disk();
    rig.put("@v", "big", numbered(2 << 20));
    let mut child = rig.spawn("cat @v big");
    child.stdout.take().unwrap().read_exact(&mut [0; 1]).unwrap();
    let ran = finish(child);
    assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""));

    for line in ["ls @v", "tree @v --json", "completions bash", "--help"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran =
            finish(rig.program(PROGRAM).args(rig.words(line)).stdout(writer).spawn().unwrap());
        assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""), "{line}");
    }
    if cfg!(target_os = "linux") {
        let (full, words) = (File::create("/dev/full").unwrap(), rig.words("cat @v big"));
        let ran = finish(rig.program(PROGRAM).args(words).stdout(full).spawn().unwrap());
        assert_eq!((ran.code, ran.stderr.contains("standard output")), (Some(1), true));
    }
}

#[rstest]
fn completions_know_the_commands_and_flags(#[values("bash", "zsh", "fish")] shell: &str) {
    let script = Rig::on_disk().ok(&format!("completions {shell}"));
    assert!(script.contains("rollback") && script.contains("take-over"));
}
