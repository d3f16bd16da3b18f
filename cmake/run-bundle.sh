#!/usr/bin/env bash
# Runs the bundle's steps on a machine with a GPU. It needs the CUDA driver and NVRTC there, but no compiler.
set -uo pipefail
bundle=$(cd "$(dirname "$0")" && pwd)

# In order of value. Their limits, in seconds, add up to less than ten minutes.
default_steps=(calibrate tests programs peers examples bench sanitizer python)
declare -A limits=([calibrate]=20 [tests]=130 [programs]=100 [peers]=110 [examples]=40 [bench]=100 [sanitizer]=30 [python]=40
  [tune]=570)
# These do as much as fits in their time, so it is no failure if they reach their limit.
declare -A open_ended=([peers]=1 [sanitizer]=1 [python]=1)

usage() {
  cat <<END
usage: run [--steps STEP,...] [--limit STEP=SECONDS]... [--size LOG2] [FOLDER]

  calibrate  ${limits[calibrate]} s	copies, L2 and atomics; a launch, a graph's node, a round trip, and transfers
  tests      ${limits[tests]} s	the suite; graphs, wrapped streams and memory, cuBLAS, DLPack and Thrust
  programs   ${limits[programs]} s	whole programs, such as GPT-2
  peers      ${limits[peers]} s	PyTorch, JAX and torch.compile on the same programs
  examples   ${limits[examples]} s	the examples, random programs, and sizes past 32 bits
  bench      ${limits[bench]} s	the benchmarks beside Thrust and CUB, and the overheads
  sanitizer  ${limits[sanitizer]} s	the suite under compute-sanitizer
  python     ${limits[python]} s	PyTorch, JAX, CuPy and torch.compile on the rows that bench left
  tune       ${limits[tune]} s	the sweep of the tunings, which runs only if --steps names it

FOLDER (results) gets report.txt, with all output, and programs.json and kernels.json, with the timings. A step is
stopped at its limit. All but peers, sanitizer and python must finish, and may also use time that earlier steps left.
Kernels are timed on 2^LOG2 elements (2^26), and below 2^20 whole programs take their small sizes. WEFT_DEVICE may name
another device.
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
  local log=$scratch/$1.txt start=$SECONDS
  cd "$scratch" || return 1 # some examples draw pictures
  if "${@:2}" >"$log" 2>&1; then
    echo "passed  $1, in $((SECONDS - start)) s"
    if [[ $(<"$log") == *[Ss]kip* ]]; then tail -n 40 "$log"; fi
  else
    printf 'FAILED  %s, with status %s:\n%s\n' "$1" "$?" "$(tail -n 400 "$log")"
    : >"$scratch/failed" # in case the step is stopped before it can say so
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
        if [[ -e $scratch/bin/$program ]]; then echo "$program $program"; else echo "skipped $program: it was not built" >&2; fi
      done
    fi
    echo "random_programs weft_fuzz 10 200"
    suite_jobs ''
  } | run_jobs
}

step_programs() {
  local options=()
  ((size >= 20)) || options=(--small)
  weft_programs "${options[@]}" --json "$results/programs.json"
}

# The arguments are a script, the file of timings that it adds to, and its options.
run_python() {
  [[ -e $2 ]] || { echo "no earlier step has left ${2##*/}" && return $skipped; }
  python3 -c 'import numpy' 2>/dev/null || { echo "there is no python3 with NumPy" && return $skipped; }
  # The peers bring their own OpenMP and CUDA runtime, which the bundle's must not hide.
  LD_LIBRARY_PATH=$own_libraries PYTHONDONTWRITEBYTECODE=1 python3 "$bundle/$1" "${@:2}"
}

step_peers() { run_python peers.py "$results/programs.json" --seconds "$limit"; }

step_examples() {
  {
    for example in "$scratch"/examples/*; do echo "${example##*/} ${example##*/}"; done
    for seed in 0 50 100 150; do echo "random_programs_$seed weft_fuzz 50 $seed"; done
    echo "large weft_tests [large]"
  } | run_jobs
}

