// Has small loops take the forms of large ones.
#pragma once

#include <weft/weft.hpp>

#include "weft/core/tunings.hpp"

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

/// On the default device, of the kind that a fuzzer's first seed chooses.
inline void transform_small_loops(std::uint64_t first_seed) {
  if (weft::default_device().kind() == weft::DeviceKind::reference) return;
  transform_small_loops(weft::detail::tunings_of(*weft::default_device().weft_state()),
                        first_seed % 2 == 0 ? EagerLoops::into_scalars : EagerLoops::into_tiles);
}
