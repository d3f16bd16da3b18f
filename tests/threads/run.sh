#!/usr/bin/env bash
# Runs the test of threads under ThreadSanitizer, on each device that needs no GPU. Usage: run.sh COMPILER WORK_FOLDER
set -euo pipefail
tests=$(cd "$(dirname "$0")/.." && pwd)
"$1" -std=c++20 -g1 -fsanitize=thread -DWEFT_CATCH_MAJOR=2 -DCATCH_CONFIG_MAIN -I"$tests" -I"$tests/../include" \
  "$tests/engine/threads_test.cpp" -lfmt -o "$2/threads_sanitized"
for device in cpu simulator reference; do
  # ThreadSanitizer cannot map its shadow under every randomised layout.
  WEFT_DEVICE=$device WEFT_THREADS=3 TSAN_OPTIONS=halt_on_error=1 setarch -R "$2/threads_sanitized"
done
