// Rows that stay in cache through several folds. A task takes a band of rows, and each phase is one vectorised loop.
#pragma once

#include <bit>
#include <utility>

#include "weft/nest/held_rows.hpp"
#include "weft/schedules/cpu/loops.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

class Rows {
 public:
  struct Config {
    int longest_row;
  };

  template <class Number>
  struct Geometry {
    Number rows_per_task;
  };

  static Config plan(const Problem& problem, Launch& launch) {
    const std::int64_t band = ceil_div(task_size(problem.traits), problem.sizes.columns);
    launch.set_geometry<Geometry>({band});
    give_bands_of_rows(problem, band, launch);
    const std::int64_t columns =
        problem.findings.is_general ? longest_row_in(problem.tunings.held_row_bytes) : problem.sizes.columns;
    return {static_cast<int>(std::bit_ceil(static_cast<Bits>(std::max<std::int64_t>(columns, 4096))))};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    Emitter k(traits, findings, 1);
    const Value band = k.geometry<Geometry>().rows_per_task;
    const Value first = k.b.special(Special::block) * band;
    k.b.for_range(first, min(first + band, k.rows), 1, [&](Value row) { emit_row(k, config, row); });
    return k.b.finish();
  }

 private:
  /// What a phase has left: values for the whole row, or else a table with those of each cell.
  struct Left {
    Values for_row;
    Table for_cells;
  };

  static void emit_row(Emitter& k, const Config& config, Value row) {
    SmallVector<Left> left;
    const auto at = [&](Value column) {
      Point point = k.point({row, column}, false);
      for (const Left& phase : left)
        point.operands.append(phase.for_row.empty() ? phase.for_cells.load(column) : phase.for_row);
      return point;
    };
    // Memory would idle while a phase computes on cells that are in cache, so the first such one fetches the next row.
    Ids unfetched = k.nest.element;
    for (const Phase& phase : k.nest.as<RowsPattern>()->phases) unfetched.append(phase.values);
    const auto each_cell = [&](FunctionRef<void(Value)> body) {
      k.b.for_range(0, k.columns, Tunings::cpu_row_batch, [&](Value from) {
        fetch(k, std::exchange(unfetched, {}), {min(row + 1, k.rows - 1), from}, Tunings::cpu_row_batch, 0);
        k.b.for_range(from, min(from + Tunings::cpu_row_batch, k.columns), 1, body, LoopHint::independent);
      });
    };
    const Value zero = k.b.index(0);
    for (const Phase& phase : k.nest.as<RowsPattern>()->phases) {
      ScalarLowering function = k.function(phase.values);
      const auto values_at = [&](Value column) { return function(at(column)); };
      if (phase.kind == Phase::Kind::cells) {
        const Table kept(k.b, Space::local, k.nest.graph.types(phase.values), config.longest_row);
        each_cell([&](Value column) { kept.store(column, values_at(column)); });
        left.push_back({{}, kept});
      } else {
        const bool spreads = phase.op.commutes && !k.traits.has_loops;
        const Values values =
            phase.kind == Phase::Kind::row ? values_at(zero)
            : spreads ? fold_range(k.monoid(phase.op), zero, k.columns, k.tunings.cpu_lanes, 1, values_at).values
                      : fold_in_order(k, k.monoid(phase.op), zero, k.columns, 1, values_at).values;
        left.push_back({values, {k.b, {}}});
      }
    }
    k.outputs.store(row, k.function(k.traits.epilogue.values)(at(zero)));
    if (k.traits.cells.count == 0) return;
    store_each(k, k.point({row, 0}, false), 0, k.columns, [&](Value column) {
      k.write({row, column}, k.element_at(at(column)));
    });
  }
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
