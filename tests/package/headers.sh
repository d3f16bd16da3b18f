#!/usr/bin/env bash
# Checks that each header compiles alone, without warnings. Those of interop/ need other libraries, and have their
# own tests. Usage: headers.sh COMPILER
set -euo pipefail
cd "$(dirname "$0")/../../include"
find weft -name '*.hpp' -not -path 'weft/interop/*' | sort | xargs -P "$(nproc)" -I HEADER bash -c \
  'echo "#include <$1>" | "$0" -std=c++20 -I. -DWEFT_COMPILED -Wall -Wextra -Wconversion -Werror -fsyntax-only -x c++ -' "$1" HEADER
