// Sweep. A thread takes one line. It issues the loads of the next few steps before it takes the present ones, since a
// sweep has too few threads to hide their latency otherwise.
//
// Where the lines are rows, a warp's accesses would each touch 32 of them. So it moves a few steps of all its lines at
// a time between memory and a tile in shared memory, with neighbouring lanes on neighbouring steps. If there are few
// lines, each warp takes fewer than it has lanes, so that more warps share that work.
#pragma once

#include <algorithm>

#include "weft/schedules/gpu/warp.hpp"
#include "weft/schedules/sweep.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

/// The loads that move with the line and the step, and can be made ahead of the state.
inline Ids staged_loads(const FlatNest& nest) {
  Ids loads;
  for (const Id id : nest.graph.reachable(nest.element)) {
    const GraphNode& node = nest.graph[id];
    if (node.op != Op::load || node.effects || !node.loops.empty()) continue;
    const Ids below = nest.graph.reachable(node.operands);
    const auto uses = [&](Coordinate which) { return below.any([&](Id at) { return nest.is_coordinate(at, which); }); };
    const auto is_dependent = [&](Id at) {
      return nest.graph[at].op == Op::operand || nest.graph[at].op == Op::load || nest.graph[at].op == Op::loop;
    };
    if ((uses(at_column) || nest.graph.is_constant(nest.columns, 1)) && uses(at_segment) && !below.any(is_dependent))
      loads.push_back(id);
  }
  return loads;
}

/// The element of a step whose staged loads have been made.
inline Values step_with(Emitter& k, Point at, const Ids& loads, const Value* loaded) {
  const auto held = [&](Id id) { return loads.contains(id) ? loaded[loads.index_of(id)] : Value(); };
  at.held = held;
  return k.element_at(at);
}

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
      const Ids loads = staged_loads(k.nest);
      ScalarLowering load = k.function(loads);
      const int fitting = traits.tunings.sweep_ahead_bytes / std::max(bytes_of(k.nest.graph.types(loads)), 8);
      const int together = traits.items(std::max(fitting, 1), 1);
      const Value whole = k.segments & -together;
      const auto load_from = [&](Value first) {
        Values loaded;
        for (int n = 0; n != together; ++n) loaded.append(load(sweep.point(line, first + n)));
        return loaded;
      };
      b.when(whole > 0, [&] {
        const Variables ahead(b, load_from(b.index(0)));
        b.for_range(0, whole, together, [&](Value done) {
          const Values loaded = ahead.get();
          ahead.set(load_from(min(done + together, whole - together)));
          SmallVector<Values> stepped;
          Values last = state.get();
          for (int n = 0; n != together; ++n) {
            last = stepped.push_back(
                step_with(k, sweep.point(line, done + n, last), loads, loaded.begin() + stepped.size() * loads.size()));
            last.pop_back();
          }
          for (const Values& values : stepped) last = sweep.store(values);
          state.set(last);
        });
      });
      if (together > 1)
        b.for_range(whole, k.segments, 1,
                    [&](Value done) { state.set(sweep.store(sweep.step(line, done, state.get()))); });
    });
    return b.finish();
  }
};

class StagedSweep {
 public:
  struct Config {
    int steps, lines;  // of a warp's tile
  };

  static bool applies(const Problem& problem) {
    return problem.traits.nest.as<SweepPattern>()->is_along_rows &&
           problem.sizes.segments >= Tunings::fewest_sweep_steps &&
           tile_bytes(problem.traits, {Tunings::fewest_sweep_steps, warp_size}) * problem.tunings.sweep_threads /
                   warp_size <=
               problem.tunings.shared_bytes;
  }

  static Config plan(const Problem& problem, Launch& launch) {
    const Tunings& tunings = problem.tunings;
    const std::int64_t all = lines_of(problem.sizes);
    Config tile{warp_size, warp_size};
    const std::int64_t warps = std::int64_t{tunings.sweep_warps} * problem.traits.target.processors;
    while (tile.lines > Tunings::fewest_sweep_lines && all <= warps * tile.lines / 4 &&
           problem.sizes.segments >= warp_size)
      tile.lines /= 4;
    while (tile.steps > Tunings::fewest_sweep_steps && tile.steps * tile.lines > warp_size &&
           (tile_bytes(problem.traits, tile) > tunings.sweep_tile_bytes || tile.steps > problem.sizes.segments))
      tile.steps /= 2;
    launch.blocks = ceil_div(all, std::int64_t{tunings.sweep_threads} / warp_size * tile.lines);
    return tile;
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    return StagedSweep(traits, findings, config).emit();
  }

 private:
  /// A step's row of the tile is padded by the lines that one access covers, so that no two lanes share a bank.
  static constexpr int tile_size(const Config& tile) { return tile.steps * (tile.lines + warp_size / tile.steps); }

  static int tile_bytes(const NestTraits& traits, const Config& tile) {
    const FlatNest& nest = traits.nest;
    return tile_size(tile) * (bytes_of(nest.graph.types(staged_loads(nest))) + bytes_of(nest.outputs));
  }

