#!/usr/bin/env bash
# Gathers the built tests, examples and benchmarks, stripped, with the libraries that another machine may lack.
set -euo pipefail
bundle=$1
rm -rf "$bundle"
mkdir -p "$bundle"/{bin,lib,examples}
cp build/test/bin/{weft_tests,weft_fuzz} build/release/bin/{weft_bench,weft_tune,weft_overhead,libnull_driver.so} "$bundle/bin"
for source in examples/*.cpp; do cp "build/release/bin/$(basename "$source" .cpp)" "$bundle/examples"; done
strip "$bundle"/{bin,examples}/*
ldd "$bundle"/{bin,examples}/* | awk '/lib(fmt|tbb|gomp|stb|Catch2)/ { print $3 }' | sort -u | xargs -r cp -L -t "$bundle/lib"
cp benchmarks/python_peers.py "$bundle"
cp cmake/run-bundle.sh "$bundle/run"
size=$(du -sm "$bundle" | cut -f1)
echo "$bundle is $size MiB; run $bundle/run on a machine with a GPU"
((size < 60))
