#!/usr/bin/env bash
# Checks that the folders of include/weft form layers: each includes only itself and those before it in this list.
set -euo pipefail
cd "$(dirname "$0")/../../include/weft"
layers=(core ir builders transforms kernel nest schedules plan runtime exec backends libraries algorithms engine
  distribution files lang api handwritten)
status=0
allowed=
for folder in "${layers[@]}"; do
  allowed+=${allowed:+|}$folder
  if grep -r '#include "weft/' "$folder" | grep -Ev "#include \"weft/($allowed)/"; then status=1; fi
done

# The headers at the top and in interop/ are those that users include, and are above all the rest. linalg/ is written in
# weft, so it includes them as a user would.
if printf '%s\n' */ | grep -Evx "($allowed|interop|linalg)/"; then
  echo "that folder is in no layer"
  status=1
fi

# A system header that was first included under the engine's own optimisation level would pass that on to users.
if grep -rh --exclude-dir=interop '^#include <' . | grep -vxFf header_only.hpp | sort -u | grep .; then
  echo "header_only.hpp must list these too"
  status=1
fi
exit $status
