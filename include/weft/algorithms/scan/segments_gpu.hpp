// Segmented folds and scans. Tiles cut the elements, not the segments, so one huge segment costs what many tiny ones
// do.
//
// A tile owns the segments that end in it. Two warps find the first and the last by 32-way search, and the block sets a
// bit for each position at which one begins. The elements go through shared memory, so that a thread scans consecutive
// ones, with their bits in one register. The threads' totals are scanned once, and what comes before a thread is added
// only where a result is taken. Positions from the bounds are tested before use, so bad bounds are reported but do no
// harm.
#pragma once

#include "weft/algorithms/scan/scan_gpu.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

class Segments {
 public:
  using Config = ScanTile::Config;

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    Fields flagged = traits.combined_fields();
    flagged.push_back(ScalarType::boolean);
    return ScanTile::plan(problem, flagged, sizes.columns, traits.element_bytes(), tunings.segment_items, launch);
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    return Segments(traits, findings, config).emit();
  }

 private:
  Segments(const NestTraits& traits, const Findings& findings, const Config& config)
      : k_(traits, findings, config.threads),
        b_(k_.b),
        plain_(k_.monoid()),
        restarting_(plain_.restarting()),
        tile_(k_, config, restarting_),
        items_(tile_.items()),
        thread_(b_.special(Special::thread)),
        prefixes_(b_, Space::shared, plain_.fields, padded_size(tile_.size())),
        heads_(b_.array(Space::shared, ScalarType::u32, b_.threads())) {}

  Kernel emit() {
    b_.store(heads_, thread_, 0);
    const SmallVector<Values> elements = tile_.read();
    for (int item = 0; item != items_; ++item)
      prefixes_.store(place_of(item), elements[static_cast<std::size_t>(item)]);
    const auto [first, last] = mark_heads();

    // Padding starts again at each position, so no operator sees it.
    const Value real = b_.convert(ScalarType::i32, min(k_.columns - tile_.start(), tile_.size())) - thread_ * items_;
    const Value all = b_.constant(ScalarType::u32, ~Bits{0} >> (64 - items_));
    const Value heads = b_.load(heads_, thread_) | (all & all << b_.convert(ScalarType::u32, max(real, 0)));
    const Value own = padded(thread_ * items_);
    const auto is_head = [&](int item) { return ~same(heads & std::int64_t{1} << item, 0); };
    Values running = prefixes_.load(own);
    for (int item = 1; item != items_; ++item) {
      const Values element = prefixes_.load(own + item);
      running = select_each(is_head(item), element, plain_.combine_if(~is_head(item), running, element));
      prefixes_.store(own + item, running);
    }

    const Partial total = restarting_.one(flattened({running, ~same(heads, 0)}));
    const Partial through = scan_lanes(restarting_, total);
    const ScannedRun run = run_of_lane(restarting_, tile_.chain().run_of_warp(through), total, through);
    const Partial carried{unflattened(run.before().values).values, run.before().any};
    const bool is_scan = k_.nest.as<SegmentedScanPattern>() != nullptr;
    // A table of what is carried would be as large as the tile, if a thread has one element.
    if (is_scan || items_ == 1) add_to_prefixes(run, heads);
    is_scan ? store_prefixes() : store_totals(carried, first, last);
    return b_.finish();
  }

  /// Where an item that this thread has read lies in `prefixes_`. A warp's runs start at multiples of 32.
  [[nodiscard]] Value place_of(int item) const {
    const int width = k_.findings.width;
    return padded(tile_.offset(0)) + (padded_size(std::int64_t{item / width} * warp_size * width) + item % width);
  }

  /// Where a segment begins. A fold checks each segment's bounds when it stores the total, and need not do so twice.
  [[nodiscard]] Id begin_to_mark() const {
    const Graph& graph = k_.nest.graph;
    const Id checked = k_.traits.ranges.bounds.front();
    if (k_.nest.as<SegmentedFoldPattern>() == nullptr || graph[checked].op != Op::cond) return checked;
    const ChoiceView check(graph[checked]);
    const GraphNode& otherwise = graph[check.if_false];
    const bool is_check = otherwise.op == Op::convert && graph[only_operand(otherwise)].op == Op::fail &&
                          graph.reachable({check.test}).contains(check.if_true);
    return is_check ? check.if_true : checked;
  }

  /// Gives the first segment that the tile owns, and the first that it does not.
  std::pair<Value, Value> mark_heads() {
    const Pointer owned = b_.array(Space::shared, ScalarType::i64, 2);
    b_.when(warp_of(b_) < 2, [&] {
      const Value cut = tile_.number() + b_.index(warp_of(b_));
      const Value found = first_ending_after(k_, cut * tile_.size());
      b_.when(same(lane_of(b_), 0), [&] {
        b_.store(owned, warp_of(b_),
                 b_.select(same(cut, 0), 0, b_.select(same(cut, b_.special(Special::blocks)), k_.segments, found)));
      });
    });
    b_.barrier();
    const Value first = b_.load(owned, 0);
    const Value last = b_.load(owned, 1);
    b_.for_range(first + b_.index(thread_), min(last + 1, k_.segments), b_.threads(), [&](Value segment) {
      const Value begin = k_.evaluate(begin_to_mark(), {{Value{}, Value{}, Value{}, segment}, {}}) - tile_.start();
      b_.when(within(begin, tile_.size()), [&] {
        const Value at = b_.convert(ScalarType::u32, begin);
        b_.atomic(Atomic::or_bits, heads_, at / items_, {1 << at % items_});
      });
    });
    b_.barrier();
    return {first, last};
  }

  void store_totals(const Partial& carried, Value first, Value last) {
    const Table carries(b_, Space::shared, plain_.fields, b_.threads());
    if (items_ > 1) carries.store(thread_, carried.values);
    b_.barrier();
    b_.for_range(first + b_.index(thread_), last, b_.threads(), [&](Value segment) {
      const auto [begin, end] = k_.bounds(segment);
      const Value any = (begin < end) & within(end - 1 - tile_.start(), tile_.size());
      const Value at = b_.select(any, b_.convert(ScalarType::u32, end - 1 - tile_.start()), 0);
      const Values tail = prefixes_.load(padded(at));
      if (items_ == 1) return k_.finish(segment, {tail, any});
      const Value began_earlier = any & same(b_.load(heads_, at / items_) << (31 - at % items_), 0);
      k_.finish(
          segment,
          {select_each(began_earlier, plain_.combine_if(began_earlier, carries.load(at / items_), tail), tail), any});
    });
  }

  /// What is carried reaches a thread's elements up to its first head.
  void add_to_prefixes(const ScannedRun& run, Value heads) {
    const Value own = padded(thread_ * items_);
    const Value reached = b_.select(run.before().any, ~heads & (heads - 1), 0);
    for (int item = 0; item != items_; ++item) {
      b_.when(~same(reached & std::int64_t{1} << item, 0), [&] {
        const Partial prefix = restarting_.one(flattened({prefixes_.load(own + item), b_.truth(false)}));
        prefixes_.store(own + item, unflattened(run.at(prefix).values).values);
      });
    }
  }

  void store_prefixes() {
    sync_warp(b_);
    SmallVector<Partial> results;
    for (int item = 0; item != items_; ++item) results.push_back(plain_.one(prefixes_.load(place_of(item))));
    tile_.write(results);
  }

  /// The first segment whose end is past `position`. A whole warp must call it.
  static Value first_ending_after(Emitter& k, Value position) {
    Builder& b = k.b;
    const Variables range(b, {b.index(0), k.segments});
    b.loop([&] {
      const Values now = range.get();
      b.leave_if(now[0] >= now[1]);
      const Value step = (now[1] - now[0] + (warp_size - 1)) >> 5;
      const Value probe = now[0] + b.index(lane_of(b)) * step + step - 1;
      const Value passed = (probe < now[1]) & (k.bounds(min(probe, now[1] - 1)).second <= position);
      const Value low = now[0] + b.index(b.apply(Primitive::popcount, {b.ballot(passed)})) * step;
      range.set({low, min(now[1], low + step - 1)});
    });
    return range.get()[0];
  }

  Emitter k_;
  Builder& b_;
  Monoid plain_, restarting_;
  ScanTile tile_;
  int items_;
  Value thread_;
  Table prefixes_;  // of each thread's own elements
  Pointer heads_;   // a word for each thread
};

}  // namespace weft::inline WEFT_ABI::detail::gpu
