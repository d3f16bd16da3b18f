// The tile of a nest of stages on a GPU. The planner and the schedule must agree on whether there is one.
#pragma once

#include <algorithm>
#include <optional>

#include "weft/core/tunings.hpp"
#include "weft/nest/nest.hpp"

namespace weft::inline WEFT_ABI::detail {

enum class TilePlace : std::uint8_t { clear, near_edge };

/// When each field goes to shared memory. A stage that has a tap beside its cell first publishes every such field that
/// is known by then, and the block then meets at a barrier.
struct Publication {
  Publication(const Graph& graph, const StagesPattern& pattern, TilePlace place) {
    SmallVector<Ids> reads;  // by stage, the fields that it reads beside the cell
    for (Id number = 0; number != pattern.stages.size(); ++number) {
      types.append(graph.types(pattern.stages[number].values));
      Ids& read = reads.push_back({});
      if (place == TilePlace::clear && pattern.regions[number].is_at_edge) continue;
      for (const Id id : graph.reachable(pattern.stages[number].values)) {
        const Tap* const tap = pattern.tap_of(graph[id]);
        if (tap != nullptr && tap->is_beside()) read.push_back(tap->field);
      }
    }
    before_stage.assign(types.size(), no_id);
    copies.assign(types.size(), 0);
    Id known = 0, first = no_id, last = no_id;
    for (Id number = 0; number != reads.size(); known += static_cast<Id>(pattern.stages[number++].values.size())) {
      if (!reads[number].any([&](Id field) { return before_stage[field] == no_id; })) continue;
      first = std::min(first, last = number);
      for (Id field = 0; field != known; ++field) {
        if (before_stage[field] == no_id && reads.any([field](const Ids& read) { return read.contains(field); }))
          before_stage[field] = number, copies[field] = 1;
      }
    }
    for (Id number = last; pattern.repeats && number < reads.size(); ++number) {
      for (const Id field : reads[number]) copies[field] = before_stage[field] == first ? 2 : 1;
    }
  }

  Fields types;      // by field
  Ids before_stage;  // by field, or no_id
  /// By field. One that is published first and still read after the last barrier takes turns in two.
  SmallVector<int> copies;
};

/// The fields, with the copies that serve a tile in either place. The places differ only in the stages at an edge.
inline Publication shared_fields(const Graph& graph, const StagesPattern& pattern) {
  Publication shared(graph, pattern, TilePlace::near_edge);
  if (!pattern.regions.any([](const StageRegion& region) { return region.is_at_edge; })) return shared;
  const Publication clear(graph, pattern, TilePlace::clear);
  for (std::size_t field = 0; field != shared.copies.size(); ++field)
    shared.copies[field] = std::max(shared.copies[field], clear.copies[field]);
  return shared;
}

struct StageTile {
  int threads;
  ByTileAxis<int> size;
  Halo halo;

  /// There is none if no stage looks beside its cell, or if nothing of a tile would be left.
  static std::optional<StageTile> of(const Graph& graph, const StagesPattern& pattern, bool is_one_row,
                                     const Tunings& tunings) {
    const Publication shared = shared_fields(graph, pattern);
    int bytes = 0;
    for (std::size_t field = 0; field != shared.types.size(); ++field)
      bytes += shared.copies[field] * size_of(shared.types[field]);
    if (bytes == 0) return std::nullopt;
    const int held_bytes = pattern.repeats ? bytes_of(graph.types(pattern.stages.front().values)) : 0;
    // One pass waits for memory, which takes many warps to hide, and the tile of a large block has few cells a thread.
    int threads = pattern.repeats ? tunings.threads : tunings.stage_threads;
    while (threads > tunings.threads && bytes * threads * 3 > tunings.stencil_tile_bytes) threads /= 2;
    const int items = std::min({std::max(tunings.stencil_tile_items * tunings.threads / threads, 4),
                                tunings.stencil_tile_bytes / (bytes * threads),
                                tunings.stencil_held_bytes / std::max(held_bytes, 1)});
    if (items < 3) return std::nullopt;
    const int width = is_one_row ? threads * items : tunings.stencil_tile_columns;
    StageTile tile{threads, {threads * items / width, width}, pattern.stored.wrong};
    for (const TileAxis axis : {row_axis, column_axis}) {
      for (const std::size_t side : {0U, 1U})
        tile.halo[axis][side] += (pattern.most_iterations - 1) * pattern.growth[axis][side];
    }
    return tile.kept(row_axis) > 0 && tile.kept(column_axis) > 0 ? std::optional(tile) : std::nullopt;
  }

  [[nodiscard]] int cells() const { return size[row_axis] * size[column_axis]; }
  [[nodiscard]] int kept(TileAxis axis) const { return size[axis] - halo[axis].front() - halo[axis].back(); }

  /// The cells of the halo, over those that the tile stores.
  [[nodiscard]] double repeated_part() const {
    return static_cast<double>(cells()) / (kept(row_axis) * kept(column_axis)) - 1;
  }
};

}  // namespace weft::inline WEFT_ABI::detail
