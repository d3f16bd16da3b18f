// Sweep. A thread takes one line, and loads for several steps before it stores for any.
//
// Where the lines are rows, a warp's accesses would each touch 32 of them. So it moves a few steps of all its lines at
// a time between memory and a tile in shared memory, with neighbouring lanes on neighbouring steps.
#pragma once

#include <algorithm>

#include "weft/schedules/gpu/warp.hpp"
#include "weft/schedules/sweep.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

struct Sweep {
  using Config = NoConfig;

  static Config plan(const Problem& problem, Launch& launch) {
    launch.blocks = ceil_div(lines_of(problem.sizes), problem.tunings.sweep_threads);
    return {};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& /*config*/) {
    Emitter k(traits, findings, traits.tunings.sweep_threads);
    Builder& b = k.b;
    SweepEmitter sweep(k);
    const Value number = b.special(Special::block) * b.threads() + b.index(b.special(Special::thread));
    b.when(number < k.rows * k.columns, [&] {
      const Cell line = sweep.line_at(number);
      const Variables state(b, sweep.first_state(line));
      const auto take = [&](Value begin, Value end, int together) {
        b.for_range(begin, end, together, [&](Value done) {
          SmallVector<Values> stepped;
          Values last = state.get();
          for (int n = 0; n != together; ++n) {
            last = stepped.push_back(sweep.step(line, done + n, last));
            last.pop_back();
          }
          for (const Values& values : stepped) last = sweep.store(values);
          state.set(last);
        });
      };
      const int together = traits.items(traits.tunings.sweep_steps, 1);
      const Value whole = k.segments & -together;
      take(0, whole, together);
      if (together > 1) take(whole, k.segments, 1);
    });
    return b.finish();
  }
};

class StagedSweep {
 public:
  struct Config {
    int steps;  // of a tile
  };

  static bool applies(const Problem& problem) {
    return problem.traits.nest.as<SweepPattern>()->is_along_rows && problem.sizes.segments >= fewest_steps &&
           tile_bytes(problem.traits, fewest_steps) * problem.tunings.sweep_threads / warp_size <=
               problem.tunings.shared_bytes;
  }

  static Config plan(const Problem& problem, Launch& launch) {
    Sweep::plan(problem, launch);
    int steps = warp_size;
    while (steps > fewest_steps &&
           (tile_bytes(problem.traits, steps) > problem.tunings.sweep_tile_bytes || steps > problem.sizes.segments))
      steps /= 2;
    return {steps};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    return StagedSweep(traits, findings, config).emit();
  }

 private:
  static constexpr int fewest_steps = 4;

  /// The loads that move with the line and the step, and can be made ahead of the state.
  static Ids staged_loads(const FlatNest& nest) {
    Ids loads;
    for (const Id id : nest.graph.reachable(nest.element)) {
      const GraphNode& node = nest.graph[id];
      if (node.op != Op::load || node.effects || !node.loops.empty()) continue;
      const Ids below = nest.graph.reachable(node.operands);
      const auto uses = [&](Coordinate which) {
        return below.any([&](Id at) { return nest.is_coordinate(at, which); });
      };
      const auto is_dependent = [&](Id at) {
        return nest.graph[at].op == Op::operand || nest.graph[at].op == Op::load || nest.graph[at].op == Op::loop;
      };
      if (uses(at_column) && uses(at_segment) && !below.any(is_dependent)) loads.push_back(id);
    }
    return loads;
  }

  /// A step's row of the tile is padded by the lines that one access covers, so that no two lanes share a bank.
  static constexpr int tile_size(int steps) { return steps * (warp_size + warp_size / steps); }

  static int tile_bytes(const NestTraits& traits, int steps) {
    const FlatNest& nest = traits.nest;
    return tile_size(steps) * (bytes_of(nest.graph.types(staged_loads(nest))) + bytes_of(nest.outputs));
  }

  StagedSweep(const NestTraits& traits, const Findings& findings, const Config& config)
      : k_(traits, findings, traits.tunings.sweep_threads),
        b_(k_.b),
        sweep_(k_),
        steps_(config.steps),
        loads_(staged_loads(k_.nest)),
        loaded_(b_, Space::shared, k_.nest.graph.types(loads_), b_.threads() / warp_size * tile_size(steps_)),
        states_(b_, Space::shared, k_.nest.outputs, b_.threads() / warp_size * tile_size(steps_)),
        first_line_(b_.special(Special::block) * b_.threads() + b_.index(warp_of(b_) * warp_size)) {}