  StagedSweep(const NestTraits& traits, const Findings& findings, const Config& config)
      : k_(traits, findings, traits.tunings.sweep_threads),
        b_(k_.b),
        sweep_(k_),
        steps_(config.steps),
        lines_(config.lines),
        turns_(steps_ * lines_ / warp_size),
        size_(tile_size(config)),
        loads_(staged_loads(k_.nest)),
        loaded_(b_, Space::shared, k_.nest.graph.types(loads_), b_.threads() / warp_size * size_),
        states_(b_, Space::shared, k_.nest.outputs, b_.threads() / warp_size * size_),
        first_line_((b_.special(Special::block) * (b_.threads() / warp_size) + b_.index(warp_of(b_))) * lines_) {}

  Kernel emit() {
    b_.when(first_line_ < k_.columns, [&] {
      const Cell line{0, first_line_ + b_.index(lane_of(b_))};
      const Value is_real = (line.column < k_.columns) & (lane_of(b_) < lines_);
      const Variables state(b_, zeros(b_, sweep_.state_fields()));
      b_.when(is_real, [&] { state.set(sweep_.first_state(line)); });
      const Variables ahead(b_, load_tile(b_.index(0)));
      b_.for_range(0, k_.segments, steps_, [&](Value first) {
        const Values loaded = ahead.get();
        for (int n = 0; n != turns_; ++n) {
          const Value* const own = loaded.begin() + static_cast<std::size_t>(n) * loads_.size();
          loaded_.store(slot_in_turn(n), {own, own + loads_.size()});
        }
        b_.when(first + steps_ < k_.segments, [&] { ahead.set(load_tile(first + steps_)); });
        sync_warp(b_);
        const int together = k_.traits.items(steps_, 1);
        const Value count = b_.select(is_real, min(k_.segments - first, steps_), 0);
        b_.for_range(0, count & -together, together, [&](Value from) { advance(line, first, from, together, state); });
        if (together > 1)
          b_.for_range(count & -together, count, 1, [&](Value from) { advance(line, first, from, 1, state); });
        sync_warp(b_);
        store_tile(first);
      });
    });
    return b_.finish();
  }

  [[nodiscard]] Value slot_of(Value line, Value step) const {
    return warp_of(b_) * size_ + step * (size_ / steps_) + line;
  }

  /// A tile moves in turns, in each of which a lane has one step of one line.
  [[nodiscard]] Value line_in_turn(Value turn) const {
    return lane_of(b_) / steps_ + b_.convert(ScalarType::i32, b_.index(turn)) * (warp_size / steps_);
  }
  [[nodiscard]] Value slot_in_turn(Value turn) const { return slot_of(line_in_turn(turn), lane_of(b_) % steps_); }

  /// A lane whose cell is past the array's edge loads the nearest one, which is this warp's too.
  Values load_tile(Value first) {
    ScalarLowering load = k_.function(loads_);
    const Value step = min(first + b_.index(lane_of(b_) % steps_), k_.segments - 1);
    const Value last = b_.convert(ScalarType::i32, min(k_.columns - first_line_, lines_) - 1);
    Values loaded;
    for (int turn = 0; turn != turns_; ++turn)
      loaded.append(load(sweep_.point({0, first_line_ + b_.index(min(line_in_turn(turn), last))}, step)));
    return loaded;
  }

  /// Takes `count` steps of this thread's line, from the tile and to it.
  void advance(Cell line, Value first, Value from, int count, const Variables& state) {
    const auto slot = [&](int n) { return slot_of(lane_of(b_), b_.convert(ScalarType::i32, from) + n); };
    SmallVector<Values> loaded;
    for (int n = 0; n != count; ++n) loaded.push_back(loaded_.load(slot(n)));
    Values last = state.get();
    for (int n = 0; n != count; ++n) {
      last = step_with(k_, sweep_.point(line, first + from + n, last), loads_, loaded.begin()[n].begin());
      last.pop_back();
      Values stored;
      for (const Id field : k_.nest.as<SweepPattern>()->stored) stored.push_back(last[field]);
      states_.store(slot(n), stored);
    }
    state.set(last);
  }

  /// A whole tile is read before any of it is written.
  void store_tile(Value first) {
    const Value step = first + b_.index(lane_of(b_) % steps_);
    const auto turns = [&](Value from, int count) {
      SmallVector<Values> states;
      for (int n = 0; n != count; ++n) states.push_back(states_.load(slot_in_turn(from + n)));
      for (int n = 0; n != count; ++n) {
        const Point at = sweep_.point({0, first_line_ + b_.index(line_in_turn(from + n))}, step);
        k_.outputs.store(k_.evaluate(k_.nest.element.back(), at), states.begin()[n]);
      }
    };
    const int lines = warp_size / steps_;
    b_.when(step < k_.segments, [&] {
      b_.when(
          first_line_ + lines_ <= k_.columns, [&] { turns(b_.index(0), turns_); },
          [&] {
            const Value left = k_.columns - first_line_ - b_.index(line_in_turn(0));
            b_.for_range(0, (left + (lines - 1)) / lines, 1, [&](Value turn) { turns(turn, 1); });
          });
    });
  }

  Emitter k_;
  Builder& b_;
  SweepEmitter sweep_;
  int steps_, lines_, turns_, size_;  // of a warp's tile
  Ids loads_;
  Table loaded_, states_;
  Value first_line_;  // of the warp
};

}  // namespace weft::inline WEFT_ABI::detail::gpu
