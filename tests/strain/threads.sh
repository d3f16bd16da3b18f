#!/usr/bin/env bash
# Runs the test of threads under ThreadSanitizer, on each device that needs no GPU, and on a group.
# Usage: threads.sh BUILD_FOLDER
set -euo pipefail
export WEFT_THREADS=3 TSAN_OPTIONS=halt_on_error=1
for device in cpu simulator reference; do
  # ThreadSanitizer cannot map its shadow under every randomised layout.
  WEFT_DEVICE=$device setarch -R "$1/bin/threads_sanitized"
done
WEFT_DEVICE=cpu TEST_GROUP=2 setarch -R "$1/bin/threads_sanitized"
