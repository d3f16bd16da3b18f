#!/usr/bin/env bash
# Holds the cost of compiling the README's dot product by a count, which no load on the machine can change: the
# megabytes that GCC allocates, which follow the code that it instantiates and optimises. measure.sh gives the times.
set -euo pipefail
cd "$(dirname "$0")/../.."
export LC_ALL=C
compiler=${CXX:-g++}
if [[ $("$compiler" -E -P -x c++ - <<<'__GNUC__ __clang__') != '12 __clang__' ]]; then
  echo "skipped: the limits are those of g++ 12"
  [[ -z ${WEFT_REQUIRE_TOOLKIT:-} ]] && exit 77
  exit 1
fi
status=0

# hold LABEL LIMIT FLAG...
hold() {
  local seconds megabytes
  read -r seconds megabytes < <("$compiler" -std=c++20 -O2 -Iinclude "${@:3}" -ftime-report -c -o /dev/null \
    benchmarks/build_time/dot.cpp 2>&1 | awk '$1 == "TOTAL" && $NF ~ /M$/ { print $3 + $4, $NF + 0 }')
  printf '%-16s %5d MB, where the limit is %d; %.1f processor seconds\n' "$1" "$megabytes" "$2" "$seconds"
  ((megabytes <= $2)) || status=1
}

hold weft::compiled 315 -DWEFT_COMPILED
hold header-only 1900
exit $status
