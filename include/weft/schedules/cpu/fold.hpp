// Fold. A task takes a band of rows over a span of columns. Where memory runs across the rows, the inner loop does too.
// If rows are cut into several spans, the task that finishes last combines their totals in order.
#pragma once

#include <algorithm>

#include "weft/schedules/cpu/cut_rows.hpp"
#include "weft/schedules/cpu/loops.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

/// One task's share of a fold, and how its totals become results.
class FoldTask {
 public:
  template <class Number>
  struct Geometry {
    Number rows_per_task, columns_per_task, spans_per_row;
  };

  struct Cuts {
    std::int64_t band, min_span, longest_span, most_tasks;
  };

  /// Cuts the cells into tasks of `band` rows and at least `min_span` columns. There are enough tasks to share out,
  /// but not many more than `most_tasks` if rows are cut, so that the last has few totals to combine. Only the
  /// accuracy of floats, which needs a `longest_span`, goes before that.
  static void plan(const NestTraits& traits, std::int64_t rows, std::int64_t columns, const Cuts& cuts,
                   Launch& launch) {
    const auto [band, min_span, longest_span, most_tasks] = cuts;
    const std::int64_t most_spans =
        std::max<std::int64_t>(1, most_tasks / std::max<std::int64_t>(1, ceil_div(rows, band)));
    const std::int64_t even_span = ceil_div(columns, most_spans * 64) * 64;
    const std::int64_t span =
        std::max(min_span, traits.combined_fields().any(is_floating) ? std::min(even_span, longest_span) : even_span);
    const std::int64_t spans = std::max<std::int64_t>(1, ceil_div(columns, span));
    launch.set_geometry<Geometry>({band, span, spans});
    launch.blocks = ceil_div(rows, band) * spans;
    launch.scratch = spans == 1 ? 1 : rows * spans;
  }

  /// Tasks of about equal size for a fold that walks along its rows.
  static void plan_along_rows(const NestTraits& traits, std::int64_t rows, std::int64_t columns, Launch& launch) {
    const std::int64_t task = task_size(traits);
    const std::int64_t band = std::max<std::int64_t>(1, task / std::max<std::int64_t>(columns, 1));
    plan(traits, rows, columns, {band, task, traits.tunings.cpu_task, 4096}, launch);
  }

  /// The fold has `rows` totals, each of `columns` elements.
  FoldTask(Emitter& k, Value rows, Value columns)
      : monoid(k.monoid()), k_(k), b_(k.b), partials_(k.scratch(monoid.fields)), rows_(rows) {
    const Geometry<Value> geometry = k.geometry<Geometry>();
    spans_ = geometry.spans_per_row;
    span_ = b_.special(Special::block) % spans_;
    begin.row = b_.special(Special::block) / spans_ * geometry.rows_per_task;
    end.row = min(begin.row + geometry.rows_per_task, rows);
    begin.column = span_ * geometry.columns_per_task;
    end.column = min(begin.column + geometry.columns_per_task, columns);
  }

  /// Takes the total of this task's span of `row`.
  void deliver(Value row, const Partial& total) const {
    b_.when(
        same(spans_, 1), [&] { k_.finish(row, total); }, [&] { partials_.store(span_ * rows_ + row, total.values); });
  }

  /// Ends the kernel, after every total has been delivered.
  [[nodiscard]] Kernel finish() const {
    b_.when(spans_ > 1, [&] {
      const Pointer counters = k_.counters();
      b_.fence();
      b_.when(same(b_.index(b_.atomic(Atomic::add, counters, 0, {1})), b_.special(Special::blocks) - 1), [&] {
        b_.fence();
        b_.store(counters, 0, 0, Order::relaxed);
        fold_in_pairs(monoid, partials_, spans_, rows_);
        b_.for_range(0, rows_, 1, [&](Value row) { k_.finish(row, monoid.one(partials_.load(row))); });
      });
    });
    return b_.finish();
  }

  const Monoid monoid;
  Cell begin, end;

 private:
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

  Emitter& k_;
  Builder& b_;
  Table partials_;
  Value rows_, spans_, span_;
};

struct FoldAlongRows {
  struct Config {
    int lanes;
  };

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    FoldTask::plan_along_rows(traits, sizes.rows, sizes.columns, launch);
    const bool is_narrow = sizes.rows >= tunings.cpu_many_rows && sizes.columns < std::int64_t{2} * tunings.cpu_lanes;
    return {is_narrow ? tunings.cpu_narrow_lanes : tunings.cpu_lanes};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    Emitter k(traits, findings, 1);
    const FoldTask task(k, k.rows, k.columns);
    k.b.for_range(task.begin.row, task.end.row, 1, [&](Value row) {
      task.deliver(row, fold_columns(k, task.monoid, row, task.begin.column, task.end.column, config.lanes));
    });
    return task.finish();
  }
};

/// A fold over all of a matrix, which walks the matrix's own rows.
struct MatrixFold {
  using Config = NoConfig;

