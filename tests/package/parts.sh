#!/usr/bin/env bash
# Checks that each part of the compiled engine builds alone, as it does on a machine with many cores.
# Usage: parts.sh COMPILER [FLAG...]
set -euo pipefail
cd "$(dirname "$0")/../../include"
find weft -name '*.ipp' | while read -r part; do
  echo "#include \"$part\"" | "$@" -std=c++20 -DWEFT_COMPILED -fsyntax-only -x c++ -
done
