#!/usr/bin/env bash
# Builds the suite and the fuzzer with AddressSanitizer and UBSan, and runs them on each device that needs no GPU.
set -euo pipefail
cd "$(dirname "$0")/../.."
cmake --preset test -B build/sanitized --log-level=WARNING \
  -DCMAKE_CXX_FLAGS='-g1 -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS'
cmake --build build/sanitized --parallel "$(nproc)" --target weft_tests weft_fuzz driver_tests driver_double
ctest --test-dir build/sanitized --parallel "$(nproc)" --output-on-failure \
  --tests-regex '^(suite_on_(cpu|simulator|reference|driver_double)|driver_failures|random_programs_on_simulator)$'
