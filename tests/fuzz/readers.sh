#!/usr/bin/env bash
# Fuzzes the .npy reader and then the .npz reader by coverage, under AddressSanitizer and UBSan.
# Usage: readers.sh [INPUTS_EACH]. It needs clang with libFuzzer, NumPy and libzip. The corpus stays in build/readers
# for the next run, and so does an input that fails, which `build/readers/readers FILE` runs again.
set -euo pipefail
inputs=${1:-40000}
cd "$(dirname "$0")/../.."
work=build/readers
mkdir -p "$work"

if python3 -c 'import numpy' 2>/dev/null; then python=python3; else python=/usr/bin/python3; fi
"$python" tests/fuzz/reader_seeds.py "$work"
"${CLANG:-clang++}" -std=c++20 -O1 -gline-tables-only -Iinclude -D_GLIBCXX_ASSERTIONS -fsanitize=fuzzer,address,undefined \
  -fno-sanitize-recover=all tests/fuzz/readers.cpp -lfmt -o "$work/readers"

export ASAN_OPTIONS=intercept_tls_get_addr=0 # ../strain/sanitizers.sh says why.

# Deflate makes at most 1032 bytes of one, so no input of this length has a right to the limit on allocations.
for kind in npy npz; do
  "$work/readers" "$work/$kind" -dict="$work/words" -max_len=4096 -malloc_limit_mb=64 -timeout=60 \
    -runs="$inputs" -seed=1 -artifact_prefix="$work/" -print_funcs=0 2>"$work/$kind.log" ||
    { tail -n 80 "$work/$kind.log" && exit 1; }
  echo "$kind: $(grep DONE "$work/$kind.log")"
done
