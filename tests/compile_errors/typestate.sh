#!/usr/bin/env bash
# Checks that clang warns of a handle that is used after it was consumed, and of nothing else. Usage: typestate.sh CLANG [FLAG...]
set -euo pipefail
command -v "$1" >/dev/null || { echo no clang++ && exit 77; }
warnings=$("$@" -std=c++20 -DWEFT_COMPILED -Wconsumed -fsyntax-only -x c++ - 2>&1 <<'END' | grep -E '(warning|error):' | cut -d: -f1,2 | xargs
#include <weft/weft.hpp>
void consumed(const weft::Device& gpu) {
  weft::Buffer<int> x = weft::upload(gpu, {1, 2});
  (void)weft::download(x);
  weft::Buffer<int> y = weft::synchronize(weft::launch(gpu, weft::use(x) + 1));
  weft::release(std::move(x));
  (void)x.size();
  (void)weft::download(x);
  weft::release(std::move(x));
  weft::release(std::move(y));
}
END
)
echo "warnings at: $warnings"
[[ $warnings == '<stdin>:7 <stdin>:8 <stdin>:9' ]]
