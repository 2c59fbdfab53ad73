#!/usr/bin/env bash
# `make demo`: restores four RocksDB databases into two.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
PROFILE=${PROFILE:-dev}
PREFIXFS_OUT=${PREFIXFS_OUT:-$BUILD/demo}
source scripts/tools.sh
source scripts/build.sh

# The cloud clients are most of the build, so only the one that the URL needs is built.
URL=${URL:-}
lower_url=${URL,,}
case ${lower_url#prefixfs:} in
  s3*://*) needed=aws-sdk ;;
  gs://* | gcs://*) needed=gcs ;;
  az*://* | abfs*://*) needed=azure ;;
  file://* | memory://*) needed=none ;;
  *://*) needed=all ;;
  *) needed=none ;;
esac
FEATURES=${FEATURES:-$needed}

need_rocksdb
need_cmake
build_rust
build_shared_library
build_plugin prefixfs_demo
"$PLUGIN_DIR/prefixfs_demo" ${URL:+"$URL"}
