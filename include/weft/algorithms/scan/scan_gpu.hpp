// Scan, in a single pass, for any associative operator. Each warp owns consecutive runs of the tile, so its 16-byte
// loads coalesce, and the tile waits for its prefix in registers. Only the runs' totals go through shared memory, where
// a lane takes consecutive ones, so that a warp needs one scan across its lanes for all its runs.
#pragma once

#include <algorithm>

#include "weft/algorithms/scan/chain_gpu.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

/// One block's tile of the one row.
class ScanTile {
 public:
  struct Config {
    int runs_per_thread, threads;
  };

  /// Chooses the tile for `count` positions, each of which holds `held_bytes`. `most_items` is for 4 bytes.
  static Config plan(const Problem& problem, const Fields& chained, std::int64_t count, int held_bytes, int most_items,
                     Launch& launch) {
    const int bytes = std::max(held_bytes, 4);
    const int items = problem.traits.items(std::min(most_items * 4 / bytes, warp_size), problem.findings.width);
    int threads = problem.tunings.threads;
    while (threads > 2 * warp_size && std::int64_t{threads} * items * bytes > problem.tunings.shared_bytes)
      threads /= 2;
    launch.blocks = std::max<std::int64_t>(1, ceil_div(count, std::int64_t{threads} * items));
    launch.zeroed = Chain::words(chained, launch.blocks, threads);
    return {items / problem.findings.width, threads};
  }

  ScanTile(Emitter& k, const Config& config, const Monoid& monoid)
      : k_(k), b_(k.b), monoid_(monoid), width_(k.findings.width), runs_(config.runs_per_thread), chain_(k, monoid) {}

  [[nodiscard]] int items() const { return runs_ * width_; }
  [[nodiscard]] int size() const { return items() * b_.threads(); }
  [[nodiscard]] Value number() const { return chain_.tile(); }
  [[nodiscard]] Value start() const { return chain_.tile() * size(); }
  [[nodiscard]] Value is_whole() const { return start() + size() <= k_.columns; }
  [[nodiscard]] const Chain& chain() const { return chain_; }

  /// Where in the tile this thread's item is.
  [[nodiscard]] Value offset(int item) const {
    return warp_of(b_) * (warp_size * items()) + lane_of(b_) * width_ +
           (item / width_ * warp_size * width_ + item % width_);
  }
  [[nodiscard]] Value column(int item) const {
    return start() + b_.index(offset(0)) + (item / width_ * warp_size * width_ + item % width_);
  }

  [[nodiscard]] SmallVector<Values> read() const {
    SmallVector<Cell> starts;
    for (int run = 0; run != runs_; ++run) starts.push_back({0, column(run * width_)});
    return k_.read_padded_runs(starts, is_whole());
  }

