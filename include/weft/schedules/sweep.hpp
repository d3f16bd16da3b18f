// Sweep. The steps of a line are taken in order, and all the parallelism is between lines.
//
// A GPU's thread takes one line. A CPU's task takes a band of lines that are neighbours in memory, as one vectorised
// loop for each step. Where they are not neighbours it takes a few lines in turn, whose steps do not wait for one
// another.
#pragma once

#include <algorithm>

#include "weft/schedules/candidate.hpp"
#include "weft/schedules/emitter.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The functions of a sweep, in a kernel under construction.
class SweepEmitter {
 public:
  explicit SweepEmitter(Emitter& k)
      : k_(k), pattern_(*k.work.as<SweepPattern>()), first_state_(k.function(pattern_.first_state)) {}

  [[nodiscard]] Fields state_fields() const { return k_.work.graph.types(pattern_.first_state); }

  Values first_state(Cell line) { return first_state_(k_.point(line, false)); }

  /// The next state, followed by its position.
  Values step(Cell line, Value done, Values state) {
    return k_.element_at({{k_.b.index(line.row), k_.b.index(line.column), Value{}, done}, std::move(state)});
  }

  /// Stores what `step` gave, and gives the state alone.
  [[nodiscard]] Values store(Values stepped) const {
    for (std::size_t k = 0; k != pattern_.stored.size(); ++k)
      k_.b.store(k_.outputs[k], stepped.back(), stepped[pattern_.stored[k]]);
    stepped.pop_back();
    return stepped;
  }

  /// Takes all the steps of these lines, with their states in registers. A line may be given more than once.
  void run_lines(const SmallVector<Cell>& lines) {
    SmallVector<Variables> states;
    for (const Cell& line : lines) states.push_back({k_.b, first_state(line)});
    k_.b.for_range(0, k_.segments, 1, [&](Value done) {
      // An output may have an input's memory, so all the loads come first.
      SmallVector<Values> stepped;
      for (const Cell& line : lines) stepped.push_back(step(line, done, states[stepped.size()].get()));
      for (std::size_t n = 0; n != lines.size(); ++n) states[n].set(store(stepped[n]));
    });
  }

  /// The line with this row-major number.
  [[nodiscard]] Cell line_at(Value number) const {
    return k_.traits.one_row() ? Cell{0, number} : Cell{number / k_.columns, number % k_.columns};
  }

 private:
  Emitter& k_;
  const SweepPattern& pattern_;
  ScalarLowering first_state_;
};

inline std::int64_t lines_of(const Sizes& sizes) { return sizes.segments == 0 ? 0 : sizes.rows * sizes.columns; }

namespace gpu {

struct Sweep {
  using Config = NoConfig;

  static Config plan(const Problem& problem, Launch& launch) {
    launch.blocks = ceil_div(lines_of(problem.sizes), problem.tunings.sweep_threads);
    return {};
  }

  static Kernel build(const WorkTraits& traits, const Findings& findings, const Config& /*config*/) {
    Emitter k(traits, findings, traits.tunings.sweep_threads);
    SweepEmitter sweep(k);
    const Value line = k.b.special(Special::block) * k.b.threads() + k.b.index(k.b.special(Special::thread));
    k.b.when(line < k.rows * k.columns, [&] { sweep.run_lines({sweep.line_at(line)}); });
    return k.b.finish();
  }
};

}  // namespace gpu

namespace cpu {

struct SweepAcrossLines {
  using Config = NoConfig;

  template <class Number>
  struct Geometry {
    Number band, bands_per_row;
  };

  static std::int64_t widest_band(const WorkTraits& traits) {
    return std::max(traits.tunings.cpu_sweep_state_bytes / traits.element_bytes(), traits.tunings.cpu_lanes);
  }

  static bool applies(const Problem& problem) {
    return !problem.traits.work.as<SweepPattern>()->is_along_rows &&
           problem.sizes.columns >= problem.tunings.cpu_sweep_lines;
  }

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    const std::int64_t shared_out =
        ceil_div(sizes.columns, ceil_div(traits.target.processors, std::max<std::int64_t>(sizes.rows, 1)));
    const std::int64_t even = ceil_div(shared_out, ceil_div(shared_out, widest_band(traits)));
    const std::int64_t band = std::min(ceil_div(even, tunings.cpu_lanes) * tunings.cpu_lanes, widest_band(traits));
    launch.set_geometry<Geometry>({band, ceil_div(sizes.columns, band)});
    launch.blocks = lines_of(sizes) == 0 ? 0 : sizes.rows * ceil_div(sizes.columns, band);
    return {};
  }

  static Kernel build(const WorkTraits& traits, const Findings& findings, const Config& /*config*/) {
    Emitter k(traits, findings, 1);
    Builder& b = k.b;
    SweepEmitter sweep(k);
    const Geometry<Value> geometry = k.geometry<Geometry>();
    const Value row = b.special(Special::block) / geometry.bands_per_row;
    const Value first = b.special(Special::block) % geometry.bands_per_row * geometry.band;
    const Value count = least(geometry.band, k.columns - first);
    const Table states(b, Space::local, sweep.state_fields(), widest_band(traits));
    b.for_range(0, count, 1, [&](Value n) { states.store(n, sweep.first_state({row, first + n})); });
    b.for_range(0, k.segments, 1, [&](Value done) {
      const auto advance = [&](Value n) {
        states.store(n, sweep.store(sweep.step({row, first + n}, done, states.load(n))));
      };
      b.for_range(0, count, 1, advance, LoopHint::independent);
    });
    return b.finish();
  }
};

struct SweepAlongLines {
  struct Config {
    int together;
  };

  template <class Number>
  struct Geometry {
    Number lines_per_task;
  };

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    const std::int64_t lines = lines_of(sizes);
    const int together = lines < tunings.cpu_sweep_lines ? 1 : traits.items(tunings.cpu_sweep_lines, 1);
    const std::int64_t per_task =
        together * ceil_div(tunings.cpu_task / 4, together * std::max<std::int64_t>(sizes.segments, 1));
    launch.set_geometry<Geometry>({per_task});
    launch.blocks = ceil_div(lines, per_task);
    return {together};
  }

  static Kernel build(const WorkTraits& traits, const Findings& findings, const Config& config) {
    Emitter k(traits, findings, 1);
    SweepEmitter sweep(k);
    const Value first = k.b.special(Special::block) * k.geometry<Geometry>().lines_per_task;
    const Value last = least(first + k.geometry<Geometry>().lines_per_task, k.rows * k.columns);
    k.b.for_range(first, last, config.together, [&](Value line) {
      SmallVector<Cell> lines;
      for (int n = 0; n != config.together; ++n) lines.push_back(sweep.line_at(least(line + n, last - 1)));
      sweep.run_lines(lines);
    });
    return k.b.finish();
  }
};

}  // namespace cpu

}  // namespace weft::inline WEFT_ABI::detail
