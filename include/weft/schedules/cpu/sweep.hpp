// Sweep. A task takes a band of lines that are neighbours in memory, as one vectorised loop for each step. Where they
// are not neighbours it takes a few lines in turn, whose steps do not wait for one another.
#pragma once

#include <algorithm>

#include "weft/schedules/sweep.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

struct SweepAcrossLines {
  using Config = NoConfig;

  template <class Number>
  struct Geometry {
    Number band, bands_per_row;
  };

  static std::int64_t widest_band(const NestTraits& traits) {
    return std::max(traits.tunings.cpu_sweep_state_bytes / traits.element_bytes(), traits.tunings.cpu_lanes);
  }

  static bool applies(const Problem& problem) {
    return !problem.traits.nest.as<SweepPattern>()->is_along_rows &&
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

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& /*config*/) {
    Emitter k(traits, findings, 1);
    Builder& b = k.b;
    SweepEmitter sweep(k);
    const Geometry<Value> geometry = k.geometry<Geometry>();
    const Value row = b.special(Special::block) / geometry.bands_per_row;
    const Value first = b.special(Special::block) % geometry.bands_per_row * geometry.band;
    const Value count = min(geometry.band, k.columns - first);
    const Table states(b, Space::local, sweep.state_fields(), widest_band(traits));
    b.for_range(
        0, count, 1,
        [&](Value n) {
          states.store(n, sweep.first_state({row, first + n}));
        },
        LoopHint::independent);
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

  static constexpr Sizes general_sizes[]{{1, 1, 1, 1}, {1 << 16, 1, 1, 1}};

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

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    Emitter k(traits, findings, 1);
    SweepEmitter sweep(k);
    const Value first = k.b.special(Special::block) * k.geometry<Geometry>().lines_per_task;
    const Value last = min(first + k.geometry<Geometry>().lines_per_task, k.rows * k.columns);
    k.b.for_range(first, last, config.together, [&](Value line) {
      SmallVector<Cell> lines;
      for (int n = 0; n != config.together; ++n) lines.push_back(sweep.line_at(min(line + n, last - 1)));
      sweep.run_lines(lines);
    });
    return k.b.finish();
  }
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
