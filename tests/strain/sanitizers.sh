#!/usr/bin/env bash
# Builds the suites and the fuzzers with g++'s AddressSanitizer and UBSan, and runs them on each device that needs no GPU,
# and on groups. JOBS limits the compilers that run at once.
set -euo pipefail
cd "$(dirname "$0")/../.."
flags=(-g1 '-fsanitize=address,undefined' -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
# The tests' own files compile in little over half the time without UBSan's checks of pointers, and with
# AddressSanitizer's as calls.
flags+=('-fno-sanitize=null,alignment,vptr,pointer-overflow,object-size' --param=asan-instrumentation-with-call-threshold=0)
cmake --preset test -B build/sanitized --log-level=WARNING -DWEFT_SANITIZED=ON -DCMAKE_CXX_FLAGS="${flags[*]} ${CXXFLAGS:-}" \
  -DCMAKE_CXX_COMPILER=g++
cmake --build build/sanitized --parallel "${JOBS:-$(nproc)}" \
  --target weft_tests derivative_tests group_tests weft_fuzz weft_fuzz_derivatives driver_tests

export WEFT_CACHE_DIR=$PWD/build/test/cache     # The kernels are those of the plain build.
export ASAN_OPTIONS=allocator_may_return_null=1 # One test asks for more memory than there is.
ASAN_OPTIONS+=:quarantine_size_mb=32            # With the usual 256, a fifth of the time goes to page faults.
# g++ 12's runtime guesses the size of a loaded library's thread-local block, and at some addresses the leak check crashes.
ASAN_OPTIONS+=:intercept_tls_get_addr=0
export UBSAN_OPTIONS=print_stacktrace=1
cd build/sanitized/tests
export PATH=$PWD/../bin:$PATH
double=$PWD/../bin/libdriver_double.so
on_double=(WEFT_DEVICE=cuda WEFT_{CUDA_DRIVER,NVRTC,CUBLAS,CUFFT,CUSOLVER}="$double")
status=0

# check SETTING... PROGRAM [ARGUMENT]...
check() {
  local TIMEFORMAT='   %U + %S processor seconds'
  echo "== ${*//"$double"/double}"
  time env "$@" || status=1
}

check WEFT_DEVICE=simulator:2 weft_tests
check WEFT_DEVICE=cpu weft_tests
check WEFT_DEVICE=reference weft_tests
check WEFT_DEVICE=reference TEST_GROUP=3 weft_tests '~[one_device]~[.]'
# The simulator has run the GPU's schedules, so these are the files that reach the rest of the `cuda` back end.
check "${on_double[@]}" weft_tests --filenames-as-tags '[#buffers_test]~[.],[#streams_test]~[.],[#array_control_test]~[.],[libraries]~[.]'
check "${on_double[@]}" driver_tests
check "${on_double[@]}" 'DOUBLE_CAPABILITY=90 90 90' group_tests '[gpus]'
check WEFT_DEVICE=reference group_tests
check WEFT_DEVICE=simulator derivative_tests
check WEFT_DEVICE=reference TEST_GROUP=3 derivative_tests
check WEFT_DEVICE=simulator weft_fuzz 80 10000
check WEFT_DEVICE=reference TEST_GROUP=7 weft_fuzz 80 20000
check WEFT_DEVICE=simulator weft_fuzz_derivatives 30
check WEFT_DEVICE=reference TEST_GROUP=3 weft_fuzz_derivatives 30 100
exit $status
