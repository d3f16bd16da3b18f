#!/usr/bin/env bash
# Runs real ranks on this machine. Usage: mpi.sh LAUNCHER TESTS EXAMPLE DRIVER_DOUBLE
set -euo pipefail
launcher=$1 tests=$2 example=$3 double=$4
# Open MPI refuses more ranks than cores, and the root user, unless it is told otherwise. MPICH ignores these.
export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe \
  OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_oob_tcp_if_include=lo
export WEFT_DEVICE=cpu

# on RANKS COMMAND... ends a job that hangs, with status 124.
on() {
  echo "== $1 ranks on $WEFT_DEVICE: ${*:3}"
  timeout 300 "$launcher" -n "$@"
}

# The ranks start with one empty cache, which they fill together.
cache=$(mktemp -d)
trap 'rm -rf "$cache"' EXIT
WEFT_CACHE_DIR=$cache on 2 "$tests" '[compile]'
WEFT_CACHE_DIR=$cache on 3 "$example"
"$example"

on 2 "$tests"
on 2 "$tests" '[host],[long]'
WEFT_DEVICE=reference on 5 "$tests"
WEFT_DEVICE=simulator on 2 "$tests" '[simulated]'
on 16 "$tests" '[capped]'
(
  export WEFT_DEVICE=cuda WEFT_CUDA_DRIVER=$double WEFT_NVRTC=$double DOUBLE_CAPABILITY='90 90'
  on 3 "$tests" '[gpus]'
)
on 3 "$tests" '[leaves]'

status=0
log=$(on 3 "$tests" '[dies]' 2>&1) || status=$?
if ((status == 0 || status == 124)) || [[ $log == *'the job goes on'* ]]; then echo "$log" && exit 1; fi
echo "== a rank that dies ends the job"
