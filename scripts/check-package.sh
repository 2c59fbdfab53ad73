#!/usr/bin/env bash
# `make check-package`: uses the crate as a stranger would, from its package and from a git URL.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

# The git URL serves the last commit, so the package must hold the same.
[[ -z $(git status --porcelain) ]] || die "commit your changes first"
export CARGO_TARGET_DIR=$BUILD/package
repository=$PWD
commit=$(git rev-parse HEAD)
case ${FEATURES:-default} in
  default) features=() ;;
  none) features=(--no-default-features) ;;
  all) features=(--all-features) ;;
  *) die "FEATURES is default, none or all here, not $FEATURES" ;;
esac
make_scratch

# installs CARGO_INSTALL_ARGUMENT...
installs() {
  say "cargo install $*"
  local needed=()
  if [[ ${FEATURES:-} == none ]]; then needed=(--features cli); fi
  cargo install --locked --debug --force --root "$scratch/root" "${features[@]}" "${needed[@]}" "$@"
  echo bytes >"$scratch/file"
  local url
  url="file://$(mktemp -d -p "$scratch")?layout=volume"
  "$scratch/root/bin/prefixfs" put "$url" "$scratch/file" dir/file
  "$scratch/root/bin/prefixfs" cat "$url" dir/file | cmp - "$scratch/file"
}

# serves_as_a_dependency CARGO_ADD_ARGUMENT...
serves_as_a_dependency() (
  say "cargo add $*"
  cd "$(mktemp -d -p "$scratch")"
  cargo init --quiet --vcs none --name user
  # Our profile and versions let cargo reuse what it has built.
  sed -n '/^\[profile\.dev\]/,$p' "$repository/Cargo.toml" >>Cargo.toml
  cp "$repository/Cargo.lock" .
  if [[ ${FEATURES:-} == none ]]; then set -- "$@" --no-default-features; fi
  cargo add --quiet "$@"
  cat >src/main.rs <<'RUST'
fn main() -> prefixfs::Result<()> {
    let fs = prefixfs::blocking::FileSystem::open("memory://")?;
    fs.mkdirs(&"a/b".parse()?)?;
    fs.rename(&"a".parse()?, &"c".parse()?)?;
    assert!(fs.exists(&"c/b".parse()?)?);
    Ok(())
}
RUST
  cargo run
  if [[ ${FEATURES:-} == none ]] && cargo tree --prefix none | grep '^\(aws-\|reqwest \)'; then
    die "a cloud client is built with the default features off"
  fi
)

say "cargo package"
cargo package --locked --package prefixfs "${features[@]}"
tar --extract --file "$CARGO_TARGET_DIR/package/prefixfs-$VERSION.crate" --directory "$scratch"
package=$scratch/prefixfs-$VERSION

serves_as_a_dependency --path "$package"
serves_as_a_dependency --git "file://$repository" --rev "$commit" prefixfs
installs --path "$package"
installs --git "file://$repository" --rev "$commit" prefixfs
say "The package and the git URL both work"
