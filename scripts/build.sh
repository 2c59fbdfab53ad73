# shellcheck shell=bash
# Builds the libraries and the plugin into $OUT. Set PROFILE first.

OUT=${PREFIXFS_OUT:-$BUILD}

case $PROFILE in
  dev) profile_dir=debug cmake_type=Debug ;;
  release) profile_dir=release cmake_type=Release ;;
  *) die "PROFILE is dev or release, not $PROFILE" ;;
esac

have cargo || die "cargo is not on the PATH: install Rust"
CARGO_OUT=$(cargo metadata --no-deps --format-version 1 |
  sed 's/.*"target_directory":"\([^"]*\)".*/\1/')/$profile_dir

build_rust() {
  local selection
  case ${FEATURES:-all} in
    all) selection=(--workspace --all-features) ;;
    none) selection=(--package prefixfs-ffi --no-default-features) ;;
    *) selection=(--package prefixfs-ffi --no-default-features --features "$FEATURES") ;;
  esac
  # Naming a test gives the dependencies the features that they have in `cargo test`, so they are built once.
  if [[ $PROFILE == dev && ${FEATURES:-all} == all ]]; then selection+=(--lib --bins --test header); fi
  cargo build --locked --profile "$PROFILE" "${selection[@]}"
}

build_shared_library() {
  local file=libprefixfs.so.$ABI_VERSION.$VERSION
  mkdir -p "$OUT/lib"
  # An unchanged library keeps its time, so nothing is linked again.
  if ! cmp --silent "$CARGO_OUT/libprefixfs_ffi.so" "$OUT/lib/$file"; then
    rm -f "$OUT"/lib/libprefixfs.*
    install "$CARGO_OUT/libprefixfs_ffi.so" "$OUT/lib/$file"
  fi
  ln -sf "$file" "$OUT/lib/libprefixfs.so.$ABI_VERSION"
  ln -sf "libprefixfs.so.$ABI_VERSION" "$OUT/lib/libprefixfs.so"
}

# Cargo's archive exposes Rust's standard library and every C dependency, which would clash with a program's own.
# This links it into one object, and makes all but the API local.
build_static_library() {
  [[ ! $OUT/lib/libprefixfs.a -nt $CARGO_OUT/libprefixfs_ffi.a ]] || return 0
  local object=$OUT/lib/prefixfs.o roots
  mapfile -t roots < <(nm --dynamic --defined-only "$OUT/lib/libprefixfs.so" |
    awk '{ print "--undefined=" $3 }')
  ld --relocatable --gc-sections --force-group-allocation "${roots[@]}" \
    "$CARGO_OUT/libprefixfs_ffi.a" -o "$object"
  objcopy --wildcard --keep-global-symbol='prefixfs_*' --remove-section='.llvm*' "$object"
  objcopy --strip-debug --strip-unneeded "$object"
  rm -f "$OUT/lib/libprefixfs.a"
  ar crsD "$OUT/lib/libprefixfs.a" "$object"
  rm "$object"
}

build_libraries() {
  build_rust
  build_shared_library
  build_static_library
}

# build_plugin TARGET [CMAKE_OPTION...]: builds against ROCKSDB_PREFIX, and sets PLUGIN_DIR.
build_plugin() {
  local release
  release=$(rocksdb_version "$ROCKSDB_PREFIX")
  PLUGIN_DIR=$OUT/rocksdb-$release
  say "Building against RocksDB $release in $ROCKSDB_PREFIX"
  quietly cmake -S ffi/rocksdb -B "$PLUGIN_DIR" -DCMAKE_BUILD_TYPE="$cmake_type" \
    -DPREFIXFS_LIB_DIR="$OUT/lib" -DROCKSDB_PREFIX="$ROCKSDB_PREFIX" "${@:2}"
  quietly cmake --build "$PLUGIN_DIR" --parallel "$(nproc)" --target "$1"
}
