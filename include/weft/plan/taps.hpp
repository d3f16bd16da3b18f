// How the rounds of a stencil read the cells of the round before.
#pragma once

#include <algorithm>
#include <array>
#include <cstdlib>

#include "weft/plan/work.hpp"

namespace weft::inline WEFT_ABI::detail {

/// A load from an output of the round before.
struct Tap {
  Id load;
  std::size_t field;
  std::array<Id, 2> neighbour;  // by axis, the `neighbour` node; or no_id for the cell's own index
  std::array<std::int64_t, 2> offset;
};

struct Taps {
  SmallVector<Tap> all;
  std::array<std::int64_t, 2> radius{};

  [[nodiscard]] const Tap* find(Id load) const {
    return all.find_if([&](const Tap& tap) { return tap.load == load; });
  }
};

/// The taps of a time-tiled Work. There are none unless every such load is at a fixed offset from the cell.
inline Taps taps_of(const Work& work) {
  const Ids& feedback = work.as<TimeTiledPattern>()->feedback;
  const auto moves_along = [&](Id id, Coordinate axis) {
    const NeighbourView neighbour(work.graph[id]);
    return work.is_coordinate(neighbour.index, axis) && neighbour.extent == (axis == at_row ? work.rows : work.columns);
  };
  Taps taps;
  for (Id id = 0; id != work.graph.size(); ++id) {
    const GraphNode& node = work.graph[id];
    if (node.op == Op::neighbour && !moves_along(id, at_row) && !moves_along(id, at_column)) return {};
    if (node.op != Op::load || !feedback.contains(node.attribute)) continue;
    const LoadView load(node);
    const ReadPattern read = work.classify(load);
    const std::uint32_t first_axis = work.one_row() ? at_column : at_row;
    if (!work.is_unguarded(load) || first_axis + read.indices.size() != 2) return {};
    Tap tap{id, feedback.index_of(load.input), {no_id, no_id}, {}};
    for (std::uint32_t axis = first_axis; axis != 2; ++axis) {
      const IndexPattern& index = read.indices[axis - first_axis];
      if (index.is_same_as(axis)) continue;
      if (index.neighbour == no_id || index.axis != axis) return {};
      tap.neighbour[axis] = index.neighbour;
      tap.offset[axis] = NeighbourView(work.graph[index.neighbour]).offset;
      taps.radius[axis] = std::max(taps.radius[axis], std::abs(tap.offset[axis]));
    }
    taps.all.push_back(tap);
  }
  return taps;
}

}  // namespace weft::inline WEFT_ABI::detail
