// Has small loops take the forms of large ones.
#pragma once

#include "weft/schedules/tunings.hpp"

/// With no scalar functions, the loops of tiny rows go to tiles too.
enum class EagerLoops { into_scalars, into_tiles };

inline void transform_small_loops(weft::detail::Tunings& tunings, EagerLoops kind) {
  tunings.fewest_merged_iterations = tunings.fewest_parallel_iterations = 1;
  tunings.fewest_tiled_rows = tunings.fewest_unrolled_rows = 2;
  tunings.cpu_short_tiled_row = 0;
  tunings.cpu_tiled_step_cells = 64;
  tunings.split_update_cells = tunings.cpu_split_update_cells = 1;
  tunings.iterations_per_wait = 3;
  if (kind == EagerLoops::into_scalars) return;
  tunings.unrolled_state = tunings.unrolled_terms = 0;
  tunings.block_loop_cells = 100;
}
