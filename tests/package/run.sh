#!/usr/bin/env bash
# Builds and runs a user's project outside the checkout. Usage: run.sh HOW TARGET COMPILER
# HOW is find_package, add_subdirectory, FetchContent, or plain for no CMake at all.
set -euo pipefail
how=$1 target=$2
export CXX=$3
source=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$source/tests/package" "$work/project"
cd "$work"

if [[ $how == plain ]]; then
  "$CXX" -std=c++20 -I"$source/include" -DFMT_HEADER_ONLY project/main.cpp project/dot.cpp -o app
  ./app
  exit
fi
if [[ $how == find_package ]]; then
  cmake -S "$source" -B staging
  cmake --install staging --prefix installed
  mv installed moved
fi
cmake -S project -B build -DHOW="$how" -DWEFT_SOURCE="$source" -DCMAKE_PREFIX_PATH="$work/moved" -DBUILD_TESTING=ON
[[ ! -e build/weft/tests && ! -e build/_deps/weft-build/tests ]]
cmake --build build --target "with_$target"
"build/with_$target"