  Kernel emit() {
    const Cell line{0, first_line_ + b_.index(lane_of(b_))};
    const Value is_real = line.column < k_.columns;
    const Variables state(b_, zeros(b_, sweep_.state_fields()));
    b_.when(is_real, [&] { state.set(sweep_.first_state(line)); });
    ScalarLowering load = k_.function(loads_);
    b_.for_range(0, k_.segments, steps_, [&](Value first) {
      if (!loads_.empty())
        across_tile(
            first, [&](const Point& at) { return load(at); },
            [&](const Point& /*at*/, Value slot, const Values& values) { loaded_.store(slot, values); });
      sync_warp(b_);
      const auto step = [&](Value n) { state.set(advance(line, first, n, state.get())); };
      const int together = k_.traits.items(steps_, 1);
      const Value count = b_.select(is_real, min(k_.segments - first, steps_), 0);
      b_.for_range(0, count & -together, together, [&](Value from) {
        for (int n = 0; n != together; ++n) step(from + n);
      });
      if (together > 1) b_.for_range(count & -together, count, 1, step);
      sync_warp(b_);
      across_tile(first, nullptr, [&](const Point& at, Value slot, const Values& /*values*/) {
        k_.outputs.store(k_.evaluate(k_.nest.element.back(), at), states_.load(slot));
      });
    });
    return b_.finish();
  }

  [[nodiscard]] Value slot_of(Value line, Value step) const {
    return warp_of(b_) * tile_size(steps_) + step * (tile_size(steps_) / steps_) + line;
  }

  /// Takes step `first + n` of this thread's line, from the tile and to it.
  Values advance(Cell line, Value first, Value n, Values state) {
    const Value slot = slot_of(lane_of(b_), b_.convert(ScalarType::i32, n));
    const auto held = [&](Id id) {
      return loads_.contains(id) ? b_.load(loaded_[loads_.index_of(id)], slot) : Value();
    };
    Point at = sweep_.point(line, first + n, std::move(state));
    at.held = held;
    Values next = k_.element_at(at);
    next.pop_back();
    Values stored;
    for (const Id field : k_.nest.as<SweepPattern>()->stored) stored.push_back(next[field]);
    states_.store(slot, stored);
    return next;
  }

  /// Visits the cells of the tile that starts at step `first`. In a whole tile several are read before any is written.
  void across_tile(Value first, FunctionRef<Values(const Point&)> read,
                   FunctionRef<void(const Point&, Value slot, const Values&)> write) {
    const int lines = warp_size / steps_;
    const Value step = lane_of(b_) % steps_;
    const Value own = lane_of(b_) / steps_;
    const auto point = [&](Value line) {
      return sweep_.point({0, first_line_ + b_.index(own) + line}, first + b_.index(step));
    };
    const auto slot = [&](Value line) { return slot_of(own + b_.convert(ScalarType::i32, line), step); };
    const int together = k_.traits.items(std::min(steps_, k_.tunings.sweep_steps), 1);
    const auto whole = [&](Value from) {
      SmallVector<Values> values;
      for (int n = 0; n != together; ++n) values.push_back(read ? read(point(from + n * lines)) : Values());
      for (int n = 0; n != together; ++n)
        write(point(from + n * lines), slot(from + n * lines), values[static_cast<std::size_t>(n)]);
    };
    const auto partial = [&](Value line) { write(point(line), slot(line), read ? read(point(line)) : Values()); };
    b_.when(first + b_.index(step) < k_.segments, [&] {
      b_.when(
          first_line_ + warp_size <= k_.columns, [&] { b_.for_range(0, warp_size, together * lines, whole); },
          [&] { b_.for_range(0, k_.columns - first_line_ - b_.index(own), lines, partial); });
    });
  }

  Emitter k_;
  Builder& b_;
  SweepEmitter sweep_;
  int steps_;
  Ids loads_;
  Table loaded_, states_;
  Value first_line_;  // of the warp
};

}  // namespace weft::inline WEFT_ABI::detail::gpu
