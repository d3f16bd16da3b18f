// Several iterations of a stencil, on a tile in shared memory. A thread takes a strip of a column.
//
// In a tile that is clear of the array's edges, the strip stays in registers, and only its neighbours to the sides and
// its two ends are loaded. In a tile at an edge, a thread resolves the boundary once for its column, and once for each
// row.
#pragma once

#include "weft/schedules/halo_tile.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

class TimeTiled {
 public:
  using Config = HaloTile::Config;

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    const int items = std::min(tunings.stencil_tile_items,
                               tunings.stencil_tile_bytes / (2 * bytes_of(traits.nest.outputs) * tunings.threads));
    if (traits.one_row()) return HaloTile::plan(problem, 1, tunings.threads * items, 8 * tunings.stencil_halo, launch);
    return HaloTile::plan(problem, tunings.threads / tunings.stencil_tile_columns * items, tunings.stencil_tile_columns,
                          std::min(tunings.stencil_halo, items / 2), launch);
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    return TimeTiled(traits, findings, config).emit();
  }

 private:
  TimeTiled(const NestTraits& traits, const Findings& findings, const Config& config)
      : k_(traits, findings, traits.tunings.threads),
        b_(k_.b),
        tile_(k_, config, Space::shared, HaloTile::Input::in_tile),
        items_(tile_.height * tile_.width / b_.threads()),
        thread_(b_.special(Special::thread)) {}

  using Iteration = HaloTile::Iteration;

  Kernel emit() {
    Value clear = b_.truth(true);
    for (const Cell corner : {tile_.corner, tile_.place({tile_.height - 1, tile_.width - 1})})
      clear = clear & tile_.is_clear(row_axis, corner.row) & tile_.is_clear(column_axis, corner.column);
    b_.when(
        clear, [&] { in_registers(); }, [&] { near_edge(); });
    b_.forbid_spills();
    return b_.finish();
  }

  /// A thread's cell, or one near it. Past the tile any value will do.
  [[nodiscard]] Cell own(int item, std::int64_t down = 0, std::int64_t right = 0) const {
    const auto clamped = [](Value index, bool needed, int size) {
      return needed ? max(min(index, size - 1), 0) : index;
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
    b_.for_range(0, tile_.geometry.iterations, 1, [&](Value done) {
      const Value copy = tile_.copy_after(done);
      SmallVector<Values> before;
      for (const Variables& cell : held) before.push_back(cell.get());
      for (int item = 0; item != items_; ++item)
        tile_.cells.store(offset(copy, item), before[static_cast<std::size_t>(item)]);
      b_.barrier();
      KeyMap<Value> loaded;  // The cells of a strip share their loads.
      for (int item = 0; item != items_; ++item) {
        const auto read = [&](const Tap& tap) {
          const std::int64_t down = tap.offset[row_axis];
          const std::int64_t right = tap.offset[column_axis];
          if (right == 0 && item + down >= 0 && item + down < items_)
            return before[static_cast<std::size_t>(item + down)][tap.field];
          Value& value = loaded[Key{tap.field, to_bits(item + down), to_bits(right)}];
          if (value.builder == nullptr) value = b_.load(tile_.cells[tap.field], offset(copy, item, down, right));
          return value;
        };
        held[static_cast<std::size_t>(item)].set(tile_.next(tile_.place(own(item)), read));
      }
    });
    for (int item = 0; item != items_; ++item) {
      b_.when(tile_.is_within_halo(own(item)),
              [&] { tile_.write(Value(), tile_.place(own(item)), held[static_cast<std::size_t>(item)].get()); });
    }
  }

  void near_edge() {
    const bool is_one_row = k_.traits.one_row();
    const Value own_column = is_one_row ? Value() : tile_.inside(column_axis, tile_.place(own(0)).column);
    const auto each_cell = [&](const Iteration& iteration, FunctionRef<Values(Cell cell, Cell at)> compute) {
      b_.for_range(0, items_, 1, [&](Value n) {
        const Value item = b_.convert(ScalarType::i32, n);
        const Cell cell =
            is_one_row ? Cell{own(0).row, thread_ + item * b_.threads()} : Cell{own(0).row + item, own(0).column};
        const Cell at = tile_.place(cell);
        const Values values = compute(cell, is_one_row ? Cell{at.row, tile_.inside(column_axis, at.column)}
                                                       : Cell{tile_.inside(row_axis, at.row), own_column});
        if (iteration.to)
          return tile_.cells.store(b_.convert(ScalarType::i32, *iteration.to) + cell.row * tile_.width + cell.column,
                                   values);
        b_.when(tile_.is_within_halo(cell) & (at.row < tile_.extent[row_axis]) & (at.column < k_.columns),
                [&] { tile_.write(iteration.plane, at, values); });
      });
    };
    tile_.run(
        [&](const Iteration& iteration) {
          each_cell(iteration, [&](Cell /*cell*/, Cell at) { return tile_.initial(at); });
        },
        [&](const Iteration& iteration) {
          each_cell(iteration, [&](Cell cell, Cell at) { return tile_.next_near_edge(iteration, cell, at); });
        });
  }

  Emitter k_;
  Builder& b_;
  HaloTile tile_;
  int items_;
  Value thread_;
};

}  // namespace weft::inline WEFT_ABI::detail::gpu
