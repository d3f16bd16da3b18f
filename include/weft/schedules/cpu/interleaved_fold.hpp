// A fold of many rows from memory. A task's rows take turns in fours, so that the processor fetches several streams.
#pragma once

#include "weft/schedules/cpu/fold.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

struct InterleavedFold {
  using Config = NoConfig;

  static bool applies(const Problem& problem) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    return traits.op.commutes && !traits.has_loops && traits.neighbours.empty() && !has_steps(traits) &&
           group_size(traits) > 1 && sizes.columns >= std::int64_t{2} * tunings.cpu_lanes &&
           sizes.columns < std::min(Tunings::cpu_streamed_range, tunings.cpu_task) &&
           sizes.rows * sizes.columns >= tunings.cpu_interleaved_cells;
  }

  static Config plan(const Problem& problem, Launch& launch) {
    const std::int64_t columns = problem.sizes.columns;
    const std::int64_t band =
        ceil_div(task_size(problem.traits), columns * Tunings::cpu_fold_streams) * Tunings::cpu_fold_streams;
    FoldTask::plan(problem, columns, {band, columns, columns, 1}, launch);
    return {};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& /*config*/) {
    Emitter k(traits, findings, 1);
    Builder& b = k.b;
    const Monoid monoid = k.monoid();
    const int lanes = k.tunings.cpu_lanes;
    const LaneTotals totals(monoid, lanes, Tunings::cpu_fold_streams);
    const Value band = k.geometry<FoldTask::Geometry>().rows_per_task;
    const Value begin = b.special(Special::block) * band;
    const Value end = min(begin + band, k.rows);
    const Value apart = (end - begin + (Tunings::cpu_fold_streams - 1)) / Tunings::cpu_fold_streams;
    const Value whole_end = k.columns - (k.columns & (lanes - 1));
    b.for_range(begin, begin + apart, 1, [&](Value first) {
      const Value streams = (end - first - 1) / apart + 1;
      const auto each_row = [&](FunctionRef<void(Value stream, Value row)> body) {
        b.for_range(0, streams, 1, [&](Value stream) { body(stream, first + stream * apart); });
      };
      each_row([&](Value stream, Value row) {
        totals.start(stream, [&](Value lane) { return folded_element(k, {row, lane}); });
      });
      b.for_range(totals.starts_with_elements() ? lanes : 0, whole_end, lanes, [&](Value column) {
        each_row([&](Value stream, Value row) {
          totals.add(stream, [&](Value lane) { return folded_element(k, {row, column + lane}); });
        });
      });
      each_row([&](Value stream, Value row) {
        const Accumulator total(monoid);
        total.set(monoid.one(totals.total(stream)));
        append_in_groups(monoid, total, whole_end, k.columns, group_size(traits), [&](Value column) {
          return folded_element(k, {row, column});
        });
        k.finish(row, total.get());
      });
    });
    return b.finish();
  }
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
