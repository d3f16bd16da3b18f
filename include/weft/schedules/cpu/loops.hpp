// The loops that the CPU's schedules are made of. The independent ones are later widened to vectors.
// A block is a task: one call on one thread. Those of a kernel that waits start in the order of their numbers.
#pragma once

#include <algorithm>

#include "weft/schedules/cpu/streaming.hpp"
#include "weft/schedules/mailbox.hpp"
#include "weft/schedules/scanned_run.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

inline std::int64_t task_size(const NestTraits& traits) {
  if (traits.has_loops) return traits.tunings.cpu_loop_task;
  return traits.tunings.cpu_task / static_cast<std::int64_t>(std::bit_floor(1 + traits.nodes_per_cell / 32));
}

/// How many elements a task holds between two passes.
inline std::int64_t tile_size(const NestTraits& traits) {
  const auto fitting = static_cast<Bits>(traits.tunings.cpu_tile_bytes / traits.element_bytes());
  return std::min(task_size(traits), static_cast<std::int64_t>(std::bit_floor(fitting)));
}

/// Has each block take `band` rows.
inline void give_bands_of_rows(const Problem& problem, std::int64_t band, Launch& launch) {
  launch.blocks = ceil_div(problem.sizes.rows, band);
  launch.cuts = {Cut::by_blocks(at_row, problem.sizes.rows, launch.blocks, static_cast<double>(band))};
}

/// Many rows that are shorter than a vector are unrolled, so that the vectors run across them. This is what the
/// schedules for them share.
struct ShortRowsSchedule {
  struct Config {
    int columns;
  };

  static bool applies(const Problem& problem) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    return sizes.columns >= 1 && sizes.columns <= traits.items(tunings.cpu_short_row, 1) &&
           sizes.rows >= tunings.cpu_many_rows && traits.neighbours.empty() && traits.ranges.count == no_id;
  }

  static Config plan(const Problem& problem, Launch& launch) {
    give_bands_of_rows(problem, ceil_div(task_size(problem.traits), problem.sizes.columns), launch);
    return {static_cast<int>(problem.sizes.columns)};
  }

  static void for_each_row(Emitter& k, const Config& config, FunctionRef<void(Value)> body) {
    const std::int64_t band = ceil_div(task_size(k.traits), config.columns);
    const Value first = k.b.special(Special::block) * band;
    k.b.for_range(first, min(first + band, k.rows), 1, body, LoopHint::independent);
  }
};

/// The total of `count` elements, as a balanced tree that keeps their order.
inline Values fold_unrolled(const Monoid& monoid, int first, int count, FunctionRef<Values(int)> element) {
  if (count == 1) return element(first);
  const Values left = fold_unrolled(monoid, first, count / 2, element);
  return monoid.combine(left, fold_unrolled(monoid, first + count / 2, count - count / 2, element));
}

/// How many elements are combined among themselves before they join a running total.
inline int group_size(const NestTraits& traits) { return traits.nest.graph.size() <= 80 ? traits.items(4, 1) : 1; }

using ColumnLoop = FunctionRef<void(Value begin, Value end, bool interior)>;

inline bool splits_at_edges(const NestTraits& traits) {
  const auto is_monotonic = [&](Id id) { return traits.dependence[id] <= NestTraits::Dependence::affine; };
  return !traits.neighbours.empty() && traits.neighbours.all(is_monotonic);
}

/// Splits columns of a row into those near a stencil's edge and those between, and runs `loop` on each part in order.
inline void split_at_edges(Emitter& k, Value row, Value begin, Value end, ColumnLoop loop) {
  Builder& b = k.b;
  if (!splits_at_edges(k.traits)) {
    loop(begin, end, false);
    return;
  }
  const Value first = max(begin, k.traits.margin);
  const Value last = min(end, k.columns - k.traits.margin);
  const Value clear = (first < last) & k.is_interior({row, first}) & k.is_interior({row, last - 1});
  const Value inner_begin = b.select(clear, first, end);
  const Value inner_end = b.select(clear, last, end);
  b.for_range(0, 2, 1, [&](Value pass) {
    const Value before = same(pass, 0);
    loop(b.select(before, begin, inner_end), b.select(before, inner_begin, end), false);
    b.when(before, [&] { loop(inner_begin, inner_end, true); });
  });
}

/// Independent totals, one to a lane, for each of several folds.
class LaneTotals {
 public:
  LaneTotals(const Monoid& monoid, int lanes, int folds)
      : monoid_(monoid), lanes_(lanes), own_(monoid.b, Space::local, monoid.fields, std::int64_t{lanes} * folds) {}

  /// Whether `start` takes a fold's first elements. A neutral start spares a second copy of the element's code.
  [[nodiscard]] bool starts_with_elements() const { return monoid_.neutral.empty(); }

