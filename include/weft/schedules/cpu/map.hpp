// Map. A task takes consecutive cells, as one vectorised loop for each row that they touch.
#pragma once

#include "weft/schedules/cpu/loops.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

struct Map {
  static void plan(const WorkTraits& traits, const Sizes& sizes, const Target& /*target*/, Launch& launch) {
    launch.blocks = ceil_div(sizes.results, task_size(traits));
  }

  static Kernel build(const WorkTraits& traits, const Variant& variant) {
    Emitter k(traits, variant, 1);
    Builder& b = k.b;
    const Value first = b.special(Special::block) * task_size(traits);
    const Value last = least(first + task_size(traits), k.results);
    const auto part_of_row = [&](Value row, Value from, Value to) {
      split_at_edges(k, row, from, to, [&](Value begin, Value end, bool interior) {
        b.for_range(
            begin, end, 1,
            [&](Value column) {
              k.write({row, column}, k.element({row, column}, interior));
            },
            LoopHint::independent);
      });
    };
    if (traits.one_row()) {
      part_of_row(b.index(0), first, last);
    } else {
      b.for_range(first / k.columns, (last - 1) / k.columns + 1, 1, [&](Value row) {
        part_of_row(row, greatest(first - row * k.columns, 0), least(last - row * k.columns, k.columns));
      });
    }
    return b.finish();
  }
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
