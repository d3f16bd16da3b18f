// Several rounds of a stencil, on a tile in cache. Each round computes only the cells that the later ones need.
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
        tunings.cpu_stencil_tile_row_bytes / std::max(4, bytes_of(traits.work.outputs)) + 2 * tunings.cpu_stencil_halo;
    if (traits.one_row()) return HaloTile::plan(problem, 1, 8 * width, 8 * tunings.cpu_stencil_halo, launch);
    return HaloTile::plan(problem, tunings.cpu_stencil_tile_rows, width, tunings.cpu_stencil_halo, launch);
  }

  static Kernel build(const WorkTraits& traits, const Findings& findings, const Config& config) {
    return TimeTiled(traits, findings, config).emit();
  }

 private:
  using Visit = FunctionRef<void(Cell cell, Value offset)>;

  TimeTiled(const WorkTraits& traits, const Findings& findings, const Config& config)
      : k_(traits, findings, 1), b_(k_.b), tile_(k_, config, Space::local) {}

  Kernel emit() {
    const Value rounds = tile_.geometry.rounds;
    sweep(
        rounds, [&](Cell cell, Value n) { tile_.cells.store(n, tile_.initial(tile_.place(cell))); },
        [&](Cell cell, Value n) { tile_.cells.store(n, tile_.initial(tile_.wrapped_place(cell))); });
    b_.for_range(0, rounds, 1, [&](Value done) {
      const Value from = tile_.copy_after(done);
      const Value to = tile_.copy_after(done + 1);
      const auto inner = [&](Cell cell, Value n) {
        const auto read = [&](const Tap& tap) {
          return b_.load(tile_.cells[tap.field], from + n + (tap.offset[0] * tile_.width + tap.offset[1]));
        };
        tile_.cells.store(to + n, tile_.next(tile_.place(cell), true, read));
      };
      sweep(rounds - done - 1, inner,
            [&](Cell cell, Value n) { tile_.cells.store(to + n, tile_.next_near_edge(cell, from)); });
    });
    const auto store = [&](Cell cell, Value n) {
      k_.write(tile_.place(cell), tile_.cells.load(tile_.copy_after(rounds) + n));
    };
    sweep(b_.index(0), store, store);
    return b_.finish();
  }

  /// The part of an axis that is needed when `left` more rounds are to come.
  std::pair<Value, Value> needed(std::size_t axis, Value left) const {
    const Value corner = axis == 0 ? tile_.corner.row : tile_.corner.column;
    const Value array_end = (axis == 0 ? k_.rows : k_.columns) - corner;
    const Value reach = left * tile_.taps.radius[axis];
    const Value begin = tile_.halo[axis] - reach;
    const Value end = least(array_end, (axis == 0 ? tile_.height : tile_.width) - tile_.halo[axis]) + reach;
    const bool wraps = tile_.taps.all.any([&](const Tap& tap) {
      return tap.neighbour[axis] != no_id && NeighbourView(k_.work.graph[tap.neighbour[axis]]).edge == Edge::wrap;
    });
    return wraps ? std::pair(begin, end) : std::pair(greatest(begin, 0 - corner), least(end, array_end));
  }

  /// Visits those cells: with `inner` the ones that are clear of the array's edges, and with `outer` the rest.
  void sweep(Value left, Visit inner, Visit outer) {
    const auto [top, bottom] = needed(0, left);
    const std::pair<Value, Value> columns = needed(1, left);
    const Value first = greatest(columns.first, k_.traits.margin - tile_.corner.column);
    const Value last = least(columns.second, k_.columns - k_.traits.margin - tile_.corner.column);
    b_.for_range(top, bottom, 1, [&](Value row) {
      const Cell start = tile_.place({row, first});
      const Value clear = (first < last) & within(start.row, k_.rows) & k_.is_interior(start);
      const Value begin = b_.select(clear, first, columns.second);
      const Value end = b_.select(clear, last, columns.second);
      b_.for_range(
          begin, end, 1,
          [&](Value column) {
            inner({row, column}, row * tile_.width + column);
          },
          LoopHint::independent);
      b_.for_range(columns.first, columns.second - (end - begin), 1, [&](Value n) {
        const Value column = b_.select(n < begin, n, n + (end - begin));
        outer({row, column}, row * tile_.width + column);
      });
    });
  }

  Emitter k_;
  Builder& b_;
  HaloTile tile_;
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
