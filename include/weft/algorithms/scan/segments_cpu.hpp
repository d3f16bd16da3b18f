// Segmented folds and scans. Tasks cut the elements, not the segments, and a task owns the segments that end in its
// tile. What a segment holds before the tile comes along the scan's chain.
#pragma once

#include "weft/algorithms/scan/scan_cpu.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

struct Segments {
  using Config = NoConfig;

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    Fields flagged = traits.combined_fields();
    flagged.push_back(ScalarType::boolean);
    Tile::plan(traits, flagged, sizes, launch);
    return {};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& /*config*/) {
    Emitter k(traits, findings, 1);
    Tile tile(k);
    const Value first = k.b.select(same(tile.start, 0), 0, first_ending_after(k, tile.start));
    const Value last = k.b.select(tile.is_last, k.segments, first_ending_after(k, tile.start + tile.size));
    k.nest.as<SegmentedFoldPattern>() != nullptr ? fold(k, tile, first, last) : scan(k, tile, first, last);
    return k.b.finish();
  }

 private:
  static Value first_ending_after(Emitter& k, Value position) {
    Builder& b = k.b;
    const Variables range(b, {b.index(0), k.segments});
    b.loop([&] {
      const Values now = range.get();
      b.leave_if(now[0] >= now[1]);
      const Value middle = (now[0] + now[1]) >> 1;
      range.set(select_each(k.bounds(middle).second <= position, {middle + 1, now[1]}, {now[0], middle}));
    });
    return range.get()[0];
  }

  /// The segment that runs on past the tile goes first, so that the next task never waits for the rest.
  static void fold(Emitter& k, const Tile& tile, Value first, Value last) {
    Builder& b = k.b;
    const Monoid plain = k.monoid();
    const Value tile_end = tile.start + tile.count;
    const auto within_tile = [&](Value begin, Value end) {
      return fold_columns(k, plain, b.index(0), max(begin, tile.start), min(end, tile_end), k.tunings.cpu_lanes);
    };
    const Monoid carrying = plain.restarting();
    const Accumulator open(carrying);
    b.when(last < k.segments, [&] {
      const Value begin = k.bounds(last).first;
      const Partial part = within_tile(begin, tile_end);
      open.set({flattened({part.values, begin >= tile.start}), part.any});
    });
    const Partial before = run_of_task(k, carrying, open.get()).before();
    // Only the first segment can have begun earlier.
    const Accumulator earlier(plain);
    b.when(first < last, [&] {
      earlier.set({unflattened(before.values).values, before.any & (k.bounds(first).first < tile.start)});
    });
    b.for_range(first, last, 1, [&](Value segment) {
      const std::pair<Value, Value> range = k.bounds(segment);
      const Value begin = range.first, end = range.second;
      const Accumulator total(plain);
      // One plain loop has the fewest branches to mispredict, and the next segment hides its latency.
      const auto in_one_loop = [&] {
        const Variables running(b, k.element({0, begin}));
        b.for_range(begin + 1, end, 1, [&](Value at) {
          running.set(plain.combine(running.get(), k.element({0, at})));
        });
        total.set(plain.one(running.get()));
      };
      const auto in_lanes = [&] {
        b.when(end - begin >= Tunings::cpu_short_segment, [&] { fetch_ahead(k, begin, 64); });
        total.set(within_tile(begin, end));
        b.when(same(segment, first), [&] { total.set(plain.append(earlier.get(), total.get())); });
      };
      const Value is_short =
          (begin < end) & (end - begin < Tunings::cpu_short_segment) & (begin >= tile.start) & (end <= tile_end);
      // A function that checks its indices has a branch for each element, and so gains little from groups of them.
      k.traits.may_fault ? b.when(is_short, in_one_loop, in_lanes) : in_lanes();
      k.finish(segment, total.get());
    });
  }

  /// Each segment's part of the tile is scanned alone, in pieces that are short enough for floats. Only the part of a
  /// segment that began earlier waits for the task before.
  static void scan(Emitter& k, Tile& tile, Value first, Value last) {
    Builder& b = k.b;
    const Monoid plain = k.monoid();
    const Table prefixes = tile.table_of_prefixes(plain);
    const std::int64_t piece = plain.rounds() ? std::min<std::int64_t>(tile.size, k.tunings.longest_chain) : tile.size;
    const auto within_tile = [&](Value position) { return min(max(position - tile.start, 0), tile.count); };
    const auto each = [&](Value from, Value to, FunctionRef<void(Value)> body) {
      b.for_range(from, to, 1, body, LoopHint::independent);
    };
    const auto scan_part = [&](Value begin, Value end, Value is_final) {
      b.for_range(begin, end, piece, [&](Value from) {
        const Value to = min(from + piece, end);
        static_cast<void>(tile.scan_piece(plain, prefixes, from, to, [&](Value n) { return tile.element(n); }));
        b.when(from > begin, [&] {
          const Values earlier = prefixes.load(from - 1);
          each(from, to, [&](Value n) { prefixes.store(n, plain.combine(earlier, prefixes.load(n))); });
        });
        b.when(is_final, [&] { tile.finish(plain, from, to, 0, [&](Value n) { return prefixes.load(n); }); });
      });
    };
    tile.evaluate_ahead();
    // The parts end where the next begins, so they cover the tile even if the bounds are bad.
    const Variable begin = b.variable(b.index(0));
    const Variable continued = b.variable(tile.count);
    b.for_range(first, min(last + 1, k.segments) + 1, 1, [&](Value segment) {
      const Variable head = b.variable(tile.count);
      b.when(segment < min(last + 1, k.segments), [&] {
        const Value position = k.bounds(segment).first;
        b.set(head, max(within_tile(position), b.get(begin)));
        b.when(position >= tile.start, [&] { b.set(continued, min(b.get(continued), b.get(head))); });
      });
      scan_part(b.get(begin), b.get(head), b.get(begin) >= b.get(continued));
      b.set(begin, b.get(head));
    });

    const Monoid carrying = plain.restarting();
    const Accumulator open(carrying);
    b.when(tile.count > 0, [&] {
      open.set(carrying.one(flattened({prefixes.load(tile.count - 1), b.get(continued) < tile.count})));
    });
    const ScannedRun run = run_of_task(k, carrying, open.get());
    tile.finish(plain, 0, b.get(continued), 0, [&](Value n) {
      return unflattened(run.at(carrying.one(flattened({prefixes.load(n), b.truth(false)}))).values).values;
    });
  }
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
