#!/usr/bin/env bash
# Checks which folder of include/weft may include which. Every folder may include itself and core.
set -euo pipefail
cd "$(dirname "$0")/../../include/weft"
running='ir plan kernel codegen machine schedules runtime exec'
declare -A allowed=(
  [core]= [files]=runtime/system [ir]= [runtime]= [plan]=ir [kernel]=ir [codegen]=kernel [machine]=kernel
  [lang]='ops collectives batching' [derivatives]='ir ops collectives/views' [batching]='ir ops collectives/views' [ops]='ir collectives' [collectives]='ir ops plan schedules libraries backends/reference'
  [libraries]="$running backends/cpu backends/cuda"
  [schedules]='ir plan kernel' [exec]=$running
  [backends/cuda]="$running backends/backends" [backends/cpu]="$running backends/backends"
  [backends/simulator]="$running backends/backends" [backends/reference]="$running backends/backends"
  [distribution]='ir ops collectives/views schedules/neutral runtime exec engine/engine_api engine/groups'
  [engine]='ir ops runtime exec backends handwritten/definition distribution/device' [api]='lang engine files runtime/host_platform' [handwritten]="$running ops lang engine api"
  [interop]='api files weft runtime distribution/transport distribution/errors'
)
status=0
for folder in "${!allowed[@]}"; do
  pattern="core $folder ${allowed[$folder]}"
  pattern=${pattern% }
  if grep -r '#include "weft/' "$folder" | grep -Ev "#include \"weft/(${pattern// /|})[/.]"; then status=1; fi
done

# A system header that was first included under the engine's own optimisation level would pass that on to users.
if grep -rh --exclude-dir=interop '^#include <' . | grep -vxFf engine/header_only.hpp | sort -u | grep .; then
  echo "engine/header_only.hpp must list these too"
  status=1
fi
exit $status
