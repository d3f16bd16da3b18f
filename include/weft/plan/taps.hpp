// How the rounds of a stencil read the cells of the round before.
#pragma once

#include <optional>
#include <vector>

#include "weft/plan/work.hpp"

namespace weft::inline WEFT_ABI::detail {

/// A load from an output of the round before.
struct Tap {
  Id load;
  std::size_t field;
  std::array<Id, 2> index;  // by axis, the `neighbour` node; or no_id for the cell's own index
  std::array<std::int64_t, 2> offset;
};

struct Taps {
  std::vector<Tap> all;
  std::array<std::int64_t, 2> radius{};

  [[nodiscard]] const Tap* find(Id load) const {
    const auto found = std::find_if(all.begin(), all.end(), [&](const Tap& tap) { return tap.load == load; });
    return found == all.end() ? nullptr : &*found;
  }
};

/// Nothing, unless every such load is at a fixed offset from the cell.
inline std::optional<Taps> taps_of(const Work& work) {
  const auto is_step = [&](Id id, Coordinate along, Id extent) {
    const GraphNode& node = work.graph[id];
    return node.op == Op::neighbour && work.is_coordinate(node.operands[0], along) && node.operands[1] == extent;
  };
  Taps taps;
  for (Id id = 0; id != work.graph.size(); ++id) {
    const GraphNode& node = work.graph[id];
    if (node.op == Op::neighbour && !is_step(id, at_row, work.rows) && !is_step(id, at_column, work.columns))
      return std::nullopt;
    const auto field = std::find(work.feedback.begin(), work.feedback.end(), node.attribute);
    if (node.op != Op::load || field == work.feedback.end()) continue;
    const auto [row, column] =
        work.one_row() ? std::pair(no_id, node.operands[0]) : work.split_position(node.operands[0]);
    if (column == no_id || !work.graph.is_constant(node.operands[1], 1)) return std::nullopt;
    Tap tap{id, static_cast<std::size_t>(field - work.feedback.begin()), {row, column}, {}};
    for (const Coordinate axis : {at_row, at_column}) {
      Id& index = tap.index[axis];
      if (index != no_id && work.is_coordinate(index, axis)) index = no_id;
      if (index == no_id) continue;
      if (!is_step(index, axis, axis == at_row ? work.rows : work.columns)) return std::nullopt;
      tap.offset[axis] = static_cast<std::int64_t>(work.graph[index].bits);
      taps.radius[axis] = std::max(taps.radius[axis], std::abs(tap.offset[axis]));
    }
    taps.all.push_back(tap);
  }
  return taps;
}

}  // namespace weft::inline WEFT_ABI::detail
