// Map. A task takes consecutive cells, as one vectorised loop for each row that they touch.
#pragma once

#include "weft/schedules/cpu/lockstep.hpp"
#include "weft/schedules/cpu/loops.hpp"
#include "weft/schedules/transposed.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

struct Map {
  static void plan(const WorkTraits& traits, const Sizes& sizes, const Target& /*target*/, Launch& launch) {
    if (!TransposedTile::loads(launch.variant).empty()) return TransposedTile::plan(traits, sizes, launch);
    if (!plan_short_rows(traits, sizes, launch)) launch.blocks = ceil_div(sizes.results, task_size(traits));
  }

  static Kernel build(const WorkTraits& traits, const Variant& variant) {
    if (!TransposedTile::loads(variant).empty()) return build_transposing(traits, variant);
    Emitter k(traits, variant, 1);
    Builder& b = k.b;
    if (variant.columns != 0) {
      for_each_short_row(k, [&](Value row) {
        for (int column = 0; column != variant.columns; ++column) k.write({row, column}, k.element({row, column}));
      });
      return b.finish();
    }
    const Value first = b.special(Special::block) * task_size(traits);
    const Value last = least(first + task_size(traits), k.results);
    const auto part_of_row = [&](Value row, Value from, Value to) {
      if (traits.has_loops) from = write_batches(k, row, from, to);
      split_at_edges(k, row, from, to, [&](Value begin, Value end, bool interior) {
        b.for_range(
            begin, end, 1,
            [&](Value column) {
              k.write({row, column}, k.element({row, column}, interior));
            },
            LoopHint::independent);
      });
    };
    for_each_row_part(k, first, last, part_of_row);
    return b.finish();
  }

 private:
  /// Writes as many whole batches as can go in lockstep, and returns the column after them.
  static Value write_batches(Emitter& k, Value row, Value from, Value to) {
    Lockstep batch(k.context(), k.work.element);
    if (!batch.applies()) return from;
    const Value end = to - ((to - from) & (Lockstep::lanes - 1));
    k.b.for_range(from, end, Lockstep::lanes, [&](Value first) {
      batch(k.point({row, first}, false), [&](Value lane, const Values& element) {
        k.write({row, first + lane}, element);
      });
    });
    return end;
  }

  static Kernel build_transposing(const WorkTraits& traits, const Variant& variant) {
    Emitter k(traits, variant, 1);
    Builder& b = k.b;
    const TransposedTile tile(k, Space::local, 16);
    const Value rows = least(k.rows - tile.corner.row, tile.side);
    const Value columns = least(k.columns - tile.corner.column, tile.side);
    b.for_range(0, columns, 1, [&](Value column) {
      b.for_range(
          0, rows, 1,
          [&](Value row) {
            tile.keep({row, column}, tile.load({row, column}));
          },
          LoopHint::independent);
    });
    b.for_range(0, rows, 1, [&](Value row) {
      b.for_range(
          0, columns, 1,
          [&](Value column) {
            k.write(tile.place({row, column}), tile.element({row, column}));
          },
          LoopHint::independent);
    });
    return b.finish();
  }
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
