#!/usr/bin/env bash
# `make header`: generates prefixfs.h again.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

PREFIXFS_UPDATE_HEADER=1 cargo test --locked --workspace --all-features --test header
