#!/usr/bin/env bash
# Gathers the built tests, examples and benchmarks, stripped, with the libraries that another machine may lack.
set -euo pipefail
bundle=$1
rm -rf "$bundle"
mkdir -p "$bundle"/{bin,lib,examples}
cp build/test/bin/{weft_tests,weft_fuzz,foreign_tests,dlpack_tests} "$bundle/bin"
cp build/release/bin/{weft_calibrate,weft_programs,weft_bench,weft_tune,weft_overhead,libnull_driver.so} "$bundle/bin"
# It is built only where there is an nvcc.
if [[ -e build/test/bin/thrust_tests ]]; then cp build/test/bin/thrust_tests "$bundle/bin"; fi
# One example needs a download, and one needs MPI.
for name in $(basename -s .cpp examples/*.cpp | grep -vxE 'gpt2|distributed'); do cp "build/release/bin/$name" "$bundle/examples"; done
strip "$bundle"/{bin,examples}/*
ldd "$bundle"/{bin,examples}/* | awk '/lib(fmt|tbb|gomp|stb|Catch2|cudart)/ && !seen[$1]++ { print $3 }' |
  xargs -r cp -L -t "$bundle/lib"
# Each program holds a copy of the engine, and together they would take the bundle past its size.
tar --create --gzip --file "$bundle/programs.tar.gz" --directory "$bundle" --remove-files bin examples
# Catch2 takes a filter that matches nothing for a failure, so a file whose tests are all hidden is left out.
grep -lP '^TEST_CASE\((?!.*"\[\.)' tests/{language,engine,kernels}/*_test.cpp | xargs basename -s .cpp >"$bundle/suite.txt"
cp benchmarks/python_peers.py benchmarks/programs/*.py "$bundle"
cp cmake/run-bundle.sh "$bundle/run"
size=$(du -sm --apparent-size "$bundle" | cut -f1)
echo "$bundle is $size MiB; run $bundle/run on a machine with a GPU"
((size < 60))
