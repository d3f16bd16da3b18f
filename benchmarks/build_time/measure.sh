#!/usr/bin/env bash
# Measures what weft costs to build: the README's dot product in both modes beside its Thrust twin, and the demo from a
# copy of the tree in which nothing is built. The status is 1 if a figure is past its limit.
set -euo pipefail
cd "$(dirname "$0")/../.."
export LC_ALL=C PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
status=0

# Replaces the terminal's last line, which an empty one erases. Logs and pipes get nothing.
show_progress() { if [[ -t 2 ]]; then printf '\r\033[K%s' "$1" >&2; fi; }

# seconds WHAT FORMAT COMMAND... prints the sum of the times that FORMAT, a TIMEFORMAT of bash's, names.
seconds() {
  local TIMEFORMAT=$2
  show_progress "$1 ..."
  { time "${@:3}" >"$work/log" 2>&1; } 2>"$work/time" || { show_progress '' && cat "$work/log" >&2 && exit 2; }
  show_progress ''
  awk '{ print $1 + $2 }' "$work/time"
}

# The processor time of the quickest of three compiles, since whatever else runs on the machine only adds to it.
compile_time() {
  for turn in 1 2 3; do
    seconds "compiling with $1, $turn of 3" '%U %S' "$@" -std=c++20 -O2 -c -o "$work/dot.o"
  done | sort -n | sed -n 1p
}

# judge FIGURE LIMIT ends the line.
judge() {
  if awk "BEGIN { exit !($1 <= $2) }"; then echo " (limit $2)"; else echo " (PAST THE LIMIT OF $2)" && status=1; fi
}

# compare LABEL LIMIT FLAG...
compare() {
  local own ratio
  own=$(compile_time "${CXX:-c++}" -Iinclude "${@:3}" benchmarks/build_time/dot.cpp)
  ratio=$(awk "BEGIN { print $own / $thrust }")
  printf '%-32s %5.1f processor seconds, %.2f times nvcc' "$1" "$own" "$ratio"
  judge "$ratio" "$2"
}

thrust=$(compile_time nvcc -arch=sm_90 benchmarks/build_time/dot_by_thrust.cu)
printf '%-32s %5.1f processor seconds\n' 'dot product by Thrust' "$thrust"
compare 'dot product, weft::compiled' 0.2 -DWEFT_COMPILED
compare 'dot product, header-only' 2.2

git ls-files -z | xargs -0 cp --parents -t "$work"
demo=$(seconds 'building and running the demo' '%R' env WEFT_CACHE_DIR="$work/cache" "$work/dev" demo)
printf '%-32s %5.1f seconds on %d cores' './dev demo from clean' "$demo" "$(nproc)"
judge "$demo" 60
exit $status
