#!/usr/bin/env bash
# Checks that what worked at the last release still does: that commit's examples, tests and manual are built unchanged
# against today's headers and run, and the files that its headers save are loaded.
# Usage: released.sh [compiled] [header_only]. With no mode it checks both. JOBS limits the compilers that run at once.
set -euo pipefail
release=84e4ecd
source=$(cd "$(dirname "$0")/../.." && pwd)
work=$source/build/released
old=$work/$release
if (($# == 0)); then set -- compiled header_only; fi
for mode; do
  [[ $mode == compiled || $mode == header_only ]] || { echo "usage: $0 [compiled] [header_only]" >&2 && exit 2; }
done

if ! git -C "$source" cat-file -e "$release^{commit}" 2>/dev/null; then
  echo "skipped: this checkout lacks commit $release; a shallow clone gets it by git fetch --unshallow"
  exit 77
fi
mkdir -p "$old"
git -C "$source" archive "$release" | tar -x -C "$old"

# Writes a file only if it differs, so that a second run builds only what has changed.
update() { cat >"$1.new" && if cmp -s "$1.new" "$1"; then rm "$1.new"; else mv "$1.new" "$1"; fi; }

# Header-only, each source file compiles the engine. So there the programs share one file, a namespace each, and the
# name by which it is run picks one.
programs=("$old"/examples/*.cpp "$old/examples/standalone/main.cpp" "$old/tests/process/probe.cpp" "$source/tests/package/saved_files.cpp")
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

update "$work/CMakeLists.txt" <<END
cmake_minimum_required(VERSION 3.21)
project(released CXX)
set(today "$source")
set(old "$old")
$(for file in "${programs[@]}"; do printf 'list(APPEND names %s)\nlist(APPEND programs "%s")\n' "$(name_of "$file")" "$file"; done)
$(
  cat <<'FIXED'
find_package(fmt REQUIRED)
find_package(Threads REQUIRED)
add_subdirectory("${today}" weft)
add_subdirectory("${today}/tests/driver_double" driver_double)
find_package(Catch2 REQUIRED)
find_package(TBB REQUIRED)
find_library(STB_LIBRARY stb REQUIRED)

# The release compiled with these warnings, so a user who did the same must still be able to.
set(CMAKE_NO_SYSTEM_FROM_IMPORTED ON)
add_compile_options(-Wall -Wextra -Wconversion -Werror)
include_directories("${old}/examples" "${old}/tests")
# The simulator and the reference are interpreters, and too slow unoptimised.
target_compile_options(weft_compiled PRIVATE -O1)

add_library(harness INTERFACE)
target_compile_definitions(harness INTERFACE WEFT_CATCH_MAJOR=${Catch2_VERSION_MAJOR})
target_link_libraries(harness INTERFACE Catch2::Catch2 TBB::tbb)
file(GLOB pages "${old}/README.md" "${old}/docs/*.md")
add_custom_command(OUTPUT manual_test.cpp VERBATIM
  COMMAND "${CMAKE_COMMAND}" "-DPAGES=${pages}" -DOUTPUT=manual_test.cpp -P "${old}/tests/docs/extract.cmake")
file(GLOB suite "${old}/tests/language/*_test.cpp" "${old}/tests/engine/*_test.cpp" "${old}/tests/kernels/*_test.cpp")
list(APPEND suite "${old}/tests/interop/dlpack_test.cpp" "${old}/tests/interop/tbb_test.cpp" "${old}/tests/strain/strain_test.cpp"
  "${old}/tests/process/process_test.cpp" "${CMAKE_CURRENT_BINARY_DIR}/manual_test.cpp")
find_path(THRUST thrust/device_vector.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include include/cccl)
if(THRUST)
  target_include_directories(harness SYSTEM INTERFACE "${THRUST}" "${THRUST}/..")
  target_compile_definitions(harness INTERFACE THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP)
  list(APPEND suite "${old}/tests/interop/cccl_test.cpp")
else()
  message(WARNING "There is no CUDA toolkit, so the release's tests of Thrust are left out.")
endif()

function(add_program mode name)
  add_executable(${mode}_${name} ${ARGN})
  set_target_properties(${mode}_${name} PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${mode})
  target_link_libraries(${mode}_${name} PRIVATE ${library} "${STB_LIBRARY}")
  add_dependencies(${mode} ${mode}_${name})
endfunction()

function(add_mode mode library)
  add_custom_target(${mode} COMMAND "${CMAKE_COMMAND}" -E copy $<TARGET_FILE:driver_double> ${mode})
  add_program(${mode} tests "${old}/tests/support/main.cpp" ${suite})
  target_link_libraries(${mode}_tests PRIVATE harness)
  set_target_properties(${mode}_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)
  if(mode STREQUAL header_only)
    add_program(${mode} programs programs.cpp)
    return()
  endif()
  foreach(name source IN ZIP_LISTS names programs)
    add_program(${mode} ${name} "${source}")
  endforeach()
endfunction()
add_mode(compiled weft::compiled)
add_mode(header_only weft::weft)

add_executable(save_files "${today}/tests/package/saved_files.cpp")
target_include_directories(save_files PRIVATE "${old}/include")
target_compile_features(save_files PRIVATE cxx_std_20)
target_link_libraries(save_files PRIVATE fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
FIXED
)
END
cmake -S "$work" -B "$work/build" -G Ninja --log-level=WARNING
cmake --build "$work/build" --parallel "${JOBS:-$(nproc)}" --target save_files "$@" -- -k 0

export WEFT_CACHE_DIR=$work/cache
rm -rf "$work/run"
mkdir -p "$work/run/files"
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

# suite FILTER DEVICE [WRAPPER...] runs the tests that a filter of Catch2 picks.
suite() { WEFT_DEVICE=$2 "${@:3}" "$bin/tests" --filenames-as-tags --warn NoTests "$1"; }

# This test expects `allocate` to leave its memory unset, which CHANGELOG.md says it no longer does.
changed="stray and uninitialised accesses"
echo "skipped: $changed"

check "the release saves its files" "$work/build/save_files" save files
for mode; do
  bin=$work/build/$mode
  if [[ $mode == header_only ]]; then
    for file in "${programs[@]}"; do ln -f "$bin/programs" "$bin/$(name_of "$file")"; done
  fi
  check "$mode: its files load" "$bin/saved_files" load files
  for file in "$old"/examples/*.cpp "$old/examples/standalone/main.cpp"; do
    check "$mode: example $(name_of "$file")" "$bin/$(name_of "$file")"
  done
  # The interpreters are too slow header-only, where they are not optimised. The two modes share the kernels of `cpu`.
  devices=(cpu)
  if [[ $mode == compiled ]]; then devices+=(simulator reference); fi
  for device in "${devices[@]}"; do
    check "$mode: suite on $device" suite "~[.]~[#process_test]~[#strain_test]~[#manual_test]~[#dlpack_test]~[#cccl_test]~$changed" "$device"
  done
  check "$mode: manual" suite "[#manual_test]" simulator
  check "$mode: DLPack and Thrust" suite "[#dlpack_test],[#cccl_test]" cpu
  check "$mode: processes" suite "[#process_test]" reference
  check "$mode: limits" suite "[#strain_test]" cpu env WEFT_THREADS=2 prlimit --as=2000000000 --cpu=240
done

echo "$passed checks passed and $failed failed"
((failed == 0))
