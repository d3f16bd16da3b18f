// Several rounds of a stencil, on a tile in shared memory. A thread takes a strip of a column.
//
// In a tile that is clear of the array's edges, the cells of a strip share their loads. If there is one plane, the
// strip stays in registers, and only its neighbours to the sides and its two ends are loaded. In a tile at an edge, a
// thread resolves the boundary once for its column, and once for each row.
#pragma once

#include "weft/schedules/halo_tile.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

class TimeTiled {
 public:
  using Config = HaloTile::Config;

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    const bool marches = HaloTile::has_planes(traits);
    const int copies = marches ? 6 : 2;  // A march has two rounds, and a radius of 1.
    const int items = std::min(tunings.stencil_tile_items,
                               tunings.stencil_tile_bytes / (copies * bytes_of(traits.work.outputs) * tunings.threads));
    if (traits.one_row()) return HaloTile::plan(problem, 1, tunings.threads * items, 8 * tunings.stencil_halo, launch);
    return HaloTile::plan(problem, tunings.threads / tunings.stencil_tile_columns * items, tunings.stencil_tile_columns,
                          marches ? 2 : std::min(tunings.stencil_halo, items / 2), launch);
  }

  static Kernel build(const WorkTraits& traits, const Findings& findings, const Config& config) {
    return TimeTiled(traits, findings, config).emit();
  }

 private:
  TimeTiled(const WorkTraits& traits, const Findings& findings, const Config& config)
      : k_(traits, findings, traits.tunings.threads),
        b_(k_.b),
        tile_(k_, config, Space::shared, HaloTile::Input::in_tile),
        items_(tile_.height * tile_.width / b_.threads()),
        thread_(b_.special(Special::thread)) {}

  using Round = HaloTile::Round;

  Kernel emit() {
    Value clear = b_.truth(true);
    for (const Cell corner : {tile_.corner, tile_.place({tile_.height - 1, tile_.width - 1})})
      clear = clear & tile_.is_clear(row_axis, corner.row) & tile_.is_clear(column_axis, corner.column);
    b_.when(
        clear, [&] { HaloTile::has_planes(k_.traits) ? in_strips() : in_registers(); }, [&] { near_edge(); });
    b_.forbid_spills();
    return b_.finish();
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

  /// The next values of a thread's strip. `read` gives a field of the cell that is so far down the strip, and is asked
  /// once for each.
  SmallVector<Values> next_strip(Value plane, FunctionRef<Value(const Tap&, int item)> read) {
    KeyMap<Value> loaded;
    SmallVector<Values> strip;
    for (int item = 0; item != items_; ++item) {
      strip.push_back(tile_.next(plane, tile_.place(own(item)), [&](const Tap& tap) {
        const std::int64_t place = k_.traits.one_row() ? item : item + tap.offset[row_axis];
        Value& value =
            loaded[Key{tap.field, tap.neighbour[plane_axis], to_bits(place), to_bits(tap.offset[column_axis])}];
        if (value.builder == nullptr) value = read(tap, item);
        return value;
      }));
    }
    return strip;
  }

  Value load_tap(Value copy, const Tap& tap, int item) {
    return b_.load(tile_.cells[tap.field], offset(copy, item, tap.offset[row_axis], tap.offset[column_axis]));
  }

  SmallVector<Values> initial_strip(Value plane) {
    SmallVector<Values> strip;
    for (int item = 0; item != items_; ++item) strip.push_back(tile_.initial(plane, tile_.place(own(item))));
    return strip;
  }

  /// Stores a strip in the copy `to`, or without one in the array.
  void put_strip(Value plane, std::optional<Value> to, const SmallVector<Values>& strip) {
    for (int item = 0; item != items_; ++item) {
      const Values& values = strip[static_cast<std::size_t>(item)];
      to ? tile_.cells.store(offset(*to, item), values)
         : b_.when(tile_.is_within_halo(own(item)), [&] { tile_.write(plane, tile_.place(own(item)), values); });
    }
  }

  void in_registers() {
    SmallVector<Variables> held;
    for (const Values& values : initial_strip(Value())) held.push_back({b_, values});
    const auto current = [&] {
      SmallVector<Values> strip;
      for (const Variables& cell : held) strip.push_back(cell.get());
      return strip;
    };
    b_.for_range(0, tile_.geometry.rounds, 1, [&](Value done) {
      const SmallVector<Values> before = current();
      put_strip(Value(), tile_.copy_after(done), before);
      b_.barrier();
      const SmallVector<Values> after = next_strip(Value(), [&](const Tap& tap, int item) {
        const std::int64_t other = item + tap.offset[row_axis];
        const bool is_held = tap.offset[column_axis] == 0 && other >= 0 && other < items_;
        return is_held ? before[static_cast<std::size_t>(other)][tap.field]
                       : load_tap(tile_.copy_after(done), tap, item);
      });
      for (std::size_t item = 0; item != held.size(); ++item) held[item].set(after[item]);
    });
    put_strip(Value(), std::nullopt, current());
  }

  void in_strips() {
    tile_.run([&](const Round& round) { put_strip(round.plane, round.to, initial_strip(round.plane)); },
              [&](const Round& round) {
                const auto read = [&](const Tap& tap, int item) { return load_tap(round.from(tap), tap, item); };
                put_strip(round.plane, round.to, next_strip(round.plane, read));
              });
  }

  void near_edge() {
    const bool is_one_row = k_.traits.one_row();
    const Value own_column = is_one_row ? Value() : tile_.inside(column_axis, tile_.place(own(0)).column);
    const auto each_cell = [&](const Round& round, FunctionRef<Values(Cell cell, Cell at)> compute) {
      b_.for_range(0, items_, 1, [&](Value n) {
        const Value item = b_.convert(ScalarType::i32, n);
        const Cell cell =
            is_one_row ? Cell{own(0).row, thread_ + item * b_.threads()} : Cell{own(0).row + item, own(0).column};
        const Cell at = tile_.place(cell);
        const Values values = compute(cell, is_one_row ? Cell{at.row, tile_.inside(column_axis, at.column)}
                                                       : Cell{tile_.inside(row_axis, at.row), own_column});
        if (round.to)
          return tile_.cells.store(b_.convert(ScalarType::i32, *round.to) + cell.row * tile_.width + cell.column,
                                   values);
        b_.when(tile_.is_within_halo(cell) & (at.row < tile_.extent[row_axis]) & (at.column < k_.columns),
                [&] { tile_.write(round.plane, at, values); });
      });
    };
    tile_.run(
        [&](const Round& round) {
          each_cell(round, [&](Cell /*cell*/, Cell at) { return tile_.initial(round.plane, at); });
        },
        [&](const Round& round) {
          each_cell(round, [&](Cell cell, Cell at) { return tile_.next_near_edge(round, cell, at); });
        });
  }

  Emitter k_;
  Builder& b_;
  HaloTile tile_;
  int items_;
  Value thread_;
};

}  // namespace weft::inline WEFT_ABI::detail::gpu
