#!/usr/bin/env bash
# `make lib`: the C libraries.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
PROFILE=${PROFILE:-release}
source scripts/build.sh

build_libraries
say "Built libprefixfs.so and libprefixfs.a in $OUT/lib"
