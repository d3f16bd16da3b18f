#!/usr/bin/env bash
# Checks that the manual mentions every name in namespace weft. Usage: names.sh CLANG [FLAG...]
set -euo pipefail
cd "$(dirname "$0")/../.."
command -v "$1" >/dev/null || { echo "no clang" && exit 77; }
# The compiler offers them as completions.
names=$(printf '#include <weft/autodiff.hpp>\n#include <weft/fft.hpp>\nint x = weft::\n' |
  "$@" -std=c++20 -DWEFT_COMPILED -fsyntax-only -Xclang -code-completion-at=-:3:15 -x c++ - |
  sed -nE 's/^COMPLETION: (\w+) .*/\1/p' | sort -u | grep -Ev '^(operator|detail|v0_|template)' || true)
(($(wc -l <<<"$names") > 300))
missing=$(comm -23 <(echo "$names") <(grep -ohE '\w+' README.md docs/*.md | sort -u) | grep -Ev '_(idx|dim)_[yz]$' || true)
[[ -z $missing ]] || { echo "not in the manual:" $missing && exit 1; }
