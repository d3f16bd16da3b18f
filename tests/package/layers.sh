#!/usr/bin/env bash
# Checks which folder of include/weft may include which. Every folder may include itself and core.
set -euo pipefail
cd "$(dirname "$0")/../../include/weft"
engine='ir plan kernel machine schedules runtime exec'
declare -A allowed=(
  [core]= [files]= [ir]= [runtime]= [lang]='ir kernel' [plan]=ir [kernel]=ir [machine]='ir kernel'
  [schedules]='ir plan kernel' [exec]=$engine
  [backends/cuda]=$engine [backends/cpu]=$engine [backends/simulator]=$engine [backends/reference]=$engine
  [api]="$engine lang backends files" [interop]='lang api weft'
)
status=0
for folder in "${!allowed[@]}"; do
  pattern="core $folder ${allowed[$folder]}"
  pattern=${pattern% }
  if grep -r '#include "weft/' "$folder" | grep -Ev "#include \"weft/(${pattern// /|})[/.]"; then status=1; fi
done
exit $status
