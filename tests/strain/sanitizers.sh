#!/usr/bin/env bash
# Builds the suites and the fuzzers with AddressSanitizer and UBSan, and runs them on each device that needs no GPU, and
# on groups.
set -euo pipefail
cd "$(dirname "$0")/../.."
cmake --preset test -B build/sanitized --log-level=WARNING \
  -DCMAKE_CXX_FLAGS='-g1 -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS'
cmake --build build/sanitized --parallel "$(nproc)" \
  --target weft_tests derivative_tests group_tests weft_fuzz weft_fuzz_derivatives driver_tests driver_double
tests=(suite_on_{cpu,simulator,reference,driver_double,group_of_3} derivatives_on_{simulator,group} driver_failures
  what_groups_send peer_copies_on_driver_double random_{programs,derivatives}_on_simulator random_programs_on_group_of_{3,7}
  random_derivatives_on_group)
export ASAN_OPTIONS=allocator_may_return_null=1 # One test asks for more memory than there is.
ctest --test-dir build/sanitized --parallel "$(nproc)" --output-on-failure --tests-regex "^($(IFS='|' && echo "${tests[*]}"))\$"
