// A segmented fold of many rows that are cut alike, and across which memory runs. A task takes a few segments of a band
// of rows, with vectors across the rows, and then stores the totals row by row.
#pragma once

#include "weft/schedules/cpu/fold.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

struct SegmentsAcrossRows {
  struct Config {
    int rows;  // of every band, if that is a constant
  };

  static constexpr std::int64_t fewest_rows = 8;
  /// The totals of the parts of a segment form a chain, which in a longer row could lose the accuracy of floats.
  static constexpr std::int64_t longest_row = 1 << 24;

  static Config plan(const Problem& problem, Launch& launch) {
    const Sizes& sizes = problem.sizes;
    launch.blocks =
        ceil_div(sizes.segments, Tunings::cpu_band_segments) * ceil_div(sizes.rows, Tunings::cpu_segment_band);
    if (problem.findings.is_general) return {0};
    return {sizes.rows % Tunings::cpu_segment_band == 0                     ? Tunings::cpu_segment_band
            : sizes.rows < Tunings::cpu_segment_band && sizes.rows % 8 == 0 ? static_cast<int>(sizes.rows)
                                                                            : 0};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    Emitter k(traits, findings, 1);
    Builder& b = k.b;
    const Monoid monoid = k.monoid();
    const Value bands = (k.rows + (Tunings::cpu_segment_band - 1)) / Tunings::cpu_segment_band;
    const Value top = b.special(Special::block) % bands * Tunings::cpu_segment_band;
    const Value rows = config.rows != 0 ? b.index(config.rows) : min(k.rows - top, Tunings::cpu_segment_band);
    const Value first = b.special(Special::block) / bands * Tunings::cpu_band_segments;
    const Value count = min(k.segments - first, Tunings::cpu_band_segments);
    const Table part(b, Space::local, monoid.fields, Tunings::cpu_segment_band);
    const Table totals(b, Space::local, monoid.fields,
                       std::int64_t{Tunings::cpu_segment_band} * Tunings::cpu_band_segments);
    const Pointer has_any = b.array(Space::local, ScalarType::boolean, Tunings::cpu_band_segments);
    const auto each_row = [&](FunctionRef<void(Value)> body) { b.for_range(0, rows, 1, body, LoopHint::independent); };
    const std::int64_t longest_part = std::int64_t{2} * k.tunings.longest_chain * group_size(traits);
    b.for_range(0, count, 1, [&](Value n) {
      const std::pair<Value, Value> range = k.bounds(first + n);
      const Value begin = max(range.first, 0);
      const Value end = min(range.second, k.columns);
      b.store(has_any, n, begin < end);
      b.for_range(begin, max(end, begin + 1), longest_part, [&](Value from) {
        FoldAcrossRows::fold_across(k, monoid, part, {top, from}, rows, min(from + longest_part, end), {});
        b.when(
            same(from, begin),
            [&] { each_row([&](Value row) { totals.store(n * Tunings::cpu_segment_band + row, part.load(row)); }); },
            [&] {
              each_row([&](Value row) {
                totals.store(n * Tunings::cpu_segment_band + row,
                             monoid.combine(totals.load(n * Tunings::cpu_segment_band + row), part.load(row)));
              });
            });
      });
    });
    b.for_range(0, rows, 1, [&](Value row) {
      const auto finish = [&](Value n) {
        k.finish((top + row) * k.segments + first + n,
                 {totals.load(n * Tunings::cpu_segment_band + row), b.load(has_any, n)});
      };
      b.for_range(0, count, 1, finish, LoopHint::independent);
    });
    return b.finish();
  }
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
