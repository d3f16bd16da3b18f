// Several iterations of a stencil, on a tile in cache. Each iteration computes only the cells that the later ones need.
// The first reads the array and the last writes it, so that memory is busy while they compute.
#pragma once

#include <utility>

#include "weft/schedules/cpu/loops.hpp"
#include "weft/schedules/halo_tile.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

class TimeTiled {
 public:
  using Config = HaloTile::Config;

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    const int width =
        tunings.cpu_stencil_tile_row_bytes / std::max(4, bytes_of(traits.nest.outputs)) + 2 * tunings.cpu_stencil_halo;
    if (traits.one_row()) return HaloTile::plan(problem, 1, 16 * width, 8 * tunings.cpu_stencil_halo, launch);
    if (HaloTile::has_planes(traits))
      return HaloTile::plan(problem, tunings.cpu_march_rows, width, tunings.cpu_march_halo, launch);
    return HaloTile::plan(problem, tunings.cpu_stencil_tile_rows, width, tunings.cpu_stencil_halo, launch);
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    TimeTiled schedule(traits, findings, config);
    schedule.tile_.run(nullptr, [&](const HaloTile::Iteration& iteration) { schedule.advance(iteration); });
    return schedule.b_.finish();
  }

 private:
  TimeTiled(const NestTraits& traits, const Findings& findings, const Config& config)
      : k_(traits, findings, 1), b_(k_.b), tile_(k_, config, Space::local, HaloTile::Input::in_array) {}

  /// The part of an axis that is needed when `left` more iterations are to come.
  [[nodiscard]] std::pair<Value, Value> needed(TileAxis axis, Value left) const {
    const Value corner = axis == row_axis ? tile_.corner.row : tile_.corner.column;
    const Value array_end = tile_.extent[axis] - corner;
    const Value reach = left * tile_.taps.radius[axis];
    const Value begin = tile_.halo[axis] - reach;
    const Value end = min(array_end, (axis == row_axis ? tile_.height : tile_.width) - tile_.halo[axis]) + reach;
    return tile_.taps.wraps[axis] ? std::pair(begin, end) : std::pair(max(begin, 0 - corner), min(end, array_end));
  }

  /// In each row, one vectorised loop takes the cells that are clear of the array's edges, and another the rest.
  ///
  /// Whole, aligned vectors are worth more than the few cells that are not needed, so an iteration that writes the tile
  /// takes its full width. At either end it then reads a cell of the next row, and the halo hides the error.
  void advance(const HaloTile::Iteration& iteration) {
    const auto [top, bottom] = needed(row_axis, iteration.left);
    const std::pair<Value, Value> columns = needed(column_axis, iteration.left);
    const bool is_full = iteration.to && tile_.taps.radius[row_axis] != 0;
    const Value first = max(is_full ? 0 : columns.first, k_.traits.margin - tile_.corner.column);
    const Value last = min(is_full ? tile_.width : columns.second, k_.columns - k_.traits.margin - tile_.corner.column);
    const Value begin = b_.select(first < last, first, columns.second);
    const Value end = b_.select(first < last, last, columns.second);
    const Value before = max(begin - columns.first, 0);
    const Value after = max(columns.second - end, 0);
    b_.for_range(top, bottom, 1, [&](Value row) {
      const Value at_row = tile_.inside(row_axis, tile_.corner.row + row);
      const auto put = [&](Value column, Cell at, const Values& values) {
        iteration.to ? tile_.cells.store(*iteration.to + row * tile_.width + column, values)
                     : tile_.write(iteration.plane, at, values);
      };
      const auto inner = [&](Value column) {
        const Cell at{at_row, tile_.corner.column + column};
        put(column, at, tile_.next_along_row(iteration, {row, column}, at));
      };
      b_.for_range(begin, end, 1, inner, LoopHint::independent);
      const auto outer = [&](Value n) {
        const Value column = b_.select(n < before, columns.first + n, end + (n - before));
        const Cell at{at_row, tile_.inside(column_axis, tile_.corner.column + column)};
        put(column, at, tile_.next_near_edge(iteration, {row, column}, at));
      };
      b_.for_range(0, before + after, 1, outer);
    });
  }

  Emitter k_;
  Builder& b_;
  HaloTile tile_;
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
