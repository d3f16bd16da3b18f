// Has small arrays take the stages and the tiles of large ones.
#pragma once

#include "weft/core/tunings.hpp"

inline void stage_small_arrays(weft::detail::Tunings& tunings) {
  tunings.fewest_staged_cells = tunings.narrowest_staged_grid = tunings.fewest_crossed_rows = 1;
  tunings.fewest_paired_lines = tunings.fewest_paired_terms = tunings.fewest_paired_results = 1;
  tunings.band_rows = 2;
  tunings.band_cells = 1;
  tunings.band_reuse = 0;
  tunings.cpu_staged_bytes = tunings.cpu_cached_bytes = 1;
  tunings.cpu_band_bytes = 256;
}
