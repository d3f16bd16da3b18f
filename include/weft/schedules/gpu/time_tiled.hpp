// Several rounds of a stencil, on a tile in shared memory. In a tile that is clear of the array's edges, a thread holds
// a strip of a column in registers, and loads only its neighbours to the sides and the strip's two ends.
#pragma once

#include "weft/schedules/halo_tile.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

class TimeTiled {
 public:
  using Config = HaloTile::Config;

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    const int items = std::min(tunings.stencil_tile_items,
                               tunings.stencil_tile_bytes / (2 * bytes_of(traits.work.outputs) * tunings.threads));
    if (traits.one_row()) return HaloTile::plan(problem, 1, tunings.threads * items, 8 * tunings.stencil_halo, launch);
    return HaloTile::plan(problem, tunings.threads / tunings.stencil_tile_columns * items, tunings.stencil_tile_columns,
                          std::min(tunings.stencil_halo, items / 2), launch);
  }

  static Kernel build(const WorkTraits& traits, const Findings& findings, const Config& config) {
    return TimeTiled(traits, findings, config).emit();
  }

 private:
  TimeTiled(const WorkTraits& traits, const Findings& findings, const Config& config)
      : k_(traits, findings, traits.tunings.threads),
        b_(k_.b),
        tile_(k_, config, Space::shared),
        items_(tile_.height * tile_.width / b_.threads()),
        thread_(b_.special(Special::thread)) {}

  Kernel emit() {
    Value clear = b_.truth(true);
    for (const Cell corner : {tile_.corner, tile_.place({tile_.height - 1, tile_.width - 1})})
      clear = clear & within(corner.row, k_.rows) & within(corner.column, k_.columns) & k_.is_interior(corner);
    b_.when(
        clear, [&] { in_registers(); }, [&] { cell_by_cell(); });
    b_.forbid_spills();
    return b_.finish();
  }

  void each_round(FunctionRef<void(Value from, Value to)> round) {
    b_.for_range(0, tile_.geometry.rounds, 1, [&](Value done) {
      b_.barrier();
      round(tile_.copy_after(done), tile_.copy_after(done + 1));
    });
  }

  /// A thread's cell, or one near it. Past the tile any value will do.
  [[nodiscard]] Cell own(int item, std::int64_t down = 0, std::int64_t right = 0) const {
    const auto clamped = [](Value index, bool needed, int size) {
      return needed ? greatest(least(index, size - 1), 0) : index;
    };
    if (k_.traits.one_row())
      return {b_.typed(0, ScalarType::i32), clamped(thread_ + (item * b_.threads() + right),
                                                    right != 0 && (item == 0 || item == items_ - 1), tile_.width)};
    return {
        clamped(thread_ / tile_.width * items_ + (item + down), item + down < 0 || item + down >= items_, tile_.height),
        clamped(thread_ % tile_.width + right, right != 0, tile_.width)};
  }

  [[nodiscard]] Value offset(Value copy, int item, std::int64_t down = 0, std::int64_t right = 0) const {
    const Cell cell = own(item, down, right);
    return b_.convert(ScalarType::i32, copy) + cell.row * tile_.width + cell.column;
  }

  void in_registers() {
    SmallVector<Variables> held;
    for (int item = 0; item != items_; ++item) held.push_back({b_, tile_.initial(tile_.place(own(item)))});
    const auto at = [](const auto& list, std::int64_t item) -> auto& { return list[static_cast<std::size_t>(item)]; };
    for (int item = 0; item != items_; ++item) tile_.cells.store(offset(b_.index(0), item), at(held, item).get());
    each_round([&](Value from, Value to) {
      SmallVector<Values> before;
      for (int item = 0; item != items_; ++item) before.push_back(at(held, item).get());
      KeyMap<Value> loaded;
      for (int item = 0; item != items_; ++item) {
        const Values next = tile_.next(tile_.place(own(item)), true, [&](const Tap& tap) {
          const std::int64_t other = item + tap.offset[0];
          if (tap.offset[1] == 0 && other >= 0 && other < items_) return at(before, other)[tap.field];
          Value& value = loaded[Key{tap.field, to_bits(other), to_bits(tap.offset[1])}];
          if (value.builder == nullptr)
            value = b_.load(tile_.cells[tap.field], offset(from, item, tap.offset[0], tap.offset[1]));
          return value;
        });
        at(held, item).set(next);
        tile_.cells.store(offset(to, item), next);
      }
    });
    for (int item = 0; item != items_; ++item)
      b_.when(tile_.is_within_halo(own(item)), [&] { k_.write(tile_.place(own(item)), at(held, item).get()); });
  }

  void cell_by_cell() {
    const auto each_cell = [&](FunctionRef<void(Value, Cell)> body) {
      b_.for_range(thread_, tile_.height * tile_.width, b_.threads(), [&](Value n) {
        body(n, {n / tile_.width, n % tile_.width});
      });
    };
    each_cell([&](Value n, Cell cell) { tile_.cells.store(n, tile_.initial(tile_.wrapped_place(cell))); });
    each_round([&](Value from, Value to) {
      each_cell([&](Value n, Cell cell) { tile_.cells.store(to + n, tile_.next_near_edge(cell, from)); });
    });
    each_cell([&](Value n, Cell cell) {
      const Cell at = tile_.place(cell);
      b_.when(tile_.is_within_halo(cell) & (at.row < k_.rows) & (at.column < k_.columns),
              [&] { k_.write(at, tile_.cells.load(tile_.copy_after(tile_.geometry.rounds) + n)); });
    });
  }

  Emitter k_;
  Builder& b_;
  HaloTile tile_;
  int items_;
  Value thread_;
};

}  // namespace weft::inline WEFT_ABI::detail::gpu
