// Folds and scans among the lanes of a warp, and among the teams of a block. All keep their operands in order.
#pragma once

#include <algorithm>

#include "weft/schedules/launch.hpp"
#include "weft/schedules/scanned_run.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

inline Value lane_of(Builder& b) { return b.special(Special::thread) & (warp_size - 1); }
inline Value warp_of(Builder& b) { return b.special(Special::thread) >> 5; }

inline Partial shuffle(Builder& b, Shuffle kind, const Partial& partial, Value lane) {
  Values values = flattened(partial);
  for (Value& value : values) value = b.shuffle(kind, value, lane);
  return unflattened(values);
}

/// The first lane of each aligned team of `lanes` gets the team's total. Every lane of the warp must call it.
inline Partial fold_lanes(const Monoid& monoid, Partial partial, int lanes) {
  if (lanes > 1) partial = monoid.filled(partial);
  for (int distance = 1; distance < lanes; distance *= 2) {
    Partial next = shuffle(monoid.b, Shuffle::down, partial, distance);
    if (monoid.has_effects) next = next.only_if(same(lane_of(monoid.b) & (2 * distance - 1), 0));
    partial = monoid.append(partial, next);
  }
  return partial;
}

/// Folds the elements of those lanes that are here together and have equal keys. The first lane of each such set gets
/// its total, and the others get nothing. Each round, the lanes of even rank take in the next one's, and the rest
/// retire.
inline Partial fold_equal_keys(const Monoid& monoid, Value key, const Values& element) {
  Builder& b = monoid.b;
  const auto count = [&](Value mask) { return b.apply(Primitive::popcount, {mask}); };
  const Value lanes = b.active_lanes();
  const Value peers = b.match(key, lanes);
  const Value own = 1 << b.convert(ScalarType::u32, lane_of(b));
  const Value first_rank = count(peers & (own - 1));
  const Variable rank = b.variable(first_rank);
  const Variable later = b.variable(peers & ~(own | (own - 1)));
  const Variables total(b, element);
  b.loop([&] {
    const Value remaining = b.get(later);
    const Value has_next = ~same(remaining, 0);
    b.leave_if(same(b.ballot(has_next, lanes), 0));
    const Value next_lane = b.select(has_next, count(~remaining & (remaining - 1)), lane_of(b));
    Values next = total.get();
    for (Value& value : next) value = b.shuffle(Shuffle::from, value, next_lane, lanes);
    const Value stays = same(b.get(rank) & 1, 0);
    b.when(has_next & stays, [&] { total.set(monoid.combine(total.get(), next)); });
    b.set(later, b.select(stays, remaining & b.ballot(stays, lanes), 0));
    b.set(rank, b.get(rank) >> 1);
  });
  return {total.get(), same(first_rank, 0)};
}

/// Each of the first `lanes` gets the total of the lanes up to and including itself. A monotone monoid takes Sklansky's
/// scan, in which each result is the tree of `fold_lanes` over its lanes. That of Kogge and Stone needs no lane
/// numbers.
inline Partial scan_lanes(const Monoid& monoid, Partial partial, int lanes = warp_size) {
  Builder& b = monoid.b;
  const Value lane = lane_of(b);
  partial = monoid.filled(partial);
  for (int half = 1; half < lanes; half *= 2) {
    if (!monoid.monotone) {
      partial = monoid.append(shuffle(b, Shuffle::up, partial, half).only_if(lane >= half), partial);
      continue;
    }
    const Partial lower = shuffle(b, Shuffle::from, partial, (lane & ~half) | (half - 1));
    partial.values = select_each(same(lane & half, 0), partial.values, monoid.combine(lower.values, partial.values));
  }
  return partial;
}

/// This lane's part of a warp's run. `own` is its total, and `through` is that from `scan_lanes`.
inline ScannedRun run_of_lane(const Monoid& monoid, const ScannedRun& warp, const Partial& own,
                              const Partial& through) {
  Builder& b = monoid.b;
  if (!monoid.monotone) return warp.part(shuffle(b, Shuffle::up, through, 1).only_if(lane_of(b) > 0), own, through);
  const Partial end = warp.at(through);
  const Values start = select_each(lane_of(b) > 0, shuffle(b, Shuffle::up, end, 1).values, warp.before().values);
  return {monoid, monoid.one(start), own, end};
}

