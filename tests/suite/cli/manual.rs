//! The reference agrees with `--help`.

use std::collections::BTreeSet;

use super::rig::Rig;

const MANUAL: &str = include_str!("../../../docs/cli.md");

fn flags(text: &str) -> BTreeSet<String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    let is_flag = |word: &&str| match word.strip_prefix("--") {
        Some(name) => name.starts_with(char::is_alphabetic),
        None => word.len() == 2 && word.starts_with('-'),
    };
    words.filter(is_flag).map(str::to_owned).collect()
}

/// Checks that a command and those under it are described, and returns their flags.
fn check(rig: &Rig, command: &str) -> BTreeSet<String> {
    let help = rig.ok(format!("{command} --help").trim_start());
    let section = help.split_once("Commands:\n").map_or("", |(_, rest)| rest);
    let rows = section.lines().take_while(|line| !line.is_empty());
    let names = rows.filter_map(|row| row.strip_prefix("  ")?.split(' ').next());
    let mut found = flags(&help);
    for name in names.filter(|name| !["", "help"].contains(name)) {
        let name = format!("{command} {name}").trim_start().to_owned();
        assert!(MANUAL.contains(&format!("| `{name} ")), "docs/cli.md has no row for `{name}`");
        found.extend(check(rig, &name));
    }
    found
}

#[test]
fn the_reference_has_every_command_and_flag_and_no_other() {
    let real = check(&Rig::on_disk(), "");
    assert!(real.contains("--uploads-older-than"));
    assert_eq!(flags(MANUAL), real);
}
