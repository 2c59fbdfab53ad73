#!/usr/bin/env bash
# A suite of `make test`: the C programs in ffi/tests/c, against both libraries and both layouts.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
source scripts/build.sh

make_scratch
shared=(-L"$OUT/lib" "-Wl,-rpath,$OUT/lib" -lprefixfs)
static=("$OUT/lib/libprefixfs.a" -ldl -lm)
calls=(ffi/tests/c/calls/*.c)

compile() {
  "${CC:-cc}" -std=c11 -D_POSIX_C_SOURCE=200809L -g -pthread -Wall -Wextra -Wpedantic -Werror \
    -Iffi/include -o "$scratch/$1" ffi/tests/c/check.c "${@:2}"
}

# on_files LABEL COMMAND...
on_files() {
  local layout
  for layout in plain volume; do
    say "$1, on a folder, $layout layout"
    "${@:2}" "file://$(mktemp -d -p "$scratch")" "$layout"
  done
}

# on_minio LABEL PROGRAM
on_minio() {
  say "$1, on MinIO, both layouts"
  # shellcheck disable=SC2016 # The inner shell expands them.
  "$CARGO_OUT/prefixfs-testkit" with-minio -- bash -ec \
    'for layout in plain volume; do "$0" "$PREFIXFS_TEST_S3_URL/$layout" "$layout"; done' "$2"
}

compile calls-shared -fsanitize=address,undefined -fno-sanitize-recover=all "${calls[@]}" "${shared[@]}"
compile calls-static "${calls[@]}" "${static[@]}"
compile process-shared ffi/tests/c/process.c "${shared[@]}"
compile process-static ffi/tests/c/process.c "${static[@]}"

on_files "Calls, shared library, AddressSanitizer" "$scratch/calls-shared"
on_files "Processes, shared library" "$scratch/process-shared"
on_files "Processes, static library" "$scratch/process-static"

# Unlike AddressSanitizer, valgrind also checks the Rust side's accesses.
if have valgrind; then
  on_files "Calls, static library, valgrind" valgrind --quiet --error-exitcode=1 --fair-sched=yes \
    --leak-check=full --show-leak-kinds=definite --errors-for-leak-kinds=definite "$scratch/calls-static"
else
  on_files "Calls, static library" "$scratch/calls-static"
  skip "the C tests under valgrind, which is not installed"
fi

if have minio; then
  on_minio "Calls, shared library, AddressSanitizer" "$scratch/calls-shared"
  on_minio "Processes, static library" "$scratch/process-static"
else
  skip "the C tests on MinIO, which is not on the PATH and could not be installed"
fi
