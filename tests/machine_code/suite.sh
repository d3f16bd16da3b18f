#!/usr/bin/env bash
# Runs the suite and some random programs through the real NVRTC, as sm_90 machine code. Usage: suite.sh BUILD_FOLDER
set -euo pipefail
if ! command -v "${WEFT_NVDISASM:-nvdisasm}" >/dev/null; then
  echo "no nvdisasm; ./dev test all installs it"
  [[ -z ${WEFT_REQUIRE_TOOLKIT:-} ]] && exit 77
fi
# The suite has left its sources here as it ran on the driver double, and most are the same now.
"$1/bin/disassemble_ahead" "$1/tests/kernels"
export WEFT_DEVICE=cuda WEFT_CUDA_DRIVER=$1/bin/libmachine_code.so WEFT_CUBLAS=$1/bin/libmachine_code.so
export WEFT_CUFFT=$WEFT_CUBLAS
"$1/bin/wmma_products"
"$1/bin/weft_tests"
"$1/bin/foreign_tests"
"$1/bin/weft_fuzz" 10 40
