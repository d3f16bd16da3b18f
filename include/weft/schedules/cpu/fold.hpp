// Fold. A task takes a band of rows over a span of columns. Where memory runs across the rows, the inner loop does too.
// If rows are cut into several spans, the task that finishes last combines their totals in order.
//
// A row's terms are its columns, once for each step if the fold has steps.
#pragma once

#include <algorithm>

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
  static void plan(const Problem& problem, std::int64_t columns, const Cuts& cuts, Launch& launch) {
    const NestTraits& traits = problem.traits;
    const std::int64_t rows = problem.sizes.rows;
    const auto [band, min_span, longest_span, most_tasks] = cuts;
    const std::int64_t most_spans =
        std::max<std::int64_t>(1, most_tasks / std::max<std::int64_t>(1, ceil_div(rows, band)));
    const std::int64_t even_span = ceil_div(columns, most_spans * 64) * 64;
    const std::int64_t span =
        std::max(min_span, traits.combined_fields().any(is_floating) ? std::min(even_span, longest_span) : even_span);
    const std::int64_t spans = std::max<std::int64_t>(1, ceil_div(columns, span));
    launch.set_geometry<Geometry>({band, span, spans});
    launch.scratch = spans == 1 ? 1 : rows * spans;
    if (spans == 1) return give_bands_of_rows(problem, band, launch);
    launch.blocks = ceil_div(rows, band) * spans;
    const bool has_steps = traits.ranges.count != no_id;
    const std::int64_t lines = has_steps ? problem.sizes.segments : columns;
    const std::int64_t line = columns / lines;
    const double lines_each = static_cast<double>(span) / static_cast<double>(line);
    if (rows <= band) launch.cuts = {Cut::by_blocks(has_steps ? at_segment : at_column, lines, spans, lines_each)};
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
        b_.for_range(
            0, rows_, 1, [&](Value row) { k_.finish(row, monoid.one(partials_.load(row))); }, LoopHint::independent);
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

inline bool has_steps(const NestTraits& traits) {
  return traits.nest.as<FoldPattern>() != nullptr && traits.ranges.count != no_id;
}

inline std::int64_t terms_per_row(const Problem& problem) {
  return problem.sizes.columns * (has_steps(problem.traits) ? problem.sizes.segments : 1);
}

inline Value terms_per_row(const Emitter& k) { return has_steps(k.traits) ? k.columns * k.segments : k.columns; }

struct FoldAlongRows {
  struct Config {
    int lanes;
    int unrolled_columns;  // If it is not 0, a term is a whole step, and vectors run across the steps.
  };

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    const bool is_stepped = has_steps(traits);
    const bool is_unrolled = is_stepped && !findings.is_general && sizes.columns >= 1 &&
                             sizes.columns <= traits.items(tunings.cpu_short_row, 1) && traits.neighbours.empty();
    const std::int64_t terms = is_unrolled ? sizes.segments : terms_per_row(problem);
    const std::int64_t task = ceil_div(task_size(traits), is_unrolled ? sizes.columns : 1);
    // The totals of a span's steps form a chain.
    const std::int64_t longest_span =
        is_stepped && !is_unrolled
            ? std::min<std::int64_t>(tunings.cpu_task, std::max<std::int64_t>(sizes.columns, 1) * tunings.longest_chain)
            : tunings.cpu_task;
    const std::int64_t band = std::max<std::int64_t>(1, task / std::max<std::int64_t>(terms, 1));
    FoldTask::plan(problem, terms, {band, std::min(task, longest_span), longest_span, 4096}, launch);
    const std::int64_t run = is_unrolled ? sizes.segments : sizes.columns;
    const bool is_narrow = !findings.is_general && (is_stepped || sizes.rows >= tunings.cpu_many_rows) &&
                           run < std::int64_t{2} * tunings.cpu_lanes;
    return {is_narrow ? tunings.cpu_narrow_lanes : tunings.cpu_lanes,
            is_unrolled ? static_cast<int>(sizes.columns) : 0};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    return build_from(traits, findings, config, fold_columns);
  }

 protected:
  using RowFolder = Partial (*)(Emitter& k, const Monoid& monoid, Value row, Value from, Value to, int lanes);

  static Kernel build_from(const NestTraits& traits, const Findings& findings, const Config& config, RowFolder fold) {
    Emitter k(traits, findings, 1, config.unrolled_columns);
    const FoldTask task(k, k.rows, config.unrolled_columns != 0 ? k.segments : terms_per_row(k));
    k.b.for_range(task.begin.row, task.end.row, 1, [&](Value row) {
      task.deliver(row, config.unrolled_columns != 0 ? across_steps(k, task, row, config)
                        : has_steps(traits)
                            ? step_by_step(k, task, row, config, fold)
                            : fold(k, task.monoid, row, task.begin.column, task.end.column, config.lanes));
    });
    return task.finish();
  }

 private:
  static Partial step_by_step(Emitter& k, const FoldTask& task, Value row, const Config& config, RowFolder fold) {
    const Accumulator total(task.monoid);
    k.b.when(task.begin.column < task.end.column, [&] {
      for_each_part(k.b, task.begin.column, task.end.column, k.columns, [&](Value step, Value from, Value to) {
        k.in_step(step, [&] { total.append(fold(k, task.monoid, row, from, to, config.lanes)); });
      });
    });
    return total.get();
  }

  static Partial across_steps(Emitter& k, const FoldTask& task, Value row, const Config& config) {
    const auto term = [&](Value step) {
      Values total;
      const auto element = [&](int column) { return folded_element(k, {row, column}); };
      k.in_step(k.b.index(step), [&] { total = fold_unrolled(task.monoid, 0, config.unrolled_columns, element); });
      return total;
    };
    return k.traits.op.commutes && !k.traits.has_loops
               ? fold_range(task.monoid, task.begin.column, task.end.column, config.lanes, 1, term)
               : fold_in_order(k, task.monoid, task.begin.column, task.end.column, 1, term);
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
    const std::int64_t longest_span = std::int64_t{2} * problem.tunings.longest_chain * group_size(problem.traits);
    FoldTask::plan(problem, terms_per_row(problem), {band, std::min(min_span, longest_span), longest_span, 64}, launch);
    return {};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& /*config*/) {
    Emitter k(traits, findings, 1);
    const FoldTask task(k, k.rows, terms_per_row(k));
    const Table own(k.b, Space::local, task.monoid.fields, tile_size(traits) / 2);
    for_each_run_of_rows(k, task.begin.row, task.end.row, [&](Value from, Value to, Value outer_row) {
      fold_across(k, task.monoid, own, {from, task.begin.column}, to - from, task.end.column, outer_row);
      const auto deliver = [&](Value row) {
        task.deliver(row, {own.load(row - from), task.begin.column < task.end.column});
      };
      k.b.for_range(from, to, 1, deliver, LoopHint::independent);
    });
    return task.finish();
  }

 private:
  /// Where rows are several axes, cuts a band wherever an outer one steps, so that positions within a run are affine.
  static void for_each_run_of_rows(Emitter& k, Value first, Value last, FunctionRef<void(Value, Value, Value)> run) {
    if (k.traits.outer_row == no_id) return run(first, last, {});
    const Value extent = k.evaluate(QuotientView(k.nest.graph[k.traits.outer_row]).extent, {});
    const Value inner = k.b.select(extent > 0, extent, last);  // 0 only behind a guard that never holds
    for_each_part(k.b, first, last, inner,
                  [&](Value outer, Value from, Value to) { run(outer * inner + from, outer * inner + to, outer); });
  }

 public:
  /// Leaves the total of each row of a rectangle in `own`, with the inner loop across the rows.
  static void fold_across(Emitter& k, const Monoid& monoid, const Table& own, Cell begin, Value rows, Value end,
                          Value outer_row) {
    Builder& b = k.b;
    const auto each_row = [&](FunctionRef<void(Value)> body) { b.for_range(0, rows, 1, body, LoopHint::independent); };
    // A term's step and column are found outside the inner loop.
    const auto point_of = [&](Value term) {
      Point at = k.point({begin.row, has_steps(k.traits) ? term % k.columns : term}, false);
      if (has_steps(k.traits)) at.index[at_segment] = term / k.columns;
      at.outer_row = outer_row;
      return at;
    };
    const auto element = [&](Value n, Point at) {
      at.index[at_row] = begin.row + n;
      return k.element_at(at);
    };
    const auto add_columns = [&](Value from, Value to, int count) {
      b.for_range(from, to, count, [&](Value column) {
        SmallVector<Point> terms;
        for (int next = 0; next != count; ++next) terms.push_back(point_of(column + next));
        each_row([&](Value n) {
          const Values part =
              fold_unrolled(monoid, 0, count, [&](int next) { return element(n, terms.begin()[next]); });
          own.store(n, monoid.combine(own.load(n), part));
        });
      });
    };
    b.when(
        begin.column < end,
        [&] {
          const Point first = point_of(begin.column);
          each_row([&](Value n) { own.store(n, element(n, first)); });
        },
        [&] { each_row([&](Value n) { own.store(n, monoid.none().values); }); });
    const int group = group_size(k.traits);
    const Value grouped = min(end, begin.column + 1 + ((end - begin.column - 1) & (group - 1)));
    if (group > 1) add_columns(begin.column + 1, grouped, 1);
    add_columns(group > 1 ? grouped : begin.column + 1, end, group);
  }
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
