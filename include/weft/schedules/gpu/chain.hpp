// The single-pass chain under scans, filters and segmented folds: how a tile learns the total of all before it.
//
// Decoupled look-back stops wherever it finds a finished prefix, so its association, and with it a float's last bits,
// depends on timing. Here a tile always adds the same things: the prefix of the previous group of tiles, and the totals
// of the earlier tiles of its own group, one a thread. Tiles take their numbers from a counter, so none waits for one
// that has not started.
#pragma once

#include "weft/schedules/emitter.hpp"
#include "weft/schedules/gpu/warp.hpp"
#include "weft/schedules/mailbox.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

class Chain {
 public:
  /// The zeroed words: the counter, a mailbox for each tile, and one for each group.
  static std::int64_t words(const Fields& fields, std::int64_t tiles, int threads) {
    return 1 + (tiles + tiles / threads) * Mailboxes::words_for(fields);
  }

  Chain(Emitter& k, const Monoid& monoid)
      : b_(k.b), monoid_(monoid), words_(k.zeroed(ScalarType::u64)), tile_(take_ticket(b_, words_)) {}

  [[nodiscard]] Value tile() const { return tile_; }

  /// The total of all before this warp, from the warp's own in its last lane. Every thread must call it, once.
  [[nodiscard]] Partial before_warp(const Partial& warp_total) const {
    const int threads = b_.threads();
    const int warps = threads / warp_size;
    const Value thread = b_.index(b_.special(Special::thread));
    const Value warp = b_.index(warp_of(b_));
    const Value group = tile_ / threads;
    const Value place = tile_ % threads;
    const Value first_group_box = b_.special(Special::blocks);
    const Mailboxes boxes(b_, words_, 1, monoid_.fields, first_group_box + first_group_box / threads);
    const Table own(b_, Space::shared, monoid_.flattened_fields(), warps);
    const Table earlier(b_, Space::shared, monoid_.flattened_fields(), warps + 1);

    b_.when(same(lane_of(b_), warp_size - 1), [&] { own.store(warp, flattened(warp_total)); });
    b_.barrier();
    // Thread 0 adds up the tile; the others, the warps before their own.
    const Partial within = fold_table(own, b_.select(same(thread, 0), b_.index(warps), warp));
    b_.when(same(thread, 0), [&] { boxes.publish(tile_, within.values); });

    const Accumulator seen(monoid_);
    const Value carries = same(thread, threads - 1);
    b_.when((thread < place) | (carries & (group > 0)), [&] {
      seen.set(monoid_.one(boxes.await(b_.select(carries, first_group_box + group - 1, group * threads + thread))));
    });
    b_.when(carries, [&] { earlier.store(0, flattened(seen.get())); });
    const Partial seen_by_warp = fold_lanes(monoid_, seen.get().only_if(~carries), warp_size);
    b_.when(same(lane_of(b_), 0), [&] { earlier.store(warp + 1, flattened(seen_by_warp)); });
    b_.barrier();

    const Partial before_tile = fold_table(earlier, b_.index(warps + 1));
    const Accumulator through(monoid_, monoid_.append(before_tile, within));
    b_.when(same(thread, 0), [&] {
      b_.when(same(place, threads - 1), [&] { boxes.publish(first_group_box + group, through.get().values); });
      through.set(before_tile);
    });
    return through.get();
  }

 private:
  [[nodiscard]] Partial fold_table(const Table& table, Value count) const {
    const Accumulator total(monoid_);
    b_.for_range(0, count, 1, [&](Value n) { total.append(unflattened(table.load(n))); });
    return total.get();
  }

  Builder& b_;
  const Monoid& monoid_;
  Pointer words_;
  Value tile_;
};

}  // namespace weft::inline WEFT_ABI::detail::gpu
