// The tile of a nest of stages on a GPU. The planner and the schedule must agree on whether there is one.
#pragma once

#include <algorithm>
#include <optional>

#include "weft/nest/nest.hpp"
#include "weft/schedules/tunings.hpp"

namespace weft::inline WEFT_ABI::detail {

/// When each field goes to shared memory. A stage that has a tap beside its cell first publishes every such field that
/// is known by then, and the block then meets at a barrier.
struct Publication {
  Publication(const Graph& graph, const StagesPattern& pattern) {
    for (const Phase& stage : pattern.stages) types.append(graph.types(stage.values));
    before_stage.assign(types.size(), no_id);
    SmallVector<bool> is_tapped(types.size());
    for (const Tap& tap : pattern.taps) is_tapped[tap.field] = is_tapped[tap.field] || tap.is_beside();
    std::size_t known = 0;
    Id first = no_id;
    for (Id number = 0; number != pattern.stages.size(); known += pattern.stages[number++].values.size()) {
      Ids read;
      for (const Id id : graph.reachable(pattern.stages[number].values)) {
        const Tap* const tap = pattern.tap_of(graph[id]);
        if (tap != nullptr && tap->is_beside()) read.push_back(tap->field);
      }
      const bool publishes = read.any([&](Id field) { return before_stage[field] == no_id; });
      for (std::size_t field = 0; publishes && field != known; ++field) {
        if (is_tapped[field] && before_stage[field] == no_id) before_stage[field] = number;
      }
      if (publishes) first = std::min(first, number), doubled.clear();
      for (const Id field : read) {
        if (pattern.repeats && before_stage[field] == first && !doubled.contains(field)) doubled.push_back(field);
      }
    }
    for (Id field = 0; field != types.size(); ++field)
      bytes += before_stage[field] == no_id ? 0 : size_of(types[field]) * (doubled.contains(field) ? 2 : 1);
  }

  Fields types;      // by field
  Ids before_stage;  // by field, or no_id
  /// Those that are published first and still read after the last barrier. They take turns in two copies.
  Ids doubled;
  int bytes = 0;  // for each cell
};

struct StageTile {
  int threads, height, width;
  int most_iterations;
  ByTileAxis<int> halo;

  /// There is none if no stage looks beside its cell, or if too little of a tile would be left.
  static std::optional<StageTile> of(const Graph& graph, const StagesPattern& pattern, bool is_one_row,
                                     const Tunings& tunings) {
    const Publication shared(graph, pattern);
    const std::int64_t radius = std::max(pattern.radius[row_axis], pattern.radius[column_axis]);
    if (radius == 0 || radius > 64 || shared.bytes == 0) return std::nullopt;
    const int held_bytes = pattern.repeats ? bytes_of(graph.types(pattern.stages.front().values)) : 0;
    // One pass waits for memory, which takes many warps to hide, and the tile of a large block has few cells a thread.
    int threads = pattern.repeats ? tunings.threads : tunings.stage_threads;
    while (threads > tunings.threads && shared.bytes * threads * 3 > tunings.stencil_tile_bytes) threads /= 2;
    const int items = std::min({std::max(tunings.stencil_tile_items * tunings.threads / threads, 4),
                                tunings.stencil_tile_bytes / (shared.bytes * threads),
                                tunings.stencil_held_bytes / std::max(held_bytes, 1)});
    const int wanted = is_one_row ? 8 * tunings.stencil_halo : std::min(tunings.stencil_halo, items / 2);
    const int width = is_one_row ? threads * items : tunings.stencil_tile_columns;
    // One iteration at a time gains only if it has several steps.
    const int fewest = pattern.repeats && pattern.stages.size() <= 2 ? 2 : 1;
    for (int most = pattern.repeats ? std::max(2, wanted / static_cast<int>(radius)) : 1; most >= fewest; most /= 2) {
      const StageTile tile{
          threads,
          threads * items / std::max(width, 1),
          width,
          most,
          {most * static_cast<int>(pattern.radius[row_axis]), most * static_cast<int>(pattern.radius[column_axis])}};
      if (items >= 3 && tile.height > 2 * tile.halo[row_axis] && tile.width > 2 * tile.halo[column_axis] &&
          tile.repeated_part() <= 0.65)
        return tile;
    }
    return std::nullopt;
  }

  /// The cells of the halo, over those that the tile stores.
  [[nodiscard]] double repeated_part() const {
    return static_cast<double>(height * width) / ((height - 2 * halo[row_axis]) * (width - 2 * halo[column_axis])) - 1;
  }
};

}  // namespace weft::inline WEFT_ABI::detail