  /// The prefix of the row up to each of this thread's elements.
  [[nodiscard]] SmallVector<Partial> scan(const SmallVector<Values>& elements, bool exclusive) const {
    // Padding comes only after the real elements, so it matters only to an operator with effects.
    const auto is_real = [&](Value position) { return monoid_.has_effects ? position < k_.columns : b_.truth(true); };
    const Table totals(b_, Space::shared, monoid_.fields, padded_size(std::int64_t{runs_} * b_.threads()));
    const Value first_of_warp = warp_of(b_) * (runs_ * warp_size);
    const Value as_read = padded(first_of_warp + lane_of(b_));
    const Value in_order = padded(first_of_warp + lane_of(b_) * runs_);
    constexpr int next_run = warp_size + 1;

    const Values rises = monoid_.monotone ? runs_rise(elements) : Values();
    SmallVector<Partial> prefixes;
    SmallVector<Partial> of_runs;
    for (int run = 0; run != runs_; ++run) {
      Partial own = monoid_.none();
      for (int item = run * width_; item != (run + 1) * width_; ++item) {
        if (exclusive) prefixes.push_back(own);
        own = monoid_.append(own, {elements[static_cast<std::size_t>(item)], is_real(column(item))});
        if (!exclusive) prefixes.push_back(own);
      }
      totals.store(as_read + run * next_run, of_runs.push_back(own).values);
    }
    sync_warp(b_);
    const auto total_of = [&](int run) {
      return Partial{totals.load(in_order + run),
                     is_real(start() + b_.index(first_of_warp + lane_of(b_) * runs_ + run) * width_)};
    };
    Partial of_lane = monoid_.none();
    SmallVector<Partial> in_lane;
    for (int run = 0; run != runs_; ++run) of_lane = in_lane.push_back(monoid_.append(of_lane, total_of(run)));
    const Partial through = scan_lanes(monoid_, of_lane);
    const ScannedRun lane = run_of_lane(monoid_, chain_.run_of_warp(through), of_lane, through);

    // Each total makes way for that of all before its run. Only the row's first run has nothing there.
    Partial before = lane.before();
    for (int run = 0; run != runs_; ++run) {
      const Partial& own = in_lane[static_cast<std::size_t>(run)];
      const Partial next = !monoid_.monotone  ? monoid_.append(before, total_of(run))
                           : run + 1 != runs_ ? lane.at(own)
                                              : lane.at_end(own);
      totals.store(in_order + run, monoid_.filled(std::exchange(before, next)).values);
    }
    // A run ends where the next begins. After the last of 32, that is kept in the spare element.
    if (monoid_.monotone)
      b_.when(same((lane_of(b_) + 1) * runs_ & (warp_size - 1), 0),
              [&] { totals.store(in_order + runs_, before.values); });
    sync_warp(b_);
    for (int run = 0; run != runs_; ++run) {
      const Partial carried{totals.load(as_read + run * next_run),
                            run == 0 && monoid_.neutral.empty() ? column(0) > 0 : b_.truth(true)};
      const ScannedRun joined(monoid_, carried, of_runs[static_cast<std::size_t>(run)],
                              monoid_.monotone ? monoid_.one(totals.load(as_read + (run * next_run + 1))) : carried,
                              rises);
      for (int item = run * width_; item != (run + 1) * width_; ++item) {
        Partial& prefix = prefixes[static_cast<std::size_t>(item)];
        prefix = !exclusive && item + 1 == (run + 1) * width_ ? joined.at_end(prefix) : joined.at(prefix);
      }
    }
    return prefixes;
  }

  void write(const SmallVector<Partial>& prefixes) const {
    const auto by_vectors = [&] {
      for (int item = 0; item != items(); item += width_) k_.finish_run(column(item), prefixes.begin() + item);
    };
    b_.when(is_whole(), by_vectors, [&] {
      for (int item = 0; item != items(); ++item)
        b_.when(column(item) < k_.results, [&] { k_.finish(column(item), prefixes[static_cast<std::size_t>(item)]); });
    });
  }

 private:
  /// For each field, whether no element of this thread is negative, apart from the first of each run. As unsigned
  /// numbers, the bits of -0 are the greatest of any that is not.
  [[nodiscard]] Values runs_rise(const SmallVector<Values>& elements) const {
    Values rises;
    for (std::size_t field = 0; field != monoid_.fields.size(); ++field) {
      const ScalarType type = unsigned_like(monoid_.fields[field]);
      Value most = b_.constant(type, 0);
      for (std::size_t item = 0; is_floating(monoid_.fields[field]) && item != elements.size(); ++item) {
        if (item % static_cast<std::size_t>(width_) != 0) most = max(most, b_.reinterpret(type, elements[item][field]));
      }
      rises.push_back(most <= b_.constant(type, highest_of(type) / 2 + 1));
    }
    return rises;
  }

  Emitter& k_;
  Builder& b_;
  const Monoid& monoid_;
  int width_, runs_;
  Chain chain_;
};

struct Scan {
  using Config = ScanTile::Config;

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    // The totals of wide elements take more registers too.
    const int items = traits.element_bytes() > 4 ? std::max(tunings.scan_items / 2, 1) : tunings.scan_items;
    return ScanTile::plan(problem, traits.combined_fields(), sizes.results, traits.element_bytes(), items, launch);
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    Emitter k(traits, findings, config.threads);
    if (traits.element_bytes() > 4) k.b.forbid_spills();
    const Monoid monoid = k.monoid();
    const ScanTile tile(k, config, monoid);
    tile.write(tile.scan(tile.read(), k.nest.as<ScanPattern>()->is_exclusive));
    return k.b.finish();
  }
};

}  // namespace weft::inline WEFT_ABI::detail::gpu
