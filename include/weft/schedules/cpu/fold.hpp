// Fold. A task takes a band of rows over a span of columns. Where memory runs across the rows, the inner loop does too.
// If rows are cut into several spans, the task that finishes last combines their totals in order.
#pragma once

#include <algorithm>

#include "weft/schedules/cpu/loops.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

struct Fold {
  enum Layout : std::uint8_t { across_rows };
  enum Geometry : std::uint8_t { rows_per_task, columns_per_task, spans_per_row };

  static void plan(const WorkTraits& traits, const Sizes& cells, const Target& /*target*/, Launch& launch) {
    if (plan_short_rows(traits, cells, launch)) return;
    const Sizes sizes = traits.work.whole ? Sizes{1, cells.rows * cells.columns, 1, 0, false} : cells;
    const bool across = sizes.column_major && !traits.one_row() && sizes.rows >= 8 && traits.work.cell_outputs == 0;
    const std::int64_t task = task_size(traits);
    const std::int64_t band = across ? std::min(sizes.rows, tile_size(traits) / 2)
                                     : std::max<std::int64_t>(1, task / std::max<std::int64_t>(sizes.columns, 1));
    // Enough tasks to share out, but few totals for the last one to combine.
    const std::int64_t most_spans =
        std::max<std::int64_t>(1, (across ? 64 : 4096) / std::max<std::int64_t>(1, ceil_div(sizes.rows, band)));
    const std::int64_t span = std::max(
        {across ? task / band : task, across ? std::int64_t{256} : 1, ceil_div(sizes.columns, most_spans * 64) * 64});
    const std::int64_t spans = std::max<std::int64_t>(1, ceil_div(sizes.columns, span));
    launch.variant.layout = {across ? 1 : 0};
    launch.geometry = {band, span, spans};
    launch.blocks = ceil_div(sizes.rows, band) * spans;
    launch.scratch = spans == 1 ? 1 : sizes.rows * spans;
  }

  static Kernel build(const WorkTraits& traits, const Variant& variant) {
    Emitter k(traits, variant, 1);
    Builder& b = k.b;
    const Monoid monoid = k.monoid();
    if (variant.columns != 0) {
      for_each_short_row(k, [&](Value row) {
        k.finish(row, monoid.one(fold_unrolled(monoid, 0, variant.columns, [&](int column) {
          return folded_element(k, {row, column});
        })));
      });
      return b.finish();
    }
    const Table partials = k.scratch(monoid.fields);
    const Value rows = k.work.whole ? b.index(1) : k.rows;
    const Value spans = k.geometry[spans_per_row];
    const Value span = b.special(Special::block) % spans;
    const Value first_row = b.special(Special::block) / spans * k.geometry[rows_per_task];
    const Value last_row = least(first_row + k.geometry[rows_per_task], rows);
    const Value begin = span * k.geometry[columns_per_task];
    const Value end = least(begin + k.geometry[columns_per_task], k.work.whole ? k.rows : k.columns);
    const auto deliver = [&](Value row, const Partial& total) {
      b.when(
          same(spans, 1), [&] { k.finish(row, total); }, [&] { partials.store(span * rows + row, total.values); });
    };

    if (k.work.whole) {
      const Accumulator total(monoid);
      for_each_row_part(k, begin, end,
                        [&](Value row, Value from, Value to) { total.append(fold_columns(k, monoid, row, from, to)); });
      deliver(first_row, total.get());
    } else if (variant.layout[across_rows] == 0) {
      b.for_range(first_row, last_row, 1, [&](Value row) { deliver(row, fold_columns(k, monoid, row, begin, end)); });
    } else {
      const Table own(b, Space::local, monoid.fields, tile_size(traits) / 2);
      for_each_run_of_rows(k, first_row, last_row, [&](Value from, Value to, Value outer_row) {
        fold_across(k, monoid, own, {from, begin}, {to, end}, outer_row);
        b.for_range(
            from, to, 1,
            [&](Value row) {
              deliver(row, {own.load(row - from), begin < end});
            },
            LoopHint::independent);
      });
    }

    b.when(spans > 1, [&] {
      const Pointer counters = k.counters();
      b.fence();
      b.when(same(b.index(b.atomic(Atomic::add, counters, 0, {1})), b.special(Special::blocks) - 1), [&] {
        b.fence();
        b.store(counters, 0, 0, Order::relaxed);
        fold_in_pairs(monoid, partials, spans, rows);
        b.for_range(0, rows, 1, [&](Value row) { k.finish(row, monoid.one(partials.load(row))); });
      });
    });
    return b.finish();
  }

 private:
  /// Where rows are several axes, cuts a band wherever an outer one steps, so that positions within a run are affine.
  static void for_each_run_of_rows(Emitter& k, Value first, Value last,
                                   const std::function<void(Value, Value, Value)>& run) {
    if (k.traits.outer_row == no_id) return run(first, last, {});
    const Value extent = k.function({k.work.graph[k.traits.outer_row].operands[1]})({})[0];
    const Value inner = k.b.select(extent > 0, extent, last);  // 0 only behind a guard that never holds
    k.b.for_range(first / inner, (last - 1) / inner + 1, 1,
                  [&](Value outer) { run(greatest(first, outer * inner), least(last, (outer + 1) * inner), outer); });
  }

  /// Leaves the total of each row of a rectangle in `own`, with the inner loop across the rows.
  static void fold_across(Emitter& k, const Monoid& monoid, const Table& own, Cell begin, Cell end, Value outer_row) {
    Builder& b = k.b;
    const auto each_row = [&](const std::function<void(Value)>& body) {
      b.for_range(0, end.row - begin.row, 1, body, LoopHint::independent);
    };
    const auto element = [&](Value n, Value column) {
      Point at = k.point({begin.row + n, column}, false);
      at.outer_row = outer_row;
      return k.element_at(at);
    };
    const auto add_columns = [&](Value from, Value to, int count) {
      b.for_range(from, to, count, [&](Value column) {
        each_row([&](Value n) {
          const Values part = fold_unrolled(monoid, 0, count, [&](int next) { return element(n, column + next); });
          own.store(n, monoid.combine(own.load(n), part));
        });
      });
    };
    b.when(
        begin.column < end.column, [&] { each_row([&](Value n) { own.store(n, element(n, begin.column)); }); },
        [&] { each_row([&](Value n) { own.store(n, monoid.none().values); }); });
    const int group = group_size(k.traits);
    const Value grouped = least(end.column, begin.column + 1 + ((end.column - begin.column - 1) & (group - 1)));
    if (group > 1) add_columns(begin.column + 1, grouped, 1);
    add_columns(group > 1 ? grouped : begin.column + 1, end.column, group);
  }

  /// Combines `count` lines of `width` into the first. As a tree, which loses less to rounding than a running total
  /// does.
  static void fold_in_pairs(const Monoid& monoid, const Table& table, Value count, Value width) {
    Builder& b = monoid.b;
    const Variable distance = b.variable(b.index(1));
    b.loop([&] {
      const Value step = b.get(distance);
      b.leave_if(step >= count);
      b.for_range(0, count - step, step * 2, [&](Value line) {
        b.for_range(
            line * width, (line + 1) * width, 1,
            [&](Value at) { table.store(at, monoid.combine(table.load(at), table.load(at + step * width))); },
            LoopHint::independent);
      });
      b.set(distance, step * 2);
    });
  }
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