  static bool restate(const FlatNest& flat, FlatNest& by_rows) { return cut_into_rows(flat, by_rows); }

  static bool applies(const Problem& problem) {
    const FlatNest& nest = problem.traits.nest;
    const std::int64_t cells = nest.size(BinaryView(nest.graph[nest.rows]).left, problem.call.arguments);
    return problem.sizes.columns >= problem.tunings.cpu_lanes && cells % problem.sizes.columns == 0;
  }

  static Config plan(const Problem& problem, Launch& launch) {
    FoldTask::plan_along_rows(problem.traits, 1, problem.sizes.rows * problem.sizes.columns, launch);
    return {};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& /*config*/) {
    Emitter k(traits, findings, 1);
    const FoldTask task(k, k.b.index(1), k.rows * k.columns);
    const Accumulator total(task.monoid);
    for_each_row_part(k, task.begin.column, task.end.column, [&](Value row, Value from, Value to) {
      total.append(fold_columns(k, task.monoid, row, from, to, k.tunings.cpu_lanes));
    });
    task.deliver(task.begin.row, total.get());
    return task.finish();
  }
};

struct ShortRowsFold : ShortRowsSchedule {
  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    Emitter k(traits, findings, 1, config.columns);
    const Monoid monoid = k.monoid();
    for_each_row(k, config, [&](Value row) {
      const auto element = [&](int column) { return folded_element(k, {row, column}); };
      k.finish(row, monoid.one(fold_unrolled(monoid, 0, config.columns, element)));
    });
    return k.b.finish();
  }
};

struct FoldAcrossRows {
  using Config = NoConfig;

  static bool applies(const Problem& problem) {
    return problem.sizes.column_major && problem.sizes.rows >= 8 && problem.traits.cells.count == 0;
  }

  static Config plan(const Problem& problem, Launch& launch) {
    const std::int64_t band = std::min(problem.sizes.rows, tile_size(problem.traits) / 2);
    const std::int64_t min_span = std::max<std::int64_t>(task_size(problem.traits) / band, 256);
    const std::int64_t longest_span = std::int64_t{2} * problem.tunings.longest_chain * columns_at_once(problem.traits);
    FoldTask::plan(problem.traits, problem.sizes.rows, problem.sizes.columns,
                   {band, std::min(min_span, longest_span), longest_span, 64}, launch);
    return {};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& /*config*/) {
    Emitter k(traits, findings, 1);
    const FoldTask task(k, k.rows, k.columns);
    const Table own(k.b, Space::local, task.monoid.fields, tile_size(traits) / 2);
    for_each_run_of_rows(k, task.begin.row, task.end.row, [&](Value from, Value to, Value outer_row) {
      fold_across(k, task.monoid, own, {from, task.begin.column}, {to, task.end.column}, outer_row);
      const auto deliver = [&](Value row) {
        task.deliver(row, {own.load(row - from), task.begin.column < task.end.column});
      };
      k.b.for_range(from, to, 1, deliver, LoopHint::independent);
    });
    return task.finish();
  }

 private:
  /// A field that reads no data, such as the position in an argmax, may be the same for all rows. GCC does not
  /// vectorise a loop that joins a comparison of two such values with the mask of a vector.
  static int columns_at_once(const NestTraits& traits) {
    const Graph& graph = traits.nest.graph;
    const auto is_position = [&](Id field) {
      return !is_floating(graph[field].type) && graph[field].op != Op::constant &&
             !graph.reachable({field}).any([&](Id id) { return graph[id].op == Op::load; });
    };
    return traits.nest.element.any(is_position) ? 1 : group_size(traits);
  }

  /// Where rows are several axes, cuts a band wherever an outer one steps, so that positions within a run are affine.
  static void for_each_run_of_rows(Emitter& k, Value first, Value last, FunctionRef<void(Value, Value, Value)> run) {
    if (k.traits.outer_row == no_id) return run(first, last, {});
    const Value extent = k.evaluate(QuotientView(k.nest.graph[k.traits.outer_row]).extent, {});
    const Value inner = k.b.select(extent > 0, extent, last);  // 0 only behind a guard that never holds
    k.b.for_range(first / inner, (last - 1) / inner + 1, 1,
                  [&](Value outer) { run(max(first, outer * inner), min(last, (outer + 1) * inner), outer); });
  }

  /// Leaves the total of each row of a rectangle in `own`, with the inner loop across the rows.
  static void fold_across(Emitter& k, const Monoid& monoid, const Table& own, Cell begin, Cell end, Value outer_row) {
    Builder& b = k.b;
    const auto each_row = [&](FunctionRef<void(Value)> body) {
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
    const int group = columns_at_once(k.traits);
    const Value grouped = min(end.column, begin.column + 1 + ((end.column - begin.column - 1) & (group - 1)));
    if (group > 1) add_columns(begin.column + 1, grouped, 1);
    add_columns(group > 1 ? grouped : begin.column + 1, end.column, group);
  }
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
