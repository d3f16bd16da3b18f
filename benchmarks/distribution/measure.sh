#!/usr/bin/env bash
# Times two ranks of one thread each beside one process with two threads, and beside a stencil in hand-written MPI. The
# two sides take turns, so that drift hits both alike. Usage: measure.sh WEFT_RANKS [PROGRAM]...
set -euo pipefail
binary=$1
shift
turns=${TURNS:-5}
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

on_ranks() { WEFT_THREADS=1 mpirun --oversubscribe --bind-to none -np 2 "$binary" "$1"; }
on_threads() { WEFT_THREADS=2 mpirun --bind-to none -np 1 "$binary" "$1"; }
median() { printf '%s\n' "$@" | sort -g | sed -n "$((($# + 1) / 2))p"; }

# compare PROGRAM PEER_TITLE PEER_COMMAND...
compare() {
  local own=() peer=() seconds checksum wanted
  for ((turn = 1; turn <= turns; ++turn)); do
    echo "$1 beside $2: turn $turn of $turns" >&2
    read -r seconds checksum <<<"$(on_ranks "$1")" && own+=("$seconds")
    read -r seconds wanted <<<"$("${@:3}")" && peer+=("$seconds")
    [[ -n $checksum && $checksum == "$wanted" ]] || { echo "$1 gives '$checksum', but $2 gives '$wanted'" >&2 && exit 1; }
  done
  awk -v name="$1" -v title="$2" -v own="$(median "${own[@]}")" -v peer="$(median "${peer[@]}")" \
    'BEGIN { printf "%-8s two ranks %7.1f ms, %-12s %7.1f ms, ratio %.2f\n", name, 1e3 * own, title, 1e3 * peer, own / peer }'
}

(($# != 0)) || set -- heat poisson sparse sort
for program; do
  compare "$program" "two threads" on_threads "$program"
  if [[ $program == heat ]]; then compare heat "MPI by hand" on_ranks heat_by_hand; fi
done
