// Rows that stay in cache through several folds. A task takes a band of rows, and each phase is one vectorised loop.
#pragma once

#include <bit>
#include <vector>

#include "weft/schedules/cpu/loops.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

struct Rows {
  enum Layout : std::uint8_t { longest_row };
  enum Geometry : std::uint8_t { rows_per_task };

  static void plan(const WorkTraits& traits, const Sizes& sizes, const Target& /*target*/, Launch& launch) {
    launch.variant.layout = {
        static_cast<int>(std::bit_ceil(static_cast<Bits>(std::max<std::int64_t>(sizes.columns, 4096))))};
    launch.geometry = {ceil_div(task_size(traits), sizes.columns)};
    launch.blocks = ceil_div(sizes.rows, launch.geometry[rows_per_task]);
  }

  static Kernel build(const WorkTraits& traits, const Variant& variant) {
    Emitter k(traits, variant, 1);
    const Value first = k.b.special(Special::block) * k.geometry[rows_per_task];
    k.b.for_range(first, least(first + k.geometry[rows_per_task], k.rows), 1, [&](Value row) { emit_row(k, row); });
    return k.b.finish();
  }

 private:
  static void emit_row(Emitter& k, Value row) {
    std::vector<std::function<Values(Value)>> left;  // by each phase, at a column
    const auto at = [&](Value column) {
      Point point = k.point({row, column}, false);
      for (const auto& values_at : left) {
        for (const Value& value : values_at(column)) point.operands.push_back(value);
      }
      return point;
    };
    const auto each_cell = [&](const std::function<void(Value)>& body) {
      k.b.for_range(0, k.columns, 1, body, LoopHint::independent);
    };
    const Value zero = k.b.index(0);
    for (const Phase& phase : k.work.phases) {
      const auto values_at = [&, function = k.function(phase.values)](Value column) { return function(at(column)); };
      if (phase.kind == Phase::Kind::cells) {
        const Table kept(k.b, Space::local, k.work.types(phase.values), k.variant.layout[longest_row]);
        each_cell([&](Value column) { kept.store(column, values_at(column)); });
        left.emplace_back([kept](Value column) { return kept.load(column); });
      } else {
        const Values values = phase.kind == Phase::Kind::row
                                  ? values_at(zero)
                                  : fold_range(k.monoid(phase.combine), zero, k.columns,
                                               phase.commutes && !k.traits.has_loops, 1, values_at)
                                        .values;
        left.emplace_back([values](Value) { return Values(values); });
      }
    }
    k.outputs.store(row, k.function(k.work.finish)(at(zero)));
    if (k.work.cell_outputs != 0) each_cell([&](Value column) { k.write({row, column}, k.element_at(at(column))); });
  }
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
