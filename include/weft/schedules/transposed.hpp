// A tile of a map whose loads are contiguous from row to row. They are made in that order into the tile, and the cells
// are then computed along the rows, so that loads and stores are both contiguous.
#pragma once

#include "weft/schedules/emitter.hpp"

namespace weft::inline WEFT_ABI::detail {

class TransposedTile {
 public:
  template <class Number>
  struct Geometry {
    Number tiles_per_row, tiles_per_plane;
  };
  /// Where the rows stand for several axes, tiles may be cut at the ends of the innermost, and then need no division.
  struct Config {
    int is_by_plane;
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

  TransposedTile(Emitter& k, const Config& config)
      : side(side_for(k.traits, k.findings)),
        rows(config.is_by_plane != 0 ? k.evaluate(QuotientView(k.nest.graph[k.traits.outer_row]).extent, {}) : k.rows),
        corner{band_of(k, config) * side, k.b.special(Special::block) % k.geometry<Geometry>().tiles_per_row * side},
        plane_(config.is_by_plane != 0 ? k.b.special(Special::block) / k.geometry<Geometry>().tiles_per_plane
                                       : Value()),
        k_(k),
        loads_(loads(k.findings)),
        load_(k.function(loads_)) {}

  // Cells are given from the corner.
  [[nodiscard]] Cell place(Cell cell) const {
    const Value row = corner.row + k_.b.index(cell.row);
    return {plane_.builder != nullptr ? plane_ * rows + row : row, corner.column + k_.b.index(cell.column)};
  }

  [[nodiscard]] Value contains(Cell cell) const {
    return (corner.row + k_.b.index(cell.row) < rows) & (place(cell).column < k_.columns);
  }
  [[nodiscard]] Values load(Cell cell) const { return load_(point(cell)); }
  [[nodiscard]] Fields loaded_fields() const { return k_.nest.graph.types(loads_); }

  /// From what `load` gave for the cell.
  [[nodiscard]] Values element(Cell cell, const Values& kept) const {
    Point at = point(cell);
    const auto held = [&](Id load) { return loads_.contains(load) ? kept[loads_.index_of(load)] : Value(); };
    at.held = held;
    return k_.element_at(at);
  }

  const int side;
  const Value rows;  // of its plane
  const Cell corner;

 private:
  static Value band_of(Emitter& k, const Config& config) {
    const Geometry<Value> geometry = k.geometry<Geometry>();
    const Value block = k.b.special(Special::block);
    return (config.is_by_plane != 0 ? block % geometry.tiles_per_plane : block) / geometry.tiles_per_row;
  }

  [[nodiscard]] Point point(Cell cell) const {
    Point at = k_.point(place(cell), false);
    at.outer_row = plane_;
    return at;
  }

  Value plane_;
  Emitter& k_;
  Ids loads_;
  mutable ScalarLowering load_;
};

/// The part of a schedule for such a map that does not depend on the target.
struct TransposingSchedule {
  using Config = TransposedTile::Config;

  static bool applies(const Problem& problem) { return !TransposedTile::loads(problem.findings).empty(); }

  static Config plan(const Problem& problem, Launch& launch) {
    const int side = TransposedTile::side_for(problem.traits, problem.findings);
    const std::int64_t tiles_per_row = ceil_div(problem.sizes.columns, side);
    // A GPU's threads idle in a tile that is cut short, which costs more than a division.
    const std::int64_t height = problem.sizes.inner_rows;
    const bool is_by_plane = problem.traits.outer_row != no_id && height >= problem.tunings.transposed_side &&
                             (problem.traits.target.kind == Target::Kind::cpu || height % side == 0);
    const std::int64_t planes = is_by_plane ? problem.sizes.rows / height : 1;
    const std::int64_t tiles_per_plane = ceil_div(problem.sizes.rows / planes, side) * tiles_per_row;
    launch.set_geometry<TransposedTile::Geometry>({tiles_per_row, tiles_per_plane});
    launch.blocks = planes * tiles_per_plane;
    return {is_by_plane};
  }
};

}  // namespace weft::inline WEFT_ABI::detail
