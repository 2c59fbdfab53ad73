//! Names, and how errors tell of them.

use super::scratch::Scratch;
use crate::WriteMode;

/// Sorted by their bytes. Each is changed by some store's escaping, trimming, case folding or normalisation.
pub(super) const AWKWARD_NAMES: [&str; 17] = [
    " a ", "#", "%2F", "%41", "&<'\">", "...", "?", "A", "[x]", "a", "a b", "a#1", "a+b",
    "a\u{308}", "~*=", "ä", "名",
];

pub(super) async fn names_are_kept_exactly(s: &Scratch<'_>) {
    for name in AWKWARD_NAMES {
        s.write(&format!("from %/{name}"), name).await;
    }
    s.rename("from %", "to #?+").await.unwrap();
    let files = AWKWARD_NAMES.map(|name| format!("to #?+/{name}={name}"));
    assert_eq!(s.tree().await[1..], files);
    for name in AWKWARD_NAMES {
        s.rename(&format!("to #?+/{name}"), &format!("{name}/{name}")).await.unwrap();
        assert_eq!(s.read(&format!("{name}/{name}")).await, name);
    }
}

pub(super) async fn spellings_of_a_path_agree(s: &Scratch<'_>) {
    s.write("/E//./7.sst/", "1").await;
    assert_eq!(s.read("x/../E/7.sst").await, "1");
    assert_eq!(s.tree().await, ["E/", "E/7.sst=1"]);
}

pub(super) async fn errors_name_the_call_and_the_path(s: &Scratch<'_>) {
    s.write("f", "1").await;
    let path = s.path("f/x");
    for (operation, result) in [
        ("stat", s.fs.stat(&path).await.map(drop)),
        ("list", s.fs.list(&path).await.map(drop)),
        ("open", s.fs.open(&path).await.map(drop)),
        ("open_writer", s.writer("f/x", WriteMode::Create).await.map(drop)),
        ("delete", s.delete("f/x").await),
        ("rename", s.rename("f/x", "y").await),
        ("link", s.link("f/x", "y").await),
    ] {
        let error = result.unwrap_err();
        assert_eq!(error.operation(), Some(operation), "{error}");
        assert!(error.to_string().contains(path.as_str()), "{error}");
        assert!(!error.is_retryable(), "{error}");
    }
}