/// Folds across `teams` teams through `shared`, in which this team's place is `team * stride + slot`. The leader of
/// team 0 gets the total. Every thread of the block must call it.
inline Partial fold_teams(const Monoid& monoid, const Partial& partial, const Table& shared, Value is_leader,
                          Value team, int teams, Value slot, int stride) {
  Builder& b = monoid.b;
  if (teams == 1) return partial;
  const Accumulator total(monoid, partial);
  b.for_range(0, std::countr_zero(static_cast<unsigned>(teams)), 1, [&](Value level) {
    const Value distance = 1 << b.convert(ScalarType::i32, level);
    const Value place = team & (distance * 2 - 1);
    b.when(is_leader & same(place, distance), [&] { shared.store(team * stride + slot, flattened(total.get())); });
    b.barrier();
    b.when(is_leader & same(place, 0),
           [&] { total.append(unflattened(shared.load((team + distance) * stride + slot))); });
  });
  return total.get();
}

/// The total of `lanes` consecutive threads, a power of two or a whole number of warps, for each of them. Every thread
/// of the block must call it. Before it is called again from the same place, the block must pass a barrier.
inline Partial fold_for_all(const Monoid& monoid, const Partial& partial, int lanes) {
  Builder& b = monoid.b;
  Partial total = fold_lanes(monoid, partial, std::min(lanes, warp_size));
  if (lanes == 1) return total;
  if (lanes <= warp_size) return shuffle(b, Shuffle::from, total, lane_of(b) & -lanes);
  const int warps = lanes / warp_size;
  const Table totals(b, Space::shared, monoid.flattened_fields(), b.threads() / warp_size);
  b.when(same(lane_of(b), 0), [&] { totals.store(warp_of(b), flattened(total)); });
  b.barrier();
  const Value first = lanes == b.threads() ? b.constant(ScalarType::i32, 0) : warp_of(b) / warps * warps;
  const auto of_warp = [&](int warp) {
    const Partial held = unflattened(totals.load(first + warp));
    return b.is_constant(total.any, 1) ? monoid.one(held.values) : held;
  };
  Partial all = of_warp(0);
  for (int warp = 1; warp != warps; ++warp) all = monoid.append(all, of_warp(warp));
  return all;
}

/// Each thread gets the total of the block up to and including itself. It is called as `fold_for_all` is.
inline Partial scan_block(const Monoid& monoid, const Partial& partial) {
  Builder& b = monoid.b;
  const Partial within = scan_lanes(monoid, partial);
  const Table totals(b, Space::shared, monoid.flattened_fields(), b.threads() / warp_size);
  b.when(same(lane_of(b), warp_size - 1), [&] { totals.store(warp_of(b), flattened(within)); });
  b.barrier();
  const Accumulator before(monoid);
  b.for_range(0, warp_of(b), 1, [&](Value warp) { before.append(unflattened(totals.load(warp))); });
  return monoid.append(before.get(), within);
}

/// A number for the block from the counter that is the first of `words`, so that all with lower ones have started. It
/// includes a barrier.
inline Value take_ticket(Builder& b, Pointer words) {
  const Pointer ticket = b.array(Space::shared, ScalarType::u64, 1);
  b.when(same(b.special(Special::thread), 0), [&] { b.store(ticket, 0, b.atomic(Atomic::add, words, 0, {1})); });
  b.barrier();
  return b.index(b.load(ticket, 0));
}

/// Whether this is the last of `expected` blocks to come here. That one sees the relaxed stores that the others made
/// and fenced before they came, and leaves the counter at zero again. Every thread of the block must call it.
inline Value arrives_last(Builder& b, Pointer counters, Value counter, Value expected) {
  const Pointer last = b.array(Space::shared, ScalarType::boolean, 1);
  b.barrier();
  b.when(same(b.special(Special::thread), 0), [&] {
    b.fence();
    const Value is_last = same(b.index(b.atomic(Atomic::add, counters, counter, {1})), expected - 1);
    b.fence();
    b.when(is_last, [&] { b.store(counters, counter, 0, Order::relaxed); });
    b.store(last, 0, is_last);
  });
  b.barrier();
  return b.load(last, 0);
}

inline void sync_warp(Builder& b) { b.perform({Code::sync_warp}, {b.constant(ScalarType::u32, whole_warp)}); }

/// The bytes of shared memory that a block may fill with this many arrays, each of which is aligned to 16.
inline int shared_room(const Target& target, std::size_t arrays) {
  return std::min(static_cast<int>(target.shared_bytes), target.tunings.most_shared_bytes) -
         16 * static_cast<int>(arrays);
}

/// A position in a shared array that has one spare element after each 32. Lanes that are a power of two apart then fall
/// in different banks.
inline Value padded(Value position) { return position + (position >> 5); }
constexpr std::int64_t padded_size(std::int64_t size) { return size + size / 32; }

}  // namespace weft::inline WEFT_ABI::detail::gpu
