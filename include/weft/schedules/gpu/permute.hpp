// Permute. The grid fits the device and walks the source with 16-byte loads. Few targets would be contended, so each
// block then combines into its own copy in shared memory, and merges that once. Where updates of one
// target would retry or wait, the lanes of a warp first combine those that they have for the same target.
#pragma once

#include <algorithm>
#include <vector>

#include "weft/schedules/atomic_update.hpp"
#include "weft/schedules/emitter.hpp"
#include "weft/schedules/gpu/warp.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

class Permute {
 public:
  enum Layout : std::uint8_t { runs_per_round, private_targets };
  enum Geometry : std::uint8_t { lock_mask };

  static void plan(const WorkTraits& traits, const Sizes& sizes, const Target& target, Launch& launch) {
    const int width = launch.variant.width;
    const UpdateForm form(traits.work);
    const int runs =
        form.neutral.empty() && !traits.work.combine.empty() ? 1 : traits.items(tuning::permute_items, width) / width;
    const int lock_bytes = form.neutral.empty() && traits.work.outputs.size() > 1 ? 4 : 0;
    const std::int64_t capacity =
        tuning::permute_shared_bytes / (counts(traits.work, form) ? 4 : bytes_of(traits.work.outputs) + lock_bytes);
    const bool privately = !traits.work.combine.empty() && sizes.results <= capacity;
    launch.variant.layout = {runs, privately ? static_cast<int>(capacity) : 0};
    // A block takes several elements for each private target, and fewer than a 32-bit count can hold.
    const std::int64_t share =
        std::max<std::int64_t>(std::int64_t{tuning::threads} * runs * width, privately ? 4 * sizes.results : 0);
    launch.blocks = std::min(
        ceil_div(sizes.columns, share),
        std::max(std::int64_t{target.processors} * tuning::blocks_per_multiprocessor, (sizes.columns >> 31) + 1));
    launch.zeroed =
        form.fieldwise
            ? 0
            : std::min(static_cast<std::int64_t>(std::bit_ceil(static_cast<Bits>(sizes.results))), tuning::locks);
    launch.geometry = {launch.zeroed - 1};
  }

  static Kernel build(const WorkTraits& traits, const Variant& variant) { return Permute(traits, variant).emit(); }

 private:
  using Send = std::function<void(Value, const Values&)>;

  Permute(const WorkTraits& traits, const Variant& variant)
      : k_(traits, variant, tuning::threads),
        b_(k_.b),
        monoid_(k_.monoid()),
        form_(k_.work),
        update_(monoid_, form_, true),
        locks_(k_.zeroed(ScalarType::u32)) {}

  /// Whether it only counts, as a histogram does. Shared memory adds 32-bit integers fastest.
  static bool counts(const Work& work, const UpdateForm& form) {
    return work.outputs.size() == 1 && is_integer(work.outputs[0]) && work.graph.is_constant(work.element[0], 1) &&
           !form.neutral.empty() && form.primitives[0] == Primitive::add;
  }

  Kernel emit() {
    const int capacity = k_.variant.layout[private_targets];
    if (capacity == 0) {
      walk([&](Value target, const Values& element) { publish(target, element); });
    } else if (counts(k_.work, form_)) {
      const Pointer tally = b_.array(Space::shared, ScalarType::u32, capacity);
      privately([&](Value target) { b_.store(tally, target, 0); },
                [&](Value target, const Values&) { b_.atomic(Atomic::add, tally, target, {1}); },
                [&](Value target) {
                  return Partial{{b_.convert(k_.work.outputs[0], b_.load(tally, target))}, b_.load(tally, target) > 0};
                });
    } else if (!form_.neutral.empty()) {
      with_neutral(Table(b_, Space::shared, monoid_.fields, capacity));
    } else if (monoid_.fields.size() == 1) {
      with_sentinel(b_.array(Space::shared, monoid_.fields[0], capacity));
    } else {
      with_locks(Table(b_, Space::shared, monoid_.fields, capacity),
                 b_.array(Space::shared, ScalarType::u32, capacity));
    }
    return b_.finish();
  }