  void start(Value fold, FunctionRef<Values(Value lane)> element) const {
    across(fold, lanes_, [&](Value, Value lane) { return starts_with_elements() ? element(lane) : monoid_.neutral; });
  }

  void add(Value fold, FunctionRef<Values(Value lane)> element) const {
    across(fold, lanes_, [&](Value at, Value lane) { return monoid_.combine(own_.load(at), element(lane)); });
  }

  [[nodiscard]] Values total(Value fold) const {
    int width = lanes_;
    for (; width > 4; width /= 2)
      across(fold, width / 2,
             [&](Value at, Value) { return monoid_.combine(own_.load(at), own_.load(at + width / 2)); });
    return fold_unrolled(monoid_, 0, width, [&](int n) { return own_.load(fold * lanes_ + (n / 2 + n % 2 * 2)); });
  }

 private:
  void across(Value fold, int count, FunctionRef<Values(Value at, Value lane)> next) const {
    const Value first = fold * lanes_;
    monoid_.b.for_range(
        0, count, 1, [&](Value lane) { own_.store(first + lane, next(first + lane, lane)); }, LoopHint::independent);
  }

  const Monoid& monoid_;
  int lanes_;
  Table own_;
};

/// The total of `element` over a range whose length is a positive multiple of `lanes`, from as many independent
/// totals. `before_lanes`, unless it is null, is given the first position of each iteration.
inline Values fold_in_lanes(const Monoid& monoid, Value begin, Value end, int lanes, FunctionRef<Values(Value)> element,
                            FunctionRef<void(Value)> before_lanes = nullptr) {
  Builder& b = monoid.b;
  begin = b.index(begin);
  const LaneTotals totals(monoid, lanes, 1);
  const Value only = b.index(0);
  totals.start(only, [&](Value lane) { return element(begin + lane); });
  // The parts of a long range take turns.
  const Value count = end - begin;
  const Value part =
      b.select((count >= Tunings::cpu_streamed_range) & same(count & (Tunings::cpu_fold_streams * lanes - 1), 0),
               count >> std::countr_zero(unsigned{Tunings::cpu_fold_streams}), count);
  const auto after = [&](Value at) { return at + b.select(at + part < end, part, part - count + lanes); };
  const Variable next = b.variable(totals.starts_with_elements() ? after(begin) : begin);
  b.for_range(totals.starts_with_elements() ? lanes : 0, count, lanes, [&](Value /*done*/) {
    const Value at = b.get(next);
    if (before_lanes) before_lanes(at);
    totals.add(only, [&](Value lane) { return element(at + lane); });
    b.set(next, after(at));
  });
  return totals.total(only);
}

/// Appends `element` over a range in order. It goes in groups, whose totals do not wait for one another.
inline void append_in_groups(const Monoid& monoid, const Accumulator& total, Value begin, Value end, int group,
                             FunctionRef<Values(Value)> element) {
  Builder& b = monoid.b;
  const Variable rest = b.variable(begin);
  if (group > 1) {
    b.for_range(begin, end - (group - 1), group, [&](Value at) {
      total.append(monoid.one(fold_unrolled(monoid, 0, group, [&](int n) { return element(at + n); })));
      b.set(rest, at + group);
    });
  }
  const Value first = b.get(rest);
  b.when(first < end, [&] {
    const Variables running(b, element(first));
    b.for_range(first + 1, end, 1, [&](Value column) { running.set(monoid.combine(running.get(), element(column))); });
    total.append(monoid.one(running.get()));
  });
}

/// The total of `element` over any range. A long one is spread over `lanes`, unless that is 0.
inline Partial fold_range(const Monoid& monoid, Value begin, Value end, int lanes, int group,
                          FunctionRef<Values(Value)> element, FunctionRef<void(Value)> before_lanes = nullptr) {
  Builder& b = monoid.b;
  const Accumulator total(monoid);
  const Variable rest = b.variable(b.index(begin));
  const auto spread = [&] {
    const Value whole_end = end - ((end - begin) & (lanes - 1));
    total.set(monoid.one(fold_in_lanes(monoid, begin, whole_end, lanes, element, before_lanes)));
    b.set(rest, whole_end);
  };
  if (lanes != 0) b.when(end - begin >= 2 * lanes, spread);
  append_in_groups(monoid, total, b.get(rest), end, group, element);
  return total.get();
}

/// The same for an operator that does not commute, in pieces that are short enough for floats.
inline Partial fold_in_order(const Emitter& k, const Monoid& monoid, Value begin, Value end, int group,
                             FunctionRef<Values(Value)> element) {
  if (!monoid.rounds()) return fold_range(monoid, begin, end, 0, group, element);
  const Accumulator total(monoid);
  const int piece = k.tunings.longest_chain;
  monoid.b.for_range(begin, end, piece, [&](Value from) {
    total.append(fold_range(monoid, from, min(from + piece, end), 0, group, element));
  });
  return total.get();
}

