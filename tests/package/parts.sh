#!/usr/bin/env bash
# Checks that each part of the compiled engine builds alone, as it does on a machine with many cores. It also
# builds them all with the transformations, since the linker would silently take two classes of one name for the same.
# Usage: parts.sh COMPILER [FLAG...]
set -euo pipefail
cd "$(dirname "$0")/../../include"
find weft -name '*.ipp' | while read -r part; do
  echo "#include \"$part\"" | "$@" -std=c++20 -DWEFT_COMPILED -fsyntax-only -x c++ -
done
{ printf '%s\n' weft/{weft,autodiff}.hpp && find weft/transforms -name '*.hpp' && find weft -name '*.ipp'; } |
  sed 's/.*/#include "&"/' | "$@" -std=c++20 -DWEFT_COMPILED -fsyntax-only -x c++ -
