#!/usr/bin/env bash
# Runs a bundle with the interpreter of machine code as its GPU, and with no compiler on PATH. The times that it prints
# are the interpreter's, and mean nothing. Usage: rehearse.sh BUNDLE LIBRARY [ARGUMENT OF RUN]...
set -euo pipefail
bundle=$(realpath "$1") library=$(realpath "$2")
tools=$(mktemp -d)
trap 'rm -rf "$tools"' EXIT
for tool in bash dirname gzip mkdir mktemp nproc rm tail tar tee timeout xargs; do ln -s "$(command -v "$tool")" "$tools"; done
for python in python3 /usr/bin/python3; do
  if program=$("$python" -c 'import numpy, sys; print(sys.executable)' 2>/dev/null); then
    printf '#!%s\nexec %q "$@"\n' "$BASH" "$program" >"$tools/python3"
    break
  fi
done
# The real sanitizer needs a real driver. This one only takes its options, so that the step's jobs are rehearsed.
printf '#!%s\nwhile [[ $1 == --* ]]; do shift 2; done\nexec "$@"\n' "$BASH" >"$tools/compute-sanitizer"
find "$tools" -type f -exec chmod +x {} +
echo "A rehearsal on the interpreter of machine code, with a stand-in for compute-sanitizer: no time here is a GPU's."

limits=()
for step in calibrate tests programs peers examples bench tune sanitizer python; do limits+=(--limit "$step=3600"); done
PATH=$tools LD_PRELOAD=$library WEFT_CUDA_DRIVER=$library WEFT_CUBLAS=$library WEFT_CUFFT=$library WEFT_PYTHON_PEERS=NumPy \
  "$bundle/run" --size 12 "${limits[@]}" "${@:3}"
