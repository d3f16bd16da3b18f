// A tile of a map whose loads are contiguous from row to row. They are made in that order into the tile, and the cells
// are then computed along the rows, so that loads and stores are both contiguous.
#pragma once

#include <vector>

#include "weft/schedules/emitter.hpp"

namespace weft::inline WEFT_ABI::detail {

class TransposedTile {
 public:
  static Ids loads(const Variant& variant) {
    Ids found;
    for (Id id = 0; id != variant.findings.size(); ++id) {
      if (variant.found(id, Variant::transposed)) found.push_back(id);
    }
    return found;
  }

  static int side_for(const WorkTraits& traits, const Variant& variant) {
    return bytes_of(traits.work.types(loads(variant))) <= 8 ? 64 : 32;
  }

  static void plan(const WorkTraits& traits, const Sizes& sizes, Launch& launch) {
    const int side = side_for(traits, launch.variant);
    launch.geometry = {ceil_div(sizes.columns, side)};
    launch.blocks = ceil_div(sizes.rows, side) * launch.geometry[0];
  }

  /// Lines of the tile are `padding` elements longer than its side, to keep them in different banks or cache sets.
  TransposedTile(Emitter& k, Space space, int padding)
      : side(side_for(k.traits, k.variant)),
        corner{k.b.special(Special::block) / k.geometry[0] * side, k.b.special(Special::block) % k.geometry[0] * side},
        k_(k),
        loads_(loads(k.variant)),
        line_(side + padding),
        load_(k.function(loads_)),
        tile_(k.b, space, k.work.types(loads_), side * line_) {}

  // Cells are given from the corner.
  [[nodiscard]] Cell place(Cell cell) const {
    return {corner.row + k_.b.index(cell.row), corner.column + k_.b.index(cell.column)};
  }
  [[nodiscard]] Values load(Cell cell) const { return load_(k_.point(place(cell), false)); }
  void keep(Cell cell, const Values& loaded) const { tile_.store(cell.column * line_ + cell.row, loaded); }

  [[nodiscard]] Values element(Cell cell) const {
    const Values kept = tile_.load(cell.column * line_ + cell.row);
    Point at = k_.point(place(cell), false);
    at.held = [&](Id load) {
      const auto found = std::find(loads_.begin(), loads_.end(), load);
      return found == loads_.end() ? Value() : kept[static_cast<std::size_t>(found - loads_.begin())];
    };
    return k_.element_at(at);
  }

  const int side;
  const Cell corner;

 private:
  Emitter& k_;
  Ids loads_;
  int line_;
  std::function<Values(Point)> load_;
  Table tile_;
};

}  // namespace weft::inline WEFT_ABI::detail
