// How the iterations of a stencil read the cells of the iteration before.
#pragma once

#include <algorithm>
#include <array>
#include <cstdlib>

#include "weft/nest/flat_nest.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The axes of a time-tiled array. One of rank 2 has a single plane, and one of rank 1 a single row.
enum TileAxis : std::uint8_t { plane_axis, row_axis, column_axis };

template <class T>
using ByTileAxis = std::array<T, 3>;

/// A load from an output of the iteration before.
struct Tap {
  Id load;
  std::size_t field;
  ByTileAxis<Id> neighbour;  // the `neighbour` node, or no_id for the cell's own index
  ByTileAxis<std::int64_t> offset;
};

struct Taps {
  SmallVector<Tap> all;
  ByTileAxis<std::int64_t> radius{};
  ByTileAxis<bool> wraps{};

  [[nodiscard]] const Tap* find(Id load) const {
    return all.find_if([&](const Tap& tap) { return tap.load == load; });
  }

  [[nodiscard]] std::int64_t widest_radius() const { return *std::max_element(radius.begin(), radius.end()); }
};

/// The one node that divides the row by the height of a plane, or no_id if there is none or there are several.
inline Id plane_of(const FlatNest& nest) {
  Ids found;
  for (Id id = 0; id != nest.graph.size(); ++id) {
    if (nest.graph[id].op == Op::quotient && nest.is_coordinate(QuotientView(nest.graph[id]).position, at_row))
      found.push_back(id);
  }
  return found.size() == 1 ? found.front() : no_id;
}

/// Finds the cell's own indices, and their neighbours, in a time-tiled nest.
class TapReader {
 public:
  explicit TapReader(const FlatNest& nest)
      : nest_(nest),
        pattern_(*nest.as<TimeTiledPattern>()),
        plane_(pattern_.has_planes() ? plane_of(nest) : no_id),
        extents_{pattern_.planes.count, plane_ != no_id ? QuotientView(nest.graph[plane_]).extent : nest.rows,
                 nest.columns} {}

  /// There are none unless every load from the iteration before is at a fixed offset from the cell.
  [[nodiscard]] Taps read() const {
    Taps taps;
    for (Id id = 0; id != nest_.graph.size(); ++id) {
      const GraphNode& node = nest_.graph[id];
      if (node.op == Op::neighbour && !moves_along(id, plane_axis) && !moves_along(id, row_axis) &&
          !moves_along(id, column_axis))
        return {};
      if (node.op != Op::load || !pattern_.feedback.contains(node.attribute)) continue;
      const LoadView load(node);
      Tap tap{id, pattern_.feedback.index_of(load.input), {no_id, no_id, no_id}, {}};
      if (!nest_.is_unguarded(load) || !read_position(load.position, tap)) return {};
      for (const TileAxis axis : {plane_axis, row_axis, column_axis}) {
        taps.radius[axis] = std::max(taps.radius[axis], std::abs(tap.offset[axis]));
        if (tap.neighbour[axis] != no_id && NeighbourView(nest_.graph[tap.neighbour[axis]]).edge == Edge::wrap)
          taps.wraps[axis] = true;
      }
      taps.all.push_back(tap);
    }
    return taps;
  }

 private:
  [[nodiscard]] bool is_own(Id index, TileAxis axis) const {
    if (axis == column_axis) return nest_.is_coordinate(index, at_column);
    if (axis == plane_axis) return index == plane_;
    if (plane_ == no_id) return !pattern_.has_planes() && nest_.is_coordinate(index, at_row);
    return nest_.graph[index].op == Op::residue && ResidueView(nest_.graph[index]).quotient == plane_;
  }

  [[nodiscard]] bool moves_along(Id index, TileAxis axis) const {
    if (nest_.graph[index].op != Op::neighbour) return false;
    const NeighbourView neighbour(nest_.graph[index]);
    return is_own(neighbour.index, axis) && neighbour.extent == extents_[axis];
  }

  bool read_index(Id index, TileAxis axis, Tap& tap) const {
    if (!moves_along(index, axis)) return is_own(index, axis);
    tap.neighbour[axis] = index;
    tap.offset[axis] = NeighbourView(nest_.graph[index]).offset;
    return true;
  }

  bool read_position(Id position, Tap& tap) const {
    if (nest_.one_row()) return read_index(position, column_axis, tap);
    const Ids cell = nest_.split(position, nest_.columns);
    if (cell.size() != 2 || !read_index(cell.back(), column_axis, tap)) return false;
    if (plane_ == no_id) return read_index(cell.front(), row_axis, tap);
    const Ids row = nest_.split(cell.front(), extents_[row_axis]);
    if (row.size() != 2) return nest_.is_coordinate(cell.front(), at_row);
    return read_index(row.front(), plane_axis, tap) && read_index(row.back(), row_axis, tap);
  }

  const FlatNest& nest_;
  const TimeTiledPattern& pattern_;
  Id plane_;
  ByTileAxis<Id> extents_;
};

inline Taps taps_of(const FlatNest& nest) { return TapReader(nest).read(); }

}  // namespace weft::inline WEFT_ABI::detail