  void with_neutral(const Table& own) {
    Values neutral;
    for (const ScalarType type : monoid_.fields) neutral.push_back(b_.constant(type, form_.neutral[neutral.size()]));
    privately([&](Value target) { own.store(target, neutral); },
              [&](Value target, const Values& element) { update_.by_fields(own, target, element); },
              [&](Value target) { return monoid_.one(own.load(target)); });
  }

  /// One arbitrary bit pattern stands for a target that holds nothing, so that an update is one compare-and-swap. A
  /// total that happens to have that pattern is published at once, which leaves its target rightly empty.
  void with_sentinel(Pointer own) {
    const ScalarType type = monoid_.fields[0];
    const ScalarType word = unsigned_like(type);
    const Value empty = b_.constant(word, type == ScalarType::boolean ? 0 : 0xa5c3'96e1'd2b4'87f9);
    const auto is_empty = [&](Value held) { return same(b_.reinterpret(word, held), empty); };
    const auto send = [&](Value target, const Values& element) {
      const Variable seen = b_.variable(b_.load(own, target, Order::relaxed));
      const Variables total(b_, element);
      b_.loop([&] {
        const Value old = b_.get(seen);
        total.set(monoid_.append({{old}, ~is_empty(old)}, monoid_.one(element)).values);
        b_.set(seen, b_.atomic(Atomic::compare_exchange, own, target, {old, total.get()[0]}));
        b_.leave_if(same(b_.reinterpret(word, b_.get(seen)), b_.reinterpret(word, old)));
      });
      b_.when(is_empty(total.get()[0]), [&] { publish(target, total.get()); });
    };
    privately([&](Value target) { b_.store(own, target, b_.reinterpret(type, empty)); }, send,
              [&](Value target) {
                const Value held = b_.load(own, target);
                return Partial{{held}, ~is_empty(held)};
              });
  }

  void with_locks(const Table& own, Pointer states) {
    privately(
        [&](Value target) { b_.store(states, target, AtomicUpdate::vacant); },
        [&](Value target, const Values& element) { update_.under_lock(own, target, element, states, target, true); },
        [&](Value target) {
          const Accumulator held(monoid_);
          b_.when(same(b_.load(states, target), AtomicUpdate::filled),
                  [&] { held.set(monoid_.one(own.load(target))); });
          return held.get();
        });
  }

  void privately(const std::function<void(Value)>& clear, const Send& send,
                 const std::function<Partial(Value)>& collect) {
    const Value thread = b_.special(Special::thread);
    b_.for_range(thread, k_.results, tuning::threads, clear);
    b_.barrier();
    walk(send);
    b_.barrier();
    b_.for_range(thread, k_.results, tuning::threads, [&](Value target) {
      const Partial total = collect(target);
      b_.when(total.any, [&] { publish(target, total.values); });
    });
  }

  void publish(Value target, const Values& element) {
    update_output(update_, form_, k_.outputs, target, element, locks_, k_.geometry[lock_mask]);
  }

  void walk(const Send& send) {
    const int width = k_.variant.width;
    const int runs = k_.variant.layout[runs_per_round];
    const int tile = tuning::threads * width * runs;
    const Value thread = b_.index(b_.special(Special::thread));
    const auto deliver = [&](Values element) {
      const Value target = element.back();
      element.pop_back();
      b_.when(target >= 0, [&] {
        const Partial total = update_.contends() ? fold_equal_keys(monoid_, target, element) : monoid_.one(element);
        b_.when(total.any, [&] { send(target, total.values); });
      });
    };
    b_.for_range(b_.special(Special::block) * tile, k_.columns, b_.special(Special::blocks) * tile, [&](Value at) {
      const auto by_vectors = [&] {
        std::vector<Cell> starts;
        for (int run = 0; run != runs; ++run)
          starts.push_back({0, at + thread * width + run * tuning::threads * width});
        for (const Values& element : k_.read_runs(starts)) deliver(element);
      };
      b_.when(at + tile <= k_.columns, by_vectors, [&] {
        b_.for_range(at + thread, k_.columns, tuning::threads, [&](Value column) { deliver(k_.element({0, column})); });
      });
    });
  }

  Emitter k_;
  Builder& b_;
  Monoid monoid_;
  UpdateForm form_;
  AtomicUpdate update_;
  Pointer locks_;
};

}  // namespace weft::inline WEFT_ABI::detail::gpu
