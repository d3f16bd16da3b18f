// Permute. The grid fits the device and walks the source with 16-byte loads. Atomics on global memory are slow, and
// contended if the targets are few, so each block combines into its own copy in shared memory, and merges that once.
// Targets that do not fit there are cut into a few slices. Neighbouring blocks then walk the same elements, which all
// but the first find in cache, and each keeps those of its slice. Where updates of one target would retry or wait, the
// lanes of a warp first combine those that they have for the same target.
#pragma once

#include <algorithm>

#include "weft/schedules/atomic_update.hpp"
#include "weft/schedules/emitter.hpp"
#include "weft/schedules/gpu/warp.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

class Permute {
 public:
  struct Config {
    int private_targets;  // how many the block has room for, or 0 if it updates the outputs directly
    int slices;           // of the targets, each but the last of which fills that room
    int threads, is_shuffled = 0, runs_per_iteration = 1;
  };

  static Config plan(const Problem& problem, Launch& launch) {
    const Tunings& tunings = problem.tunings;
    return plan_for(problem, {0, 1, tunings.threads}, tunings.blocks_per_multiprocessor, launch);
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    return Permute(traits, findings, config).emit();
  }

 protected:
  static Config plan_for(const Problem& problem, Config config, int blocks_per_multiprocessor, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    const bool retries = UpdateForm(traits).neutral.empty() && !traits.op.combine.empty();
    if (!retries) config.runs_per_iteration = traits.items(tunings.permute_items, findings.width) / findings.width;
    // A block takes several elements for each private target, and fewer than a 32-bit count can hold.
    const std::int64_t share =
        std::max<std::int64_t>(std::int64_t{config.threads} * config.runs_per_iteration * findings.width,
                               config.private_targets != 0 ? tunings.permute_reuse * sizes.results : 0);
    const std::int64_t resident = std::int64_t{traits.target.processors} * blocks_per_multiprocessor / config.slices;
    launch.blocks =
        config.slices * std::min(ceil_div(sizes.columns, share), std::max(resident, (sizes.columns >> 31) + 1));
    launch.zeroed = lock_count(traits, sizes.results);
    launch.set_geometry<LockGeometry>({launch.zeroed - 1});
    return config;
  }

  /// What one target takes of shared memory.
  static int private_bytes(const NestTraits& traits) {
    const UpdateForm form(traits);
    const int lock_bytes = form.neutral.empty() && traits.nest.outputs.size() > 1 ? 4 : 0;
    return counts(traits.nest, form) ? 4 : bytes_of(traits.nest.outputs) + lock_bytes;
  }

 private:
  using Send = FunctionRef<void(Value, const Values&)>;

  Permute(const NestTraits& traits, const Findings& findings, const Config& config)
      : k_(traits, findings, config.threads),
        b_(k_.b),
        monoid_(k_.monoid()),
        config_(config),
        form_(traits),
        update_(monoid_, form_, traits.target),
        locks_(k_.zeroed(ScalarType::u32)),
        first_target_(b_.special(Special::block) % config.slices * config.private_targets) {}

  /// Whether it only counts, as a histogram does. Shared memory adds 32-bit integers fastest.
  static bool counts(const FlatNest& nest, const UpdateForm& form) {
    return nest.outputs.size() == 1 && is_integer(nest.outputs[0]) && nest.graph.is_constant(nest.element[0], 1) &&
           !form.neutral.empty() && form.primitives[0] == Primitive::add;
  }

