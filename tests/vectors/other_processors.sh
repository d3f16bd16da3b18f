#!/usr/bin/env bash
# Compiles the kernels of a test program for processors that this machine need not be. Usage: other_processors.sh PROGRAM
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# This stands in for the compiler. It also gives each source to the command in OTHER.
cat >"$work/clang++" <<'END'
#!/usr/bin/env bash
[[ $1 == -x ]] || exec clang++ "$@"
source=$(cat)
$OTHER -std=c++20 -O1 -w -c -o /dev/null -x c++ - <<<"$source" && exec clang++ "$@" -O0 <<<"$source"
END
chmod +x "$work/clang++"

export WEFT_DEVICE=cpu WEFT_CXX=$work/clang++ WEFT_CACHE_DIR=/dev/null
WEFT_VECTOR_BYTES=16 OTHER='clang++ --target=aarch64-linux-gnu' "$1" 'primitives*'
if [[ $(uname -m) == x86_64 ]]; then
  WEFT_VECTOR_BYTES=64 OTHER='g++ -march=x86-64-v4' "$1" 'primitives*'
  for compiler in g++ clang++; do WEFT_VECTOR_BYTES=64 OTHER="$compiler -march=sapphirerapids" "$1" 'gathers*'; done
fi
