// Segmented folds and scans. Tiles cut the elements, not the segments, so one huge segment costs what many tiny ones
// do.
//
// A tile owns the segments that end in it. Two warps find the first and the last by 32-way search; the block marks in
// shared memory where segments begin, and runs a scan that starts again at each mark. A fold then picks each owned
// segment's last prefix. Positions from the bounds are tested before use, so bad bounds are reported but do no harm.
#pragma once

#include "weft/schedules/gpu/scan.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

struct Segments {
  using Config = ScanTile::Config;

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    Fields flagged = traits.combined_fields();
    flagged.push_back(ScalarType::boolean);
    return ScanTile::plan(problem, flagged, sizes.columns, tunings.segment_items, launch);
  }

  static Kernel build(const WorkTraits& traits, const Findings& findings, const Config& config) {
    Emitter k(traits, findings, config.threads);
    Builder& b = k.b;
    b.forbid_spills();
    const Monoid plain = k.monoid();
    const Monoid restarting = plain.restarting();
    const ScanTile tile(k, config, restarting);
    const Value thread = b.index(b.special(Special::thread));
    SmallVector<Values> elements = tile.read();

    const Pointer heads = b.array(Space::shared, ScalarType::boolean, tile.size());
    const Pointer owned = b.array(Space::shared, ScalarType::i64, 2);
    b.for_range(thread, tile.size(), b.threads(), [&](Value at) { b.store(heads, at, b.truth(false)); });
    b.when(warp_of(b) < 2, [&] {
      const Value cut = tile.number() + b.index(warp_of(b));
      const Value found = first_ending_after(k, cut * tile.size());
      b.when(same(lane_of(b), 0), [&] {
        b.store(owned, warp_of(b),
                b.select(same(cut, 0), 0, b.select(same(cut, b.special(Special::blocks)), k.segments, found)));
      });
    });
    b.barrier();
    const Value first = b.load(owned, 0);
    const Value last = b.load(owned, 1);
    b.for_range(first + thread, least(last + 1, k.segments), b.threads(), [&](Value segment) {
      const Value begin = k.bounds(segment).first - tile.start();
      b.when(within(begin, tile.size()), [&] { b.store(heads, begin, b.truth(true), Order::relaxed); });
    });
    b.barrier();

    for (int item = 0; item != tile.items(); ++item)
      elements[static_cast<std::size_t>(item)].push_back(b.load(heads, tile.offset(item)));
    SmallVector<Partial> prefixes = tile.scan(elements, false);
    for (Partial& prefix : prefixes) prefix.values.pop_back();
    if (k.work.as<SegmentedScanPattern>() != nullptr) {
      tile.write(prefixes);
      return b.finish();
    }

    // One spare element in each 32 keeps the lanes, which are a run or a segment apart, in different banks.
    const auto padded = [](Value at) { return at + (at >> 5); };
    const Table totals(b, Space::shared, plain.fields, tile.size() + tile.size() / 32);
    for (int item = 0; item != tile.items(); ++item)
      totals.store(padded(tile.offset(item)), prefixes[static_cast<std::size_t>(item)].values);
    b.barrier();
    b.for_range(first + thread, last, b.threads(), [&](Value segment) {
      const auto [begin, end] = k.bounds(segment);
      const Value at = end - 1 - tile.start();
      const Value any = (begin < end) & within(at, tile.size());
      k.finish(segment, {totals.load(padded(b.select(any, at, 0))), any});
    });
    return b.finish();
  }

 private:
  /// The first segment whose end is past `position`. A whole warp must call it.
  static Value first_ending_after(Emitter& k, Value position) {
    Builder& b = k.b;
    const Variables range(b, {b.index(0), k.segments});
    b.loop([&] {
      const Values now = range.get();
      b.leave_if(now[0] >= now[1]);
      const Value step = (now[1] - now[0] + (warp_size - 1)) >> 5;
      const Value probe = now[0] + b.index(lane_of(b)) * step + step - 1;
      const Value passed = (probe < now[1]) & (k.bounds(least(probe, now[1] - 1)).second <= position);
      const Value low = now[0] + b.index(b.apply(Primitive::popcount, {b.ballot(passed)})) * step;
      range.set({low, least(now[1], low + step - 1)});
    });
    return range.get()[0];
  }
};

}  // namespace weft::inline WEFT_ABI::detail::gpu