  Kernel emit() {
    const int capacity = config_.private_targets;
    if (capacity == 0) {
      walk([&](Value target, const Values& element) { publish(target, element); });
    } else if (counts(k_.nest, form_)) {
      const Pointer tally = b_.array(Space::shared, ScalarType::u32, capacity);
      privately([&](Value target) { b_.store(tally, target, 0); },
                [&](Value target, const Values&) { b_.atomic(Atomic::add, tally, target, {1}); },
                [&](Value target) {
                  return Partial{{b_.convert(k_.nest.outputs[0], b_.load(tally, target))}, b_.load(tally, target) > 0};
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

  void privately(FunctionRef<void(Value)> clear, Send send, FunctionRef<Partial(Value)> collect) {
    const Value thread = b_.special(Special::thread);
    const Value own = min(k_.results - first_target_, config_.private_targets);
    const Value count = config_.is_shuffled != 0 ? (own + (warp_size - 1)) & -warp_size : own;
    b_.for_range(thread, count, b_.threads(), clear);
    b_.barrier();
    walk(send);
    b_.barrier();
    b_.for_range(thread, count, b_.threads(), [&](Value target) {
      const Partial total = collect(target);
      b_.when(total.any & (shuffled(target) < own), [&] { publish(target, total.values); });
    });
  }

  /// Among many targets, those in use are often a power of two apart, as when the keys come from coarser data. They
  /// would all be in one bank. So each 32 change places, in a way that is its own inverse.
  Value shuffled(Value target) {
    if (config_.is_shuffled == 0) return target;
    const Value narrow = b_.convert(ScalarType::u32, target);
    return b_.index(b_.apply(Primitive::xor_bits, {narrow, narrow >> 5 & (warp_size - 1)}));
  }

  void publish(Value target, const Values& element) {
    update_output(update_, form_, k_.outputs, first_target_ + shuffled(target), element, locks_,
                  k_.geometry<LockGeometry>().lock_mask);
  }

  void walk(Send send) {
    const int width = k_.findings.width;
    const int runs = config_.runs_per_iteration;
    const int tile = b_.threads() * width * runs;
    const Value thread = b_.index(b_.special(Special::thread));
    const auto deliver = [&](Values element) {
      const Value target = element.back() - first_target_;
      element.pop_back();
      b_.when(config_.slices == 1 ? target >= 0 : within(target, config_.private_targets), [&] {
        const Partial total = update_.contends() ? fold_equal_keys(monoid_, target, element) : monoid_.one(element);
        b_.when(total.any, [&] { send(shuffled(target), total.values); });
      });
    };
    const Value first = b_.special(Special::block) / config_.slices * tile;
    b_.for_range(first, k_.columns, b_.special(Special::blocks) / config_.slices * tile, [&](Value at) {
      const auto by_vectors = [&] {
        SmallVector<Cell> starts;
        for (int run = 0; run != runs; ++run) starts.push_back({0, at + thread * width + run * b_.threads() * width});
        for (const Values& element : k_.read_runs(starts)) deliver(element);
      };
      b_.when(at + tile <= k_.columns, by_vectors, [&] {
        b_.for_range(at + thread, k_.columns, b_.threads(), [&](Value column) { deliver(k_.element({0, column})); });
      });
    });
  }

  Emitter k_;
  Builder& b_;
  Monoid monoid_;
  Config config_;
  UpdateForm form_;
  AtomicUpdate update_;
  Pointer locks_;
  Value first_target_;  // of the block's slice, from which the targets are numbered within the kernel
};

/// The same, where the targets are so few that each of a multiprocessor's blocks has a copy of them.
struct PrivatePermute : Permute {
  static bool applies(const Problem& problem) {
    return !problem.traits.op.combine.empty() && problem.sizes.results <= capacity(problem.traits);
  }

  static Config plan(const Problem& problem, Launch& launch) {
    const Tunings& tunings = problem.tunings;
    return plan_for(problem, {capacity(problem.traits), 1, tunings.threads}, tunings.blocks_per_multiprocessor, launch);
  }

 private:
  static int capacity(const NestTraits& traits) { return traits.tunings.permute_shared_bytes / private_bytes(traits); }
};

/// The same, where one block has a multiprocessor and up to all its shared memory.
struct LargePrivatePermute : Permute {
  /// Clearing and merging the copies pays only if there are enough elements to keep a good part of the device busy.
  static bool applies(const Problem& problem) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    if (capacity(traits) == 0) return false;
    const std::int64_t slices = ceil_div(sizes.results, capacity(traits));
    const bool is_cheap = !traits.has_loops && slices <= tunings.permute_slices &&
                          slices * static_cast<int>(traits.nodes_per_cell) <= tunings.permute_sliced_nodes;
    return !traits.op.combine.empty() && (slices == 1 || is_cheap) &&
           sizes.columns * slices >= std::max(traits.target.processors, tunings.permute_reuse) * sizes.results;
  }

  static Config plan(const Problem& problem, Launch& launch) {
    const auto targets = static_cast<int>(problem.sizes.results);
    const int room = std::min(capacity(problem.traits),
                              static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::max(targets, warp_size)))));
    return plan_for(problem, {room, static_cast<int>(ceil_div(targets, room)), max_block_size, 1}, 1, launch);
  }

 private:
  static int capacity(const NestTraits& traits) {
    return shared_room(traits.target, traits.nest.outputs.size() + 1) / private_bytes(traits) / warp_size * warp_size;
  }
};

}  // namespace weft::inline WEFT_ABI::detail::gpu
