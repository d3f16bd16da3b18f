// Filter, in a single pass. Ranks within a warp come from ballots, so the survivors of 32 consecutive elements go to
// consecutive addresses; the count before the warp comes from the scan's chain.
#pragma once

#include "weft/schedules/gpu/scan.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

struct Filter {
  using Config = ScanTile::Config;

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    return ScanTile::plan(problem, {ScalarType::i64}, sizes.columns, tunings.filter_items, launch);
  }

  static Kernel build(const WorkTraits& traits, const Findings& findings, const Config& config) {
    Emitter k(traits, findings, config.threads);
    Builder& b = k.b;
    const Monoid adding = counting(b, ScalarType::i64);
    const ScanTile tile(k, config, adding);
    const SmallVector<Values> elements = tile.read();
    const auto count = [&](Value votes) { return b.apply(Primitive::popcount, {votes}); };

    Value kept = b.constant(ScalarType::i32, 0);
    for (const Values& element : elements) kept = kept + count(b.ballot(element.back()));
    const Partial before = tile.chain().before_warp(adding.one({b.index(kept)}));
    Value at = b.select(before.any, before.values[0], 0);
    const Value earlier_lanes = (1 << b.convert(ScalarType::u32, lane_of(b))) - 1;
    for (const Values& element : elements) {
      const Partial survivor = unflattened(element);
      const Value votes = b.ballot(survivor.any);
      b.when(survivor.any, [&] { k.outputs.store(at + b.index(count(votes & earlier_lanes)), survivor.values); });
      at = at + b.index(count(votes));
    }
    b.when(same(tile.number(), b.special(Special::blocks) - 1) & same(b.special(Special::thread), b.threads() - 1),
           [&] { b.store(k.outputs[k.work.outputs.size() - 1], 0, at); });
    return b.finish();
  }
};

}  // namespace weft::inline WEFT_ABI::detail::gpu
