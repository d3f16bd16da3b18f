#!/usr/bin/env bash
# Checks that what worked at the last release still does: that commit's examples, tests and manual are built against
# today's headers and run, and the files that each release saves are loaded. They are changed only where
# released/excused.txt says. The examples are built in both modes, and the tests with `weft::compiled`, or in both too.
# Usage: released.sh BUILD_FOLDER [header_only]. The folder has today's engine and driver double. JOBS limits the
# compilers that run at once.
set -euo pipefail
first=84e4ecd0af45a7511f917ed93ec7b473b69bcac0   # 0.1.0
release=edc94ca87c93c7a67bf8d39dc3650eb92e48a6b4 # 0.2.0
[[ $# == 1 || ($# == 2 && $2 == header_only) ]] || { echo "usage: $0 BUILD_FOLDER [header_only]" >&2 && exit 2; }
built=$(realpath "$1")
test_modes=(compiled "${@:2}")
source=$(cd "$(dirname "$0")/../.." && pwd)
work=$source/build/released
old=$work/$release

for commit in $first $release; do
  if ! git -C "$source" cat-file -e "$commit^{commit}" 2>/dev/null; then
    echo "skipped: this checkout lacks commit $commit; a shallow clone gets it by git fetch --unshallow"
    exit 77
  fi
done
rm -rf "$work/fresh"
mkdir -p "$work/fresh" "$work/$first" "$old"
git -C "$source" archive $first include | tar -x -C "$work/$first"
git -C "$source" archive $release | tar -x -C "$work/fresh"

while read -r file && read -r name && read -r entry && read -r edit; do
  grep -qF -- "$entry" "$source/CHANGELOG.md" || { echo "CHANGELOG.md does not say: $entry" && exit 1; }
  start=$(grep -nF -m 1 -- "$name" "$work/fresh/$file" | cut -d : -f 1) || { echo "$file does not have: $name" && exit 1; }
  sed -i "$start,/^}/{$edit"$'\n}' "$work/fresh/$file"
  echo "excused  $name: $entry"
done < <(grep -v -e '^#' -e '^$' "$source/tests/package/released/excused.txt")

# Writes a file only if it differs, so that a second run builds only what has changed.
update() { cat >"$1.new" && if cmp -s "$1.new" "$1"; then rm "$1.new"; else mv "$1.new" "$1"; fi; }
(cd "$work/fresh" && find . -type d -printf "$old/%P\0") | xargs -0 mkdir -p
while read -r file; do update "$old/$file" <"$work/fresh/$file"; done < <(find "$work/fresh" -type f -printf '%P\n')

# Most of a program's time to compile goes to what they all share. So they are in one file, a namespace each, and the name
# by which it is run picks one.
examples=("$old"/examples/*.cpp "$old/examples/standalone/main.cpp")
programs=("${examples[@]}" "$old/tests/process/probe.cpp" "$source/tests/package/saved_files.cpp")
name_of() { if [[ $1 == */main.cpp ]]; then basename "$(dirname "$1")"; else basename "$1" .cpp; fi; }
{
  echo '#include <weft/weft.hpp>'
  grep -h '^#include' "${programs[@]}"
  for file in "${programs[@]}"; do printf 'namespace of_%s {\n#include "%s"\n}\n' "$(name_of "$file")" "$file"; done
  echo 'int call(int (*program)(), int, char**) { return program(); }'
  echo 'int call(int (*program)(int, char**), int argc, char** argv) { return program(argc, argv); }'
  echo 'int main(int argc, char** argv) {'
  for file in "${programs[@]}"; do
    printf '  if (std::string_view(argv[0]).ends_with("/%s")) return call(of_%s::main, argc, argv);\n' "$(name_of "$file")"{,}
  done
  echo '  return 2;'
  echo '}'
} | update "$work/programs.cpp"

cmake -S "$source/tests/package/released" -B "$work/build" -G Ninja --log-level=WARNING -DOLD="$old" -DFIRST="$work/$first" \
  -DPROGRAMS="$work/programs.cpp" -DENGINE="$built/libweft_compiled.a"
cmake --build "$work/build" --parallel "${JOBS:-$(nproc)}" \
  --target save_{FIRST,OLD} {compiled,header_only}_programs "${test_modes[@]/%/_tests}" -- -k 0

export WEFT_CACHE_DIR=$built/cache # Today's tests have compiled most of these kernels.
rm -rf "$work/run"
mkdir -p "$work/run"/{FIRST,OLD}
cd "$work/run"
passed=0 failed=0

# check TITLE COMMAND... shows the command's last line, or all that it printed if it fails.
check() {
  if "${@:2}" >output 2>&1; then
    passed=$((passed + 1))
    echo "passed   $1: $(grep . output | tail -n 1 | cut -c -80)"
  else
    failed=$((failed + 1))
    echo "FAILED   $1" && cat output
  fi
}

for saver in FIRST OLD; do check "a release saves its files" "$work/build/save_$saver" save $saver; done
for mode in compiled header_only; do
  bin=$work/build/$mode
  cp "$built/bin/libdriver_double.so" "$bin"
  for file in "${programs[@]}"; do ln -f "$bin/programs" "$bin/$(name_of "$file")"; done
  check "$mode: the files of 0.1.0 load" "$bin/saved_files" load FIRST
  check "$mode: the files of 0.2.0 load" "$bin/saved_files" load OLD
  for file in "${examples[@]}"; do
    name=$(name_of "$file")
    if [[ $name == gpt2 ]]; then echo "skipped  $mode: example gpt2 builds, but needs a download to run" && continue; fi
    check "$mode: example $name" "$bin/$name"
  done
done

# suite FILTER DEVICE [WRAPPER...] runs the tests that a filter of Catch2 picks.
suite() { WEFT_DEVICE=$2 "${@:3}" "$bin/tests" --filenames-as-tags --warn NoTests "$1"; }

# Prints the filter for the tests of some folders, but for the hidden ones.
files_in() {
  (cd "$old/tests" && grep -rlP '^(TEMPLATE_)?TEST_CASE\((?!.*"\[\.)' "$@") | xargs basename -s .cpp | sed 's/.*/[#&]~[.]/' | paste -s -d ,
}

for mode in "${test_modes[@]}"; do
  bin=$work/build/$mode
  # The interpreters are too slow header-only, where they are not optimised.
  devices=(cpu)
  if [[ $mode == compiled ]]; then devices+=(simulator reference); fi
  for device in "${devices[@]}"; do
    check "$mode: suite on $device" suite "$(files_in language engine kernels derivatives)" "$device"
  done
  check "$mode: manual" suite "[#manual_test]" simulator
  check "$mode: accuracy" suite "[functions],[sums]" cpu
  check "$mode: other libraries" suite "$(files_in interop)" cpu
  check "$mode: groups" suite "[#group_test]~[.]" reference
  check "$mode: processes" suite "[#process_test]" reference
  check "$mode: limits" suite "[#strain_test]" cpu env WEFT_THREADS=2 prlimit --as=2000000000 --cpu=240
done

echo "$passed checks passed and $failed failed"
((failed == 0))
