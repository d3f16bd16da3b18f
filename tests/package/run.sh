#!/usr/bin/env bash
# Builds and runs a user's project outside the checkout. Usage: run.sh HOW COMPILER
# HOW is find_package, add_subdirectory or FetchContent; plain, for no CMake at all; or the example standalone or frames,
# or `examples` for both of those with one build of the engine.
set -euo pipefail
how=$1
export CXX=$2
source=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# What is precompiled runs with no compiler, and no folder to write in.
bare=(env -i WEFT_DEVICE=cpu WEFT_CXX=/missing TMPDIR=/missing)

install_weft() {
  cmake -S "$source" -B staging
  cmake --install staging --prefix installed
  mv installed moved
}

if [[ $how == examples || -d $source/examples/$how ]]; then
  install_weft
  if [[ $how == examples ]]; then names=(standalone frames); else names=("$how"); fi
  mkdir project
  for name in "${names[@]}"; do cp -r "$source/examples/$name" project; done
  printf '%s\n' 'cmake_minimum_required(VERSION 3.21)' 'project(examples C CXX)' >project/CMakeLists.txt
  printf 'add_subdirectory(%s)\n' "${names[@]}" >>project/CMakeLists.txt
  cmake -S project -B build -DCMAKE_PREFIX_PATH="$work/moved"
  cmake --build build
  if [[ $how != frames ]]; then build/standalone/standalone; fi
  if [[ $how == standalone ]]; then exit; fi
  "${bare[@]}" build/frames/from_c
  "${bare[@]}" /usr/bin/python3 project/frames/from_numpy.py build/frames/libframes.so
  exit
fi

cp -r "$source/tests/package" project
if [[ $how == plain ]]; then
  "$CXX" -std=c++20 -ffast-math -I"$source/include" -DFMT_HEADER_ONLY project/main.cpp project/dot.cpp -o app
  ./app
  # These two would compute under the user's flag.
  for device in reference simulator; do
    (WEFT_DEVICE=$device ./app || true) 2>&1 | grep "$device would give wrong results under -ffast-math"
  done
  exit
fi
if [[ $how == find_package ]]; then install_weft; fi
if [[ $how == FetchContent ]]; then
  # A repository of the files as they are now, which need not be committed.
  git init -q -b main repository
  git -C repository --work-tree="$source" add CMakeLists.txt LICENSE cmake include
  git -C repository -c user.name=test -c user.email=test@localhost commit -qm Snapshot
  source=$work/repository
fi
cuda=()
if [[ $how == find_package ]] && command -v nvcc; then cuda=(-DCMAKE_CUDA_COMPILER=nvcc -DCMAKE_CUDA_ARCHITECTURES=90); fi
cmake -S project -B build -DHOW="$how" -DWEFT_SOURCE="$source" -DCMAKE_PREFIX_PATH="$work/moved" -DBUILD_TESTING=ON "${cuda[@]}"
[[ ! -e build/weft/tests && ! -e build/_deps/weft-build/tests ]]
# Each of the two targets is tried from an installed package and from a checkout.
case $how in
  add_subdirectory) program=with_compiled ;;
  FetchContent) program=with_shared ;;
  *) program=with_weft ;;
esac
cmake --build build --target "$program"
if [[ $how == FetchContent ]]; then "${bare[@]}" "build/$program"; else "build/$program"; fi
if ((${#cuda[@]} != 0)); then cmake --build build --target by_nvcc; fi
