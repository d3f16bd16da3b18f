#!/usr/bin/env bash
# Runs the bundle's steps on a machine with a GPU. It needs the CUDA driver and NVRTC there, but no compiler.
set -uo pipefail
bundle=$(cd "$(dirname "$0")" && pwd)

# In order of value. The limits, in seconds, add up to less than ten minutes.
all_steps=(calibrate tests examples bench tune sanitizer python)
declare -A limits=([calibrate]=15 [tests]=130 [examples]=45 [bench]=120 [tune]=120 [sanitizer]=60 [python]=90)

usage() {
  cat <<END
usage: run [--steps STEP,...] [--limit STEP=SECONDS]... [--size LOG2] [REPORT]

  calibrate  ${limits[calibrate]} s	the speed of a copy, the latency of L2, the rate of atomics
  tests      ${limits[tests]} s	the suite; graphs, wrapped streams and memory, cuBLAS, DLPack and Thrust
  examples   ${limits[examples]} s	the examples, random programs, and sizes past 32 bits
  bench      ${limits[bench]} s	the benchmarks beside Thrust and CUB, and the overheads
  tune       ${limits[tune]} s	the sweep of the tunings
  sanitizer  ${limits[sanitizer]} s	the suite under compute-sanitizer
  python     ${limits[python]} s	PyTorch, JAX, CuPy and torch.compile on the rows that bench left

Each step appends to REPORT (report.txt) as it goes, and is stopped at its limit. Timings go to REPORT.json, and the
output of each test to REPORT.logs. Timed steps use 2^LOG2 elements (2^26). WEFT_DEVICE may name another device.
END
  exit "$1"
}

# Each line of the input is a name and a command. Several run at once, since most of their time goes to NVRTC.
run_jobs() {
  local cores
  cores=$(nproc)
  xargs -P $((cores < 8 ? cores : 8)) -L 1 bash -c 'run_job "$@"' run_job
}

run_job() {
  local log=$report.logs/$1.txt start=$SECONDS
  cd "$report.logs" || return 1 # some examples draw pictures
  if "${@:2}" >"$log" 2>&1; then
    echo "passed  $1, in $((SECONDS - start)) s"
  else
    printf 'FAILED  %s, with status %s:\n%s\n' "$1" "$?" "$(tail -n 40 "$log")"
    return 1
  fi
}

# The suite, as one job for each of its source files. The arguments are a prefix for the names, and one for the commands.
suite_jobs() {
  local file
  while read -r file; do echo "$1$file ${*:2} weft_tests -# [#$file]~[.]"; done <"$bundle/suite.txt"
}

# A step that returns this has not run.
export skipped=77

step_calibrate() { weft_calibrate "$size"; }

step_tests() {
  {
    if [[ $WEFT_DEVICE == cuda* ]]; then
      for program in foreign_tests dlpack_tests thrust_tests; do
        if [[ -e $bundle/bin/$program ]]; then echo "$program $program"; else echo "skipped $program: it was not built" >&2; fi
      done
    fi
    echo "random_programs weft_fuzz 10 200"
    suite_jobs ''
  } | run_jobs
}

step_examples() {
  tar --extract --gzip --file "$bundle/examples.tar.gz" --directory "$unpacked" || return
  {
    for example in "$unpacked"/examples/*; do echo "${example##*/} ${example##*/}"; done
    for seed in 0 50 100 150; do echo "random_programs_$seed weft_fuzz 50 $seed"; done
    echo "large weft_tests [large]"
  } | run_jobs
}

step_bench() { weft_bench --size "$size" --json "$report.json" && weft_overhead; }

step_tune() { weft_tune "$size"; }

step_sanitizer() {
  [[ $WEFT_DEVICE == cuda* ]] || { echo "the device is not a GPU" && return $skipped; }
  command -v compute-sanitizer >/dev/null || { echo "compute-sanitizer is not on PATH" && return $skipped; }
  # Some tests make the driver refuse a call on purpose.
  suite_jobs sanitized_ compute-sanitizer --error-exitcode 1 --report-api-errors no | run_jobs
}

step_python() {
  [[ -e $report.json ]] || { echo "the step bench has left no rows" && return $skipped; }
  python3 -c 'import numpy' 2>/dev/null || { echo "there is no python3 with NumPy" && return $skipped; }
  python3 "$bundle/python_peers.py" "$report.json"
}

refuse() { echo "run: $1" >&2 && usage 2 >&2; }
require_step() { [[ -n $1 && -n ${limits[$1]:-} ]] || refuse "there is no step '$1'"; }

steps=("${all_steps[@]}") size=26 report=report.txt
while (($# != 0)); do
  case $1 in
    --steps) IFS=, read -ra steps <<<"${2:-}" && shift ;;
    --limit)
      [[ ${2:-} =~ ^(.*)=([1-9][0-9]*)$ ]] || refuse "'${2:-}' is not STEP=SECONDS"
      require_step "${BASH_REMATCH[1]}"
      limits[${BASH_REMATCH[1]}]=${BASH_REMATCH[2]} && shift
      ;;
    --size) size=${2:-} && shift ;;
    -h | --help) usage 0 ;;
    -*) refuse "there is no option $1" ;;
    *) report=$1 ;;
  esac
  shift
done
((${#steps[@]} != 0)) || refuse "--steps names no step"
for step in "${steps[@]}"; do require_step "$step"; done
[[ $size =~ ^([12][0-9]|30)$ ]] || refuse "the size '$size' is not from 10 to 30"

[[ $report == /* ]] || report=$PWD/$report
mkdir -p "$report.logs" && : >"$report" || exit 2
unpacked=$(mktemp -d) || exit 2
trap 'rm -rf "$unpacked"' EXIT
export bundle unpacked report size WEFT_DEVICE=${WEFT_DEVICE:-cuda}
export PATH=$bundle/bin:$unpacked/examples:$PATH:${CUDA_HOME:-/usr/local/cuda}/bin
export LD_LIBRARY_PATH=$bundle/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export -f run_jobs run_job suite_jobs "${all_steps[@]/#/step_}"

say() { echo "$*" | tee -a "$report"; }

outcomes=() failures=0
for step in "${steps[@]}"; do
  say "== $step"
  start=$SECONDS
  timeout --kill-after=2 "${limits[$step]}" bash -o pipefail -c "step_$step" </dev/null 2>&1 | tee -a "$report"
  case ${PIPESTATUS[0]} in
    0) outcome=passed ;;
    "$skipped") outcome=skipped ;;
    124 | 137) outcome="STOPPED at its limit" && failures=$((failures + 1)) ;;
    *) outcome=FAILED && failures=$((failures + 1)) ;;
  esac
  outcomes+=("$step: $outcome, after $((SECONDS - start)) s")
  say "${outcomes[-1]}"
done
say "== summary"
for outcome in "${outcomes[@]}"; do say "$outcome"; done
say "$failures steps failed"
((failures == 0))