/// Starts fetching what `roots` stream in at `count` columns, which begin `bytes` past the cell `first`.
inline void fetch(Emitter& k, const Ids& roots, Cell first, int count, int bytes) {
  constexpr int line = 64;  // the bytes of a cache line
  for (const Id id : k.nest.graph.reachable(roots)) {
    if (k.nest.graph[id].op != Op::load) continue;
    const LoadView load(k.nest.graph[id]);
    const ScalarType type = k.nest.graph[id].type;
    if (k.traits.dependence[load.position] != NestTraits::Dependence::affine) continue;
    for (int done = 0; done < count * size_of(type); done += line) {
      const Value column = first.column + (bytes + done) / size_of(type);
      k.b.perform({Code::prefetch, type, k.input(load.input).memory, 1},
                  {k.evaluate(load.position, k.point({first.row, column}, true))});
    }
  }
}

/// The same for an element, some way past `count` columns of the one row. The processor's own prefetcher falls behind a
/// loop that loads in bursts.
inline void fetch_ahead(Emitter& k, Value first, int count) {
  fetch(k, k.nest.element, {0, first}, count, k.tunings.cpu_prefetch_bytes);
}

/// What a fold combines of a cell. Its cell outputs are stored on the way.
inline Values folded_element(Emitter& k, Cell cell, bool interior = false) {
  const Values element = k.element(cell, interior);
  if (k.traits.cells.count != 0) k.write(cell, element);
  return k.folded_part(element);
}

/// The total of some columns of a row.
inline Partial fold_columns(Emitter& k, const Monoid& monoid, Value row, Value from, Value to, int lanes) {
  const Accumulator total(monoid);
  split_at_edges(k, row, from, to, [&](Value begin, Value end, bool interior) {
    const bool spreads = k.traits.op.commutes && (!k.traits.has_loops || k.findings.loops_in_lanes) &&
                         (interior || k.traits.neighbours.empty());
    const int group = interior || k.traits.neighbours.empty() ? group_size(k.traits) : 1;
    const auto element = [&](Value column) { return folded_element(k, {row, column}, interior); };
    const auto prefetch = [&](Value column) {
      if (group > 1 && k.traits.neighbours.empty())
        fetch(k, k.nest.element, {row, column}, lanes, k.tunings.cpu_prefetch_bytes);
    };
    total.append(spreads ? fold_range(monoid, begin, end, lanes, group, element, prefetch)
                         : fold_in_order(k, monoid, begin, end, group, element));
  });
  return total.get();
}

/// Calls `part` with each line of `length` that the positions from `first` to `last` touch, and its places among them.
inline void for_each_part(Builder& b, Value first, Value last, Value length,
                          FunctionRef<void(Value, Value, Value)> part) {
  b.for_range(first / length, (last - 1) / length + 1, 1,
              [&](Value line) { part(line, max(first - line * length, 0), min(last - line * length, length)); });
}

/// The same for the rows and their columns.
inline void for_each_row_part(Emitter& k, Value first, Value last, FunctionRef<void(Value, Value, Value)> part) {
  k.traits.one_row() ? part(k.b.index(0), first, last) : for_each_part(k.b, first, last, k.columns, part);
}

/// Zeroed words for `run_of_task`.
inline std::int64_t chain_words(const Fields& fields, std::int64_t tasks) {
  return tasks * (Mailboxes::words_for(fields) + 1) * (fields.any(is_floating) ? 2 : 1);
}

/// A task's run of a scan. Each task waits for the total before it, and passes that on with its `own` added.
/// One of floats goes in two parts, that of the finished groups of tasks and that of the open one, so neither drifts.
inline ScannedRun run_of_task(Emitter& k, const Monoid& monoid, const Partial& own) {
  Builder& b = k.b;
  const int parts = monoid.rounds() ? 2 : 1;
  const Mailboxes boxes(b, k.zeroed(ScalarType::u64), 0, monoid.flattened_fields());
  const Value task = b.special(Special::block);
  const auto receive = [&](int part) {
    const Accumulator received(monoid);
    b.when(task > 0, [&] { received.set(unflattened(boxes.await((task - 1) * parts + part))); });
    return received.get();
  };
  const Partial open = receive(0);
  const Partial with_own = monoid.append(open, own);
  if (parts == 1) {
    boxes.publish(task, flattened(with_own));
    return {monoid, open, own, with_own};
  }
  const Partial finished = receive(1);
  const Value closes = same((task + 1) & (k.tunings.longest_chain - 1), 0);
  boxes.publish(task * parts, flattened(with_own.only_if(~closes)));
  boxes.publish(task * parts + 1, flattened(monoid.append(finished, with_own.only_if(closes))));
  return {monoid, monoid.append(finished, open), own, monoid.monotone ? monoid.append(finished, with_own) : own};
}

}  // namespace weft::inline WEFT_ABI::detail::cpu
