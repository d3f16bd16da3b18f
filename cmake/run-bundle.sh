#!/usr/bin/env bash
# Runs the bundle's tests, examples and benchmarks, and writes a report. Usage: run [REPORT]
# The device is the GPU, unless WEFT_DEVICE names another.
set -uo pipefail
bundle=$(cd "$(dirname "$0")" && pwd)
report=${1:-report.txt}
export LD_LIBRARY_PATH=$bundle/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} WEFT_DEVICE=${WEFT_DEVICE:-cuda}
failures=0
: >"$report"

step() {
  echo "== ${*#"$bundle/"}" | tee -a "$report"
  "$@" 2>&1 | tee -a "$report" || { failures=$((failures + 1)) && echo FAILED | tee -a "$report"; }
}

step "$bundle/bin/weft_tests"
step "$bundle/bin/weft_tests" '[large]'
for example in "$bundle"/examples/*; do step "$example"; done
step "$bundle/bin/weft_fuzz" 200
step "$bundle/bin/weft_bench" --json "$report.json"
if python3 -c 'import numpy' 2>/dev/null; then step python3 "$bundle/python_peers.py" "$report.json"; fi
step "$bundle/bin/weft_overhead"
if [[ $WEFT_DEVICE == cuda* ]] && command -v compute-sanitizer >/dev/null; then
  step compute-sanitizer --error-exitcode 1 "$bundle/bin/weft_tests"
else
  echo "== compute-sanitizer: skipped" | tee -a "$report"
fi
echo "$failures steps failed" | tee -a "$report"
((failures == 0))
