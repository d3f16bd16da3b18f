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

  /// This warp's run of the scan, from its total in its last lane. Every thread must call it, once.
  [[nodiscard]] ScannedRun run_of_warp(const Partial& warp_total) const {
    const int threads = b_.threads();
    const int warps = threads / warp_size;
    const Value thread = b_.special(Special::thread);
    const Value lane = lane_of(b_);
    const Value warp = warp_of(b_);
    const Value place = b_.convert(ScalarType::i32, tile_ & (threads - 1));
    const Value group = tile_ >> std::countr_zero(static_cast<unsigned>(threads));
    const Value first_group_box = b_.special(Special::blocks);
    const Mailboxes boxes(b_, words_, 1, monoid_.fields, first_group_box + first_group_box / threads);
    const Table own(b_, Space::shared, monoid_.held_fields(), warps);
    const Table seen_by_warps(b_, Space::shared, monoid_.held_fields(), warps + 1);
    const Table before(b_, Space::shared, monoid_.held_fields(), warps + 1);
    // The tree that the next tile adds differs from this one's only in the warp that awaits this tile's place.
    const Table seen_by_last(b_, Space::shared, monoid_.held_fields(), monoid_.monotone ? warp_size : 1);
    const auto of_lane = [&](const Table& table) {
      return monoid_.from_held(table.load(lane & (warps - 1)))
          .only_if(monoid_.has_effects ? lane < warps : b_.truth(true));
    };

    // The first warp does the block's own sums, with a lane for each warp.
    b_.when(same(lane, warp_size - 1), [&] { own.store(warp, monoid_.held(warp_total)); });
    b_.barrier();
    const Accumulator through(monoid_);
    b_.when(same(warp, 0), [&] {
      through.set(scan_lanes(monoid_, of_lane(own), warps));
      b_.when(same(lane, warps - 1), [&] { boxes.publish(tile_, through.get().values); });
    });

    const Accumulator seen(monoid_);
    const Value carries = same(thread, threads - 1);
    b_.when((thread < place) | (carries & (group > 0)), [&] {
      seen.set(
          monoid_.one(boxes.await(b_.select(carries, first_group_box + group - 1, tile_ - b_.index(place - thread)))));
    });
    b_.when(carries, [&] { seen_by_warps.store(warps, monoid_.held(seen.get())); });
    const Partial seen_in_group = seen.get().only_if(~carries);
    if (monoid_.monotone)
      b_.when(same(warp, place >> 5), [&] { seen_by_last.store(lane, monoid_.held(seen_in_group)); });
    const Partial seen_by_warp = fold_lanes(monoid_, seen_in_group, warp_size);
    b_.when(same(lane, 0), [&] { seen_by_warps.store(warp, monoid_.held(seen_by_warp)); });
    b_.barrier();

    b_.when(same(warp, 0), [&] {
      const auto fold_for_lanes = [&](const Partial& partial, int lanes) {
        return shuffle(b_, Shuffle::from, fold_lanes(monoid_, partial, lanes), 0);
      };
      const auto with_groups = [&](const Partial& by_warp) {
        return monoid_.append(monoid_.from_held(seen_by_warps.load(warps)), fold_for_lanes(by_warp, warps));
      };
      Partial total = monoid_.none();
      Partial through_tile = monoid_.none();
      if (monoid_.monotone) {
        total = shuffle(b_, Shuffle::from, through.get(), warps - 1);
        const Values last = select_each(same(lane, place & (warp_size - 1)), total.values, seen_by_last.load(lane));
        const Values of_last = fold_for_lanes(monoid_.one(last), warp_size).values;
        through_tile =
            with_groups(monoid_.one(select_each(same(lane, place >> 5), of_last, of_lane(seen_by_warps).values)));
      }
      const ScannedRun tile(monoid_, with_groups(of_lane(seen_by_warps)), total, through_tile);
      const Partial through_warp = tile.at(through.get().only_if(monoid_.has_effects ? lane < warps : b_.truth(true)));
      b_.when(same(lane, 0), [&] { before.store(0, monoid_.held(tile.before())); });
      b_.when(lane < warps, [&] { before.store(lane + 1, monoid_.held(through_warp)); });
      b_.when(same(lane, warps - 1) & same(place, threads - 1),
              [&] { boxes.publish(first_group_box + group, (monoid_.monotone ? through_tile : through_warp).values); });
    });
    b_.barrier();
    return {monoid_, monoid_.from_held(before.load(warp)), monoid_.from_held(own.load(warp)),
            monoid_.from_held(before.load(warp + 1))};
  }

 private:
  Builder& b_;
  const Monoid& monoid_;
  Pointer words_;
  Value tile_;
};

}  // namespace weft::inline WEFT_ABI::detail::gpu
