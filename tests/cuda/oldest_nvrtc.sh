#!/usr/bin/env bash
# Compiles a kernel of each GPU schedule with the oldest NVRTC that weft supports, which comes from NVIDIA's package on
# PyPI. Usage: oldest_nvrtc.sh NVRTC_CHECK FOLDER, where the folder holds no other package of NVIDIA's.
set -euo pipefail
library=$2/nvidia/cuda_nvrtc/lib/libnvrtc.so.12
[[ -f $library ]] ||
  python3 -m pip install --quiet --disable-pip-version-check --target "$2" nvidia-cuda-nvrtc-cu12==12.0.140
WEFT_NVRTC=$(realpath "$library") WEFT_REQUIRE_TOOLKIT=1 "$1" --schedules
