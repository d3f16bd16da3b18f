// Map. A task takes consecutive cells, as one vectorised loop for each row that they touch.
#pragma once

#include "weft/schedules/cpu/loops.hpp"
#include "weft/schedules/transposed.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

struct Map {
  using Config = NoConfig;

  /// A map's results do not depend on its tasks, so a small array is cut finer, to give each thread a part.
  static Config plan(const Problem& problem, Launch& launch) {
    const std::int64_t most = task_size(problem.traits);
    const std::int64_t share =
        ceil_div(problem.sizes.results, std::int64_t{64} * problem.traits.target.processors) * 64;
    const std::int64_t task = problem.traits.has_loops ? most : std::clamp(share, most / 8, most);
    launch.share = {0, problem.sizes.results, task};
    const std::int64_t lines = problem.traits.one_row() ? problem.sizes.results : problem.sizes.rows;
    launch.cuts = {Cut{Cut::Way::cells, problem.traits.one_row() ? at_column : at_row, lines, lines}};
    launch.blocks = ceil_div(problem.sizes.results, task);
    return {};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& /*config*/) {
    return build_from(traits, findings, write_cells);
  }

 protected:
  using RowWriter = void (*)(Emitter& k, Value row, Value from, Value to);

  static Kernel build_from(const NestTraits& traits, const Findings& findings, RowWriter write) {
    Emitter k(traits, findings, 1);
    const Share<Value> share = k.own_share();
    const Value first = share.first + k.b.special(Special::block) * share.each;
    for_each_row_part(k, first, min(first + share.each, share.end), [&](Value row, Value from, Value to) {
      store_in_parts(k, k.point({row, from}, false), from, to,
                     [&](Value begin, Value end) { write(k, row, begin, end); });
    });
    return k.b.finish();
  }

  static void write_cells(Emitter& k, Value row, Value from, Value to) {
    split_at_edges(k, row, from, to, [&](Value begin, Value end, bool interior) {
      const auto write = [&](Value column) { k.write({row, column}, k.element({row, column}, interior)); };
      // The few cells at a stencil's edges would need a gather for each neighbour.
      const bool is_edge = !interior && splits_at_edges(k.traits);
      k.b.for_range(begin, end, 1, write, is_edge ? LoopHint::none : LoopHint::independent);
    });
  }
};

struct ShortRowsMap : ShortRowsSchedule {
  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    Emitter k(traits, findings, 1, config.columns);
    for_each_row(k, config, [&](Value row) {
      for (int column = 0; column != config.columns; ++column) k.write({row, column}, k.element({row, column}));
    });
    return k.b.finish();
  }
};

struct TransposingMap : TransposingSchedule {
  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    Emitter k(traits, findings, 1);
    Builder& b = k.b;
    const TransposedTile tile(k, config);
    const Value rows = min(tile.rows - tile.corner.row, tile.side);
    const Value columns = min(k.columns - tile.corner.column, tile.side);
    // Each strip of columns is stored row by row. Once widened, those stores are a transposition in registers.
    const int strip = traits.items(8, 1);
    const Table strips(b, Space::local, tile.loaded_fields(), std::int64_t{tile.side} * tile.side);
    const Table line(b, Space::local, tile.loaded_fields(), tile.side);
    b.for_range(0, columns, strip, [&](Value first) {
      const auto turn = [&](Value row) {
        SmallVector<Values> loaded;
        for (int n = 0; n != strip; ++n) loaded.push_back(tile.load({row, min(first + n, columns - 1)}));
        for (int n = 0; n != strip; ++n) strips.store(first * tile.side + row * strip + n, loaded.begin()[n]);
      };
      b.for_range(0, rows, 1, turn, LoopHint::independent);
    });
    b.for_range(0, rows, 1, [&](Value row) {
      b.for_range(0, columns, strip, [&](Value first) {
        const auto join = [&](Value n) { line.store(first + n, strips.load(first * tile.side + row * strip + n)); };
        b.for_range(0, strip, 1, join, LoopHint::independent);
      });
      store_each(k, k.point(tile.place({row, 0}), false), 0, columns, [&](Value column) {
        k.write(tile.place({row, column}), tile.element({row, column}, line.load(column)));
      });
    });
    return b.finish();
  }
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
