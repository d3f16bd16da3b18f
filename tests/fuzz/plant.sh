#!/usr/bin/env bash
# Plants a fault in a pass, in a schedule and in the printer, each in a copy of the headers, and shows that the fuzzer
# finds it. Needs the test preset built.
set -euo pipefail
cd "$(dirname "$0")/../.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export WEFT_CACHE_DIR=$work/cache

# plant DEVICE HEADER RIGHT WRONG
plant() {
  rm -rf "$work/include"
  cp -r include "$work"
  local text
  text=$(<"include/weft/$2")
  [[ $text == *"$3"* ]] || { echo "$2 no longer has: $3" && exit 1; }
  printf '%s\n' "${text/"$3"/"$4"}" >"$work/include/weft/$2"
  find "$work/include" -name '*.ipp' -printf '#include "%p"\n' >"$work/engine.cpp"
  "${CXX:-c++}" -std=c++20 -DWEFT_COMPILED -I"$work/include" "$work/engine.cpp" \
    build/test/tests/CMakeFiles/weft_fuzz.dir/fuzz/fuzz.cpp.o -lfmt -o "$work/fuzz"
  if WEFT_DEVICE=$1 "$work/fuzz" 2000 >"$work/log"; then echo "missed: $2" && exit 1; fi
  echo "found in $2:"
  grep -E '^(seed|shrunk)' "$work/log"
}

plant simulator collectives/combining.hpp 'total = apply_operator(id, seed, total);' 'total = apply_operator(id, total, seed);'
plant simulator schedules/gpu/warp.hpp 'lane_of(monoid.b) >= distance' 'lane_of(monoid.b) > distance'
plant cpu codegen/print.ipp 'return a + " != 0";' 'return a + " > 0";'
