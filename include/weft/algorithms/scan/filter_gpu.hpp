// Filter, in a single pass. Each warp ranks its survivors by ballots and packs them in shared memory. It learns the
// count before it from the scan's chain, and then copies them out to consecutive addresses. Of wide elements it packs
// only the positions, and gathers them as it copies.
#pragma once

#include "weft/algorithms/scan/scan_gpu.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

struct Filter {
  using Config = ScanTile::Config;

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    return ScanTile::plan(problem, {ScalarType::i64}, sizes.columns, bytes_of(packed_fields(traits)),
                          tunings.filter_items, launch);
  }

  /// The element's last field is its flag.
  static bool packs_positions(const NestTraits& traits) {
    return traits.element_bytes() - 1 > traits.tunings.filter_packed_bytes;
  }

  static Fields packed_fields(const NestTraits& traits) {
    return packs_positions(traits) ? Fields{ScalarType::i32}
                                   : Fields(traits.nest.outputs.begin(), traits.nest.outputs.end() - 1);
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    Emitter k(traits, findings, config.threads);
    Builder& b = k.b;
    const Monoid adding = counting(b, ScalarType::i64);
    const ScanTile tile(k, config, adding);
    const int per_warp = tile.items() * warp_size;
    const Table survivors(b, Space::shared, packed_fields(traits), tile.size());
    const auto packed = [&](Cell cell, const Values& element) {
      return packs_positions(traits) ? Values{b.convert(ScalarType::i32, cell.column - tile.start()), element.back()}
                                     : element;
    };
    const auto unpacked = [&](const Values& held) {
      return packs_positions(traits) ? unflattened(k.element({0, tile.start() + b.index(held[0])})).values : held;
    };
    const auto count = [&](Value votes) { return b.apply(Primitive::popcount, {votes}); };
    const Value earlier_lanes = (1 << b.convert(ScalarType::u32, lane_of(b))) - 1;
    const Value first = warp_of(b) * per_warp;
    const Variable end = b.variable(first);
    // Each side packs its own elements, so that their flags stay predicates.
    const auto pack = [&](int batch, FunctionRef<Values(Cell)> read) {
      b.for_range(0, per_warp, batch * warp_size, [&](Value done) {
        SmallVector<Values> elements;
        for (int item = 0; item != batch; ++item) {
          const Cell cell{0, tile.column(item) + done};
          elements.push_back(packed(cell, read(cell)));
        }
        Value at = b.get(end);
        for (const Values& element : elements) {
          const Partial survivor = unflattened(element);
          const Value votes = b.ballot(survivor.any);
          const Value place = at + count(votes & earlier_lanes);
          b.when(survivor.any, [&] { survivors.store(place, survivor.values); });
          at = at + count(votes);
        }
        b.set(end, at);
      });
    };
    b.when(
        tile.is_whole(), [&] { pack((tile.items() + 1) / 2, [&](Cell cell) { return k.element(cell); }); },
        [&] { pack(1, [&](Cell cell) { return k.element_if(cell.column < k.columns, cell); }); });
    const Value kept = b.get(end) - first;
    const Value before = tile.chain().run_of_warp(adding.one({b.index(kept)})).before().values[0];
    const Value own = before + b.index(lane_of(b));
    for (int group = 0; group < tile.items(); group += Tunings::filter_copies) {
      b.when(kept > group * warp_size, [&] {
        for (int item = group; item != std::min(group + Tunings::filter_copies, tile.items()); ++item) {
          b.when(lane_of(b) < kept - item * warp_size, [&] {
            k.outputs.store(own + item * warp_size, unpacked(survivors.load(first + lane_of(b) + item * warp_size)));
          });
        }
      });
    }
    b.when(same(tile.number(), b.special(Special::blocks) - 1) & same(b.special(Special::thread), b.threads() - 1),
           [&] { b.store(k.outputs[k.nest.outputs.size() - 1], 0, before + b.index(kept)); });
    return b.finish();
  }
};

}  // namespace weft::inline WEFT_ABI::detail::gpu
