#!/usr/bin/env bash
# Breaks kernels on purpose, between the disassembler and the interpreter, and shows that each break is reported.
# Usage: plant.sh WEFT_COUNTS FIGURES
set -euo pipefail
counts=$1 figures=$2 work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export WEFT_CACHE_DIR=/dev/null REAL_NVDISASM=${WEFT_NVDISASM:-nvdisasm} WEFT_NVDISASM=$work/nvdisasm
printf '#!/bin/sh\n"$REAL_NVDISASM" "$@" | sed -E "$EDIT"\n' >"$WEFT_NVDISASM"
chmod +x "$WEFT_NVDISASM"

# expect_failure MESSAGE COMMAND...
expect_failure() {
  if "${@:2}" >"$work/log" 2>&1; then echo "missed: $1" && exit 1; fi
  grep -F -- "$1" "$work/log" || { echo "expected: $1" && cat "$work/log" && exit 1; }
}

# plant WORKLOAD EDIT MESSAGE
plant() { EDIT=$2 expect_failure "$3" "$counts" --quick "$1"; }

EDIT='' "$counts" --quick saxpy
plant saxpy 's/FADD /FMUL /' '`saxpy`: weft gave a wrong result'
plant dot 's/SHFL.DOWN/SHFL.UP/' '`dot`: weft gave a wrong result'
plant saxpy 's/FMUL /FMULX /' 'the instruction FMULX is not known'
plant saxpy 's/FMUL /FMUL.D2 /' 'the suffix D2 of FMUL is not known'
plant saxpy 's/SR_TID.X/SR_SMID/' 'the special register SR_SMID is not known'
plant saxpy 's/(STG.E.128 .*\.64)\]/\1+0x4]/' 'are misaligned'
plant saxpy 's/(LDG.E.128.*\.64)\]/\1+0x7ffff0]/' 'outside every allocation'
plant saxpy 's/STG.E.128/STG.E.64/' '`saxpy`: vector accesses were split'

# A count that has grown is one whose recorded figure is lower. The record must be of the NVRTC that is here.
cp "$figures" "$work/figures.md"
EDIT='' "$counts" --quick --record --figures "$work/figures.md" saxpy
sed -E -i 's/^(\| `saxpy` +\| weft( *\|[^|]*){3}\|)[^|]*/\1 0.1 /' "$work/figures.md"
EDIT='' expect_failure 'but 0.1 is recorded' "$counts" --quick --figures "$work/figures.md" saxpy
echo "Every planted fault was reported."
