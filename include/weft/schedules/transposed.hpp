// A tile of a map whose loads are contiguous from row to row. They are made in that order into the tile, and the cells
// are then computed along the rows, so that loads and stores are both contiguous.
#pragma once

#include "weft/schedules/emitter.hpp"

namespace weft::inline WEFT_ABI::detail {

class TransposedTile {
 public:
  template <class Number>
  struct Geometry {
    Number tiles_per_row;
  };
  /// Where the rows stand for several axes, a tile's may step along the last of those but one.
  struct Config {
    int turns_outer_rows;
  };

  static Ids loads(const Findings& findings) {
    Ids found;
    for (Id id = 0; id != findings.flags.size(); ++id) {
      if (findings.has(id, Findings::transposed)) found.push_back(id);
    }
    return found;
  }

  static int side_for(const NestTraits& traits, const Findings& findings) {
    return bytes_of(traits.nest.graph.types(loads(findings))) <= 8 ? 64 : 32;
  }

  /// Lines of the tile are `padding` elements longer than its side, to keep them in different banks or cache sets.
  TransposedTile(Emitter& k, const Config& config, Space space, int padding)
      : side(side_for(k.traits, k.findings)),
        inner_rows(config.turns_outer_rows != 0 ? k.evaluate(QuotientView(k.nest.graph[k.traits.outer_row]).extent, {})
                                                : k.b.index(1)),
        rows(k.rows / inner_rows),
        corner{k.b.special(Special::block) / k.geometry<Geometry>().tiles_per_row / inner_rows * side,
               k.b.special(Special::block) % k.geometry<Geometry>().tiles_per_row * side},
        inner_row_(k.b.special(Special::block) / k.geometry<Geometry>().tiles_per_row % inner_rows),
        is_across_outer_(config.turns_outer_rows != 0),
        k_(k),
        loads_(loads(k.findings)),
        line_(side + padding),
        load_(k.function(loads_)),
        tile_(k.b, space, k.nest.graph.types(loads_), side * line_) {}

  // Cells are given from the corner.
  [[nodiscard]] Cell place(Cell cell) const {
    return {(corner.row + k_.b.index(cell.row)) * inner_rows + inner_row_, corner.column + k_.b.index(cell.column)};
  }
  [[nodiscard]] Values load(Cell cell) const { return load_(point(cell)); }
  void keep(Cell cell, const Values& loaded) const { tile_.store(cell.column * line_ + cell.row, loaded); }

  [[nodiscard]] Values element(Cell cell) const {
    const Values kept = tile_.load(cell.column * line_ + cell.row);
    Point at = point(cell);
    const auto held = [&](Id load) { return loads_.contains(load) ? kept[loads_.index_of(load)] : Value(); };
    at.held = held;
    return k_.element_at(at);
  }

  const int side;
  const Value inner_rows, rows;  // The tile's rows are `inner_rows` apart, and there are `rows` of those.
  const Cell corner;

 private:
  [[nodiscard]] Point point(Cell cell) const {
    Point at = k_.point(place(cell), false);
    if (is_across_outer_) at.outer_row = corner.row + k_.b.index(cell.row);
    return at;
  }

  Value inner_row_;
  bool is_across_outer_;
  Emitter& k_;
  Ids loads_;
  int line_;
  mutable ScalarLowering load_;
  Table tile_;
};

/// The part of a schedule for such a map that does not depend on the target.
struct TransposingSchedule {
  using Config = TransposedTile::Config;

  static bool applies(const Problem& problem) { return !TransposedTile::loads(problem.findings).empty(); }

  static Config plan(const Problem& problem, Launch& launch) {
    const int side = TransposedTile::side_for(problem.traits, problem.findings);
    const std::int64_t tiles_per_row = ceil_div(problem.sizes.columns, side);
    const std::int64_t inner_rows = problem.sizes.turns_outer_rows ? problem.sizes.inner_rows : 1;
    launch.set_geometry<TransposedTile::Geometry>({tiles_per_row});
    launch.blocks = ceil_div(problem.sizes.rows / inner_rows, side) * inner_rows * tiles_per_row;
    return {problem.sizes.turns_outer_rows};
  }
};

}  // namespace weft::inline WEFT_ABI::detail