step_bench() { weft_bench --size "$size" --json "$results/kernels.json" && weft_overhead; }

step_tune() { weft_tune "$size"; }

step_sanitizer() {
  [[ $WEFT_DEVICE == cuda* ]] || { echo "the device is not a GPU" && return $skipped; }
  command -v compute-sanitizer >/dev/null || { echo "compute-sanitizer is not on PATH" && return $skipped; }
  # On some virtual machines it refuses every device.
  local trial
  trial=$(compute-sanitizer vector_add 2>&1)
  [[ $trial != *'Device not supported'* ]] || { echo "compute-sanitizer does not support this device" && return $skipped; }
  # Some tests make the driver refuse a call on purpose.
  suite_jobs sanitized_ compute-sanitizer --error-exitcode 1 --report-api-errors no | run_jobs
}

step_python() { run_python python_peers.py "$results/kernels.json"; }

refuse() { echo "run: $1" >&2 && usage 2 >&2; }
require_step() { [[ -n $1 && -n ${limits[$1]:-} ]] || refuse "there is no step '$1'"; }

steps=("${default_steps[@]}") size=26 results=results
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
    *) results=$1 ;;
  esac
  shift
done
((${#steps[@]} != 0)) || refuse "--steps names no step"
for step in "${steps[@]}"; do require_step "$step"; done
[[ $size =~ ^([12][0-9]|30)$ ]] || refuse "the size '$size' is not from 10 to 30"

[[ $results == /* ]] || results=$PWD/$results
report=$results/report.txt
mkdir -p "$results" && : >"$report" || exit 2
scratch=$(mktemp -d) || exit 2
# A step that is stopped may leave the draft of a file of timings.
trap 'rm -rf "$scratch" "$results"/{programs,kernels}.json.draft' EXIT
tar --extract --gzip --no-same-owner --file "$bundle/programs.tar.gz" --directory "$scratch" || exit 2
export bundle scratch results size limit WEFT_DEVICE=${WEFT_DEVICE:-cuda}
export PATH=$scratch/bin:$scratch/examples:$PATH:${CUDA_HOME:-/usr/local/cuda}/bin
export own_libraries=${LD_LIBRARY_PATH:-}
export LD_LIBRARY_PATH=$bundle/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export -f run_jobs run_job run_python suite_jobs "${steps[@]/#/step_}"

say() { echo "$*" | tee -a "$report"; }

outcomes=() failures=0 spare=0
for step in "${steps[@]}"; do
  say "== $step"
  start=$SECONDS limit=${limits[$step]}
  [[ -n ${open_ended[$step]:-} ]] || limit=$((limit + (spare > 0 ? spare : 0)))
  rm -f "$scratch/failed"
  timeout --kill-after=2 "$limit" bash -o pipefail -c "step_$step" </dev/null 2>&1 | tee -a "$report"
  case ${PIPESTATUS[0]} in
    0) outcome=passed ;;
    "$skipped") outcome=skipped ;;
    124 | 137)
      if [[ -e $scratch/failed ]] || ((SECONDS - start < limit)); then # 137 is also a kill for want of memory
        outcome=FAILED
      elif [[ -n ${open_ended[$step]:-} ]]; then
        outcome="cut short at its limit, so the rest was skipped"
      else
        outcome="STOPPED at its limit"
      fi
      ;;
    *) outcome=FAILED ;;
  esac
  if [[ $outcome == FAILED || $outcome == STOPPED* ]]; then failures=$((failures + 1)); fi
  spare=$((spare + limits[$step] - (SECONDS - start)))
  outcomes+=("$step: $outcome, after $((SECONDS - start)) s")
  say "${outcomes[-1]}"
done
say "== summary"
for outcome in "${outcomes[@]}"; do say "$outcome"; done
say "$failures steps failed"
((failures == 0))
