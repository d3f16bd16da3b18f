// Several rounds of a stencil, on a tile in shared memory. In a tile that is clear of the array's edges, a thread holds
// a strip of a column in registers, and loads only its neighbours to the sides and the strip's two ends.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "weft/schedules/halo_tile.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

class Rounds {
 public:
  static void plan(const WorkTraits& traits, const Sizes& sizes, const Target& /*target*/, Launch& launch) {
    const int items = std::min(16, (48 << 10) / (2 * bytes_of(traits.work.outputs) * tuning::threads));
    if (traits.one_row())
      return HaloTile::plan(traits, sizes, 1, tuning::threads * items, 8 * tuning::stencil_halo, launch);
    HaloTile::plan(traits, sizes, tuning::threads / row_width * items, row_width,
                   std::min(tuning::stencil_halo, items / 2), launch);
  }

  static Kernel build(const WorkTraits& traits, const Variant& variant) { return Rounds(traits, variant).emit(); }

 private:
  static constexpr int row_width = 64;

  Rounds(const WorkTraits& traits, const Variant& variant)
      : k_(traits, variant, tuning::threads),
        b_(k_.b),
        tile_(k_, Space::shared),
        items_(tile_.height * tile_.width / tuning::threads),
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

  void each_round(const std::function<void(Value from, Value to)>& round) {
    b_.for_range(0, k_.geometry[HaloTile::rounds], 1, [&](Value done) {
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
      return {b_.typed(0, ScalarType::i32), clamped(thread_ + (item * tuning::threads + right),
                                                    right != 0 && (item == 0 || item == items_ - 1), tile_.width)};
    return {
        clamped(thread_ / row_width * items_ + (item + down), item + down < 0 || item + down >= items_, tile_.height),
        clamped(thread_ % row_width + right, right != 0, tile_.width)};
  }

  [[nodiscard]] Value offset(Value copy, int item, std::int64_t down = 0, std::int64_t right = 0) const {
    const Cell cell = own(item, down, right);
    return b_.convert(ScalarType::i32, copy) + cell.row * tile_.width + cell.column;
  }

  void in_registers() {
    std::vector<Variables> held;
    for (int item = 0; item != items_; ++item) held.emplace_back(b_, tile_.initial(tile_.place(own(item))));
    const auto at = [](const auto& list, std::int64_t item) -> auto& { return list[static_cast<std::size_t>(item)]; };
    for (int item = 0; item != items_; ++item) tile_.cells.store(offset(b_.index(0), item), at(held, item).get());
    each_round([&](Value from, Value to) {
      std::vector<Values> before;
      for (int item = 0; item != items_; ++item) before.push_back(at(held, item).get());
      std::map<std::tuple<std::size_t, std::int64_t, std::int64_t>, Value> loaded;
      for (int item = 0; item != items_; ++item) {
        const Values next = tile_.next(tile_.place(own(item)), true, [&](const Tap& tap) {
          const std::int64_t other = item + tap.offset[0];
          if (tap.offset[1] == 0 && other >= 0 && other < items_) return at(before, other)[tap.field];
          Value& value = loaded[{tap.field, other, tap.offset[1]}];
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
    const auto each_cell = [&](const std::function<void(Value, Cell)>& body) {
      b_.for_range(thread_, tile_.height * tile_.width, tuning::threads, [&](Value n) {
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
              [&] { k_.write(at, tile_.cells.load(tile_.copy_after(k_.geometry[HaloTile::rounds]) + n)); });
    });
  }

  Emitter k_;
  Builder& b_;
  HaloTile tile_;
  int items_;
  Value thread_;
};

}  // namespace weft::inline WEFT_ABI::detail::gpu
