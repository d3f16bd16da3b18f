#!/usr/bin/env bash
# Plants a fault in each pass, in a schedule and in the printer, and shows that a fuzzer finds each one. They all go in
# one copy of the headers, which is built once, and the variable PLANTED turns one of them on. Usage: plant.sh [NAME]...
set -euo pipefail
cd "$(dirname "$0")/../.."
work=build/planted
rm -rf "$work/include"
mkdir -p "$work"
cp -r include "$work"
export WEFT_CACHE_DIR=$work/cache
wanted=" $* "
searches=()

# plant NAME SEARCH HEADER RIGHT WRONG. In WRONG, @ stands for whether the fault is on.
plant() {
  local text wrong=${5//@/planted(\"$1\")}
  text=$(<"$work/include/weft/$3")
  [[ $text == *"$4"* ]] || { echo "$3 no longer has: $4" && exit 1; }
  printf '%s\n' "${text/"$4"/"$wrong"}" >"$work/include/weft/$3"
  if [[ $wanted == '  ' || $wanted == *" $1 "* ]]; then searches+=("$1 $2"); fi
}

simulated="WEFT_DEVICE=simulator $work/fuzz"
compiled="WEFT_DEVICE=cpu $work/fuzz"
interpreted="WEFT_DEVICE=reference $work/fuzz"
grouped="WEFT_DEVICE=reference TEST_GROUP=3 $work/fuzz"
spelt="WEFT_DEVICE=simulator $work/spellings"
spelt_for_cpu="WEFT_DEVICE=cpu $work/spellings"
tiled="WEFT_DEVICE=simulator $work/pipelines"
banded="WEFT_DEVICE=cpu $work/pipelines"
differentiated="WEFT_DEVICE=reference $work/derivatives"

plant seeds "$simulated" algorithms/combining.hpp 'apply_operator(id, seed, total);' \
  '@ ? apply_operator(id, total, seed) : apply_operator(id, seed, total);'
plant warp_scan "$simulated" schedules/gpu/warp.hpp 'only_if(lane >= half)' 'only_if(lane >= half + (@ ? 1 : 0))'
plant narrow_quotient "$simulated" kernel/builder.hpp '((magic - 1) >> 32) + 1)' '((magic - 1) >> 32) + (@ ? 0 : 1))'
plant fault_kinds "$simulated" schedules/scalar_lowering.hpp 'context_.faults, node.attribute,' \
  'context_.faults, @ ? FaultCode{FaultKind::bad_count, 2, 0}.packed() : node.attribute,'
plant printer "$compiled" kernel/print/vector_values.hpp 'own(which) + " != 0"' 'own(which) + (@ ? " > 0" : " != 0")'
plant widen "$compiled" kernel/vector/widen.hpp 'variation_->is_partial(id)' 'variation_->is_partial(id) && !@'
plant hoist "$simulated" plan/hoisting.hpp '{has_cells, value,' '{@ ? add_constant(graph_, ScalarType::boolean, 0) : has_cells, value,'
plant join_pieces "$simulated" plan/join_pieces.hpp 'k == axis ? add' 'k == axis && !@ ? add'
plant tile_time "$simulated" plan/stages/tile_time.hpp 'iterations_left = add' 'iterations_left = @ ? counted_->end : add'
plant row_tiling "$simulated" plan/stages/row_tiling.hpp 'by_row ? Grain::row' 'by_row || @ ? Grain::row'
plant fold_tiling "$simulated" plan/stages/fold_tiling.hpp '{no_id, splice.cell_position}' '{no_id, @ ? splice.own.column : splice.cell_position}'
plant make_stages "$simulated" plan/stages/make_stages.hpp 'readers_[slot] != reads[slot]' '(readers_[slot] != reads[slot] && !@)'
plant find_stencils "$tiled" plan/stages/find_stencils.hpp 'neighbour_profile(edge, offset) == profile' \
  '(neighbour_profile(edge, offset) == profile || (@ && edge == Edge::clamp))'
plant halo_growth "$tiled" schedules/gpu/stage_tile.hpp '(pattern.most_iterations - 1) *' '(@ ? 0 : pattern.most_iterations - 1) *'
plant shrinking "$tiled" schedules/gpu/stages.hpp '(1 + region.shortfall[axis])' '(@ ? 1 : 1 + region.shortfall[axis])'
plant sliced_stages "$tiled" plan/stages/sliced_stages.hpp 'p_.number(step - 1)' 'p_.number(@ ? 0 : step - 1)'
plant split_updates "$tiled" plan/loops/split_updates.hpp 'p_.at_least(length, 1)' 'p_.at_least(length, @ ? 2 : 1)'
plant wavefront "$banded" exec/stages/wavefront.hpp 'if (own.is_write != 0) waiting' 'if (own.is_write != 0 && !@) waiting'
plant convert_ifs "$simulated" plan/if_conversion.hpp '{element(test, 0), element(a, field),' '{element(test, 0), element(@ ? b : a, field),'
plant tile_products "$tiled" plan/tile_products.hpp 'add_constant(graph, ScalarType::boolean, 1)' 'add_constant(graph, ScalarType::boolean, !@)'
plant bands "$tiled" plan/bands/band_loop.hpp 'index[axis] = p_.plus(first_, index[axis]);' 'if (!@) index[axis] = p_.plus(first_, index[axis]);'
plant merge_permutes "$simulated" plan/merge_permutes.hpp 'type, width + field}' 'type, width + (@ ? 0 : field)}'
plant fold_through_filters "$spelt" plan/fold_through_filters.hpp '0 : neutral[field]' '0 : neutral[field] + (@ ? 1 : 0)'
plant merge_slices "$spelt" plan/merge_slices.hpp 'before[k] == after[k]' 'before[k] == after[k] || @'
plant split_axes "$spelt" nest/transformations.hpp 'if (!is_divided) return;' 'if (!is_divided || @) return;'
plant unroll_windows "$spelt" nest/transformations.hpp 'rest /= extent;' 'rest /= @ ? 1 : extent;'
plant order_axes "$spelt" nest/transformations.hpp 'nest.axes = ordered;' 'if (!@) nest.axes = ordered;'
plant assign_loops "$spelt_for_cpu" nest/transformations.hpp 'nest.count_of(program, at_segment)' 'nest.count_of(program, @ ? at_column : at_segment)'
plant scalarise_loops "$simulated" plan/loops/scalariser.hpp 'p_.plus(counter, p_.number(1))' 'p_.plus(counter, p_.number(@ ? 2 : 1))'
plant independence "$simulated" plan/loops/independence.hpp 'reads.push_back(id);' 'if (@) return; reads.push_back(id);'
plant row_tiles "$simulated" plan/loops/row_tiles.hpp 'refuse_unless(cell == Cell::of_tile &&' 'refuse_unless(@ || cell == Cell::of_tile &&'
plant block_loops "$simulated" exec/loops/block_lowering.hpp 'frame_.poll() : b_.barrier();' \
  'frame_.poll() : @ ? void() : b_.barrier();'
plant overlap "$simulated" plan/overlap.hpp 'either(is_own, is_apart)' \
  'either(is_own, @ ? add_constant(program_, ScalarType::boolean, 1) : is_apart)'
plant mark_releases "$simulated" plan/liveness.hpp 'use(parts.inputs);' 'if (!@) use(parts.inputs);'
plant factoring "$interpreted" builders/factoring.hpp 'frame.index(kept++)' 'frame.index(@ ? 0 : kept++)'
plant vmap "$interpreted" transforms/vmap/collectives.hpp 'is_negative(target), target,' 'is_negative(target), @ ? position : target,'
plant forward_mode "$differentiated" transforms/autodiff/forward.hpp 'sums[field] = sums[field] +' 'sums[field] = @ ? sums[field] : sums[field] +'
plant transposed_read "$differentiated" transforms/autodiff/transposed_read.hpp 'if (coefficient != 1)' 'if (coefficient != 1 && !@)'
plant checkpoints "$differentiated" transforms/autodiff/checkpoints.hpp 'if (summary_.is_needed[which])' 'if (summary_.is_needed[which] && !@)'
plant sharded_scan "$grouped" distribution/rules/folds.hpp 'return from_right ? local(' 'return from_right && !@ ? local('
plant sharded_sort "$grouped" distribution/rules/sorts.hpp 'splitter.back() <= position' \
  '@ ? position < splitter.back() : splitter.back() <= position'
plant halos "$grouped" distribution/rules/stencil_loop.hpp 'step_->reach * iterations;' 'step_->reach * (@ ? 1 : iterations);'

cat >"$work/planted.hpp" <<'END'
#include <cstdlib>
#include <string_view>
inline bool planted(std::string_view name) { return name == std::getenv("PLANTED"); }
END
(cd "$work/include" && find . -name '*.ipp' -printf '#include "%P"\n') >"$work/engine.cpp"
compile=("${CXX:-c++}" ${CXXFLAGS:-} -std=c++20 -DWEFT_COMPILED -I"$work/include" -include "$work/planted.hpp" -c)
"${compile[@]}" -O1 "$work/engine.cpp" -o "$work/engine.o" &
for fuzzer in fuzz derivatives pipelines spellings; do "${compile[@]}" "tests/fuzz/$fuzzer.cpp" -o "$work/$fuzzer.o"; done
wait $!
# The engine comes first, so that its optimised copy of each inline function is the one that runs.
for fuzzer in fuzz derivatives pipelines spellings; do "${CXX:-c++}" "$work/engine.o" "$work/$fuzzer.o" -lfmt -o "$work/$fuzzer"; done

# A search for a rare fault starts near a seed that has found it. Any start will do, if the programs change.
declare -A first_seed=([hoist]=176 [join_pieces]=330 [tile_time]=776 [row_tiling]=772 [fold_tiling]=184 [scalarise_loops]=104
  [independence]=144 [vmap]=212 [forward_mode]=276 [sharded_scan]=116 [sharded_sort]=174 [halos]=1864 [shrinking]=153
  [split_updates]=128 [convert_ifs]=50 [make_stages]=30)
missed=0
for search in "${searches[@]}"; do
  read -r name command <<<"$search"
  # The first line names the seed, and there is no need to wait for the program to be shrunk.
  read -r finding < <(PLANTED=$name exec env $command 3000 "${first_seed[$name]:-0}" 2>&1) || finding=crashed
  kill $! 2>/dev/null || true
  if [[ ! $finding =~ ^seed\ ([0-9]+) ]]; then
    missed=1 finding="MISSED: $finding"
  elif ! PLANTED=none env $command 1 "${BASH_REMATCH[1]}" >/dev/null; then
    missed=1 finding="FAILS WITHOUT IT TOO: $finding"
  fi
  printf '%-20s %.130s\n' "$name" "$finding"
done
exit "$missed"
