// Permute. A task combines into a private copy of the targets if that fits in cache, and merges it atomically once.
// Few targets get several copies, used in turn, so that a run of equal keys does not wait for each store. Targets that
// do not fit get a copy in scratch memory for each thread, if the elements are many more. Otherwise each element is an
// atomic update.
#pragma once

#include <algorithm>

#include "weft/schedules/atomic_update.hpp"
#include "weft/schedules/cpu/loops.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

/// What both schedules do: walk a task's elements, and update the outputs.
struct PermuteTask {
  template <class Number>
  struct Geometry {
    Number elements_per_task, lock_mask, copies_log2;
  };

  static void plan(const Problem& problem, std::int64_t task, int copies_log2, Launch& launch) {
    launch.blocks = ceil_div(problem.sizes.columns, task);
    launch.zeroed = lock_count(problem.traits, problem.sizes.results);
    launch.set_geometry<Geometry>({task, launch.zeroed - 1, copies_log2});
  }

  explicit PermuteTask(Emitter& emitter)
      : k(emitter),
        geometry(k.geometry<Geometry>()),
        monoid(k.monoid()),
        form(k.traits),
        update(monoid, form, k.traits.target),
        locks(k.zeroed(ScalarType::u32)) {}

  void publish(Value target, const Values& element) const {
    update_output(update, form, k.outputs, target, element, locks, geometry.lock_mask);
  }

  /// Computes a batch of elements in a loop that can be vectorised, and then sends each. `route` turns a target, which
  /// is negative if the element is dropped, and its place in the batch into what `send` is given.
  void walk(ScalarType target_type, FunctionRef<Value(Value, Value)> route,
            FunctionRef<void(Value, const Values&)> send) const {
    const int batch = k.tunings.cpu_permute_batch;
    Builder& b = k.b;
    const Ids roots(k.nest.element.begin(), k.nest.element.end() - 1);
    const Table values(b, Space::local, k.nest.graph.types(roots), batch);
    const Pointer targets = b.array(Space::local, target_type, batch);
    const auto is_constant = [&](std::size_t field) { return k.nest.graph[roots[field]].op == Op::constant; };
    const Value first = b.special(Special::block) * geometry.elements_per_task;
    const Value last = min(first + geometry.elements_per_task, k.columns);
    b.for_range(first, last, batch, [&](Value start) {
      fetch_ahead(k, start, batch);
      const Value count = min(last - start, batch);
      const auto compute = [&](Value n) {
        const Values element = k.element({0, start + n});
        b.store(targets, n, route(element.back(), n));
        for (std::size_t field = 0; field != roots.size(); ++field) {
          if (!is_constant(field)) b.store(values[field], n, element[field]);
        }
      };
      const auto deliver = [&](Value n) {
        Values element;
        for (std::size_t field = 0; field != roots.size(); ++field)
          element.push_back(is_constant(field) ? b.constant(b.type(values[field]), k.nest.graph[roots[field]].bits)
                                               : b.load(values[field], n));
        send(b.index(b.load(targets, n)), element);
      };
      b.for_range(0, count, 1, compute, LoopHint::independent);
      // An atomic update waits for its cache line alone, so the batch's lines are all asked for first.
      for (std::size_t field = 0; target_type == ScalarType::i64 && field != roots.size(); ++field) {
        b.for_range(0, count, 1, [&](Value n) {
          b.perform({Code::prefetch, b.type(k.outputs[field]), k.outputs[field].memory, 1},
                    {max(b.load(targets, n), 0)});
        });
      }
      b.for_range(0, count, 1, deliver,
                  target_type == ScalarType::u32 && !k.traits.has_loops ? LoopHint::unrollable : LoopHint::none);
    });
  }

  /// For an element that costs less to compute than to pass through a batch. `send` gets its target, which is not
  /// negative, and a constant that counts iteration among the elements.
  void walk_unrolled(FunctionRef<void(Value, int, const Values&)> send) const {
    constexpr int unrolled = 16;
    Builder& b = k.b;
    const Value first = b.special(Special::block) * geometry.elements_per_task;
    const Value last = min(first + geometry.elements_per_task, k.columns);
    const Value rest = last - ((last - first) & (unrolled - 1));
    const auto deliver = [&](Value column, int turn) {
      const Values element = k.element({0, column});
      b.when(element.back() >= 0, [&] { send(element.back(), turn, {element.begin(), element.end() - 1}); });
    };
    b.for_range(first, rest, unrolled, [&](Value start) {
      fetch_ahead(k, start, unrolled);
      for (int turn = 0; turn != unrolled; ++turn) deliver(start + turn, turn);
    });
    b.for_range(rest, last, 1, [&](Value column) { deliver(column, 0); });
  }

  Emitter& k;
  Geometry<Value> geometry;
  Monoid monoid;
  UpdateForm form;
  AtomicUpdate update;
  Pointer locks;
};

struct AtomicPermute {
  using Config = NoConfig;

  static Config plan(const Problem& problem, Launch& launch) {
    PermuteTask::plan(problem, task_size(problem.traits), 0, launch);
    return {};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& /*config*/) {
    Emitter k(traits, findings, 1);
    const PermuteTask sender(k);
    sender.walk(
        ScalarType::i64, [](Value target, Value /*n*/) { return target; },
        [&](Value target, const Values& element) { k.b.when(target >= 0, [&] { sender.publish(target, element); }); });
    return k.b.finish();
  }
};

struct PrivatePermute {
  struct Config {
    int is_in_scratch, is_unrolled;
  };

  static constexpr int unrolled_copies_log2 = 3;

  /// How many targets a task has room for in cache.
  static std::int64_t capacity(const NestTraits& traits) {
    return traits.tunings.cpu_private_bytes / (bytes_of(traits.nest.outputs) + 1);
  }

  static bool applies(const Problem& problem) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    const bool repays_copies =
        sizes.results * traits.target.processors <= sizes.columns / 4 && std::in_range<std::int32_t>(sizes.results);
    return !traits.op.combine.empty() && (sizes.results <= capacity(traits) || repays_copies);
  }

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    const bool is_in_scratch = sizes.results > capacity(traits);
    const std::int64_t task =
        is_in_scratch
            ? ceil_div(sizes.columns, traits.target.processors)
            : std::max(task_size(traits), std::max(32 * sizes.results, sizes.columns / traits.target.processors / 16));
    const bool few = sizes.results <= std::min(capacity(traits) / 64, sizes.columns / 256);
    const bool is_unrolled = few && traits.nest.graph.size() <= 20 && !traits.has_loops;
    PermuteTask::plan(problem, task,
                      is_unrolled ? unrolled_copies_log2
                      : few       ? tunings.cpu_permute_copies_log2
                                  : 0,
                      launch);
    launch.scratch = launch.blocks * (sizes.results + 1);
    return {is_in_scratch, is_unrolled};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    Emitter k(traits, findings, 1);
    Builder& b = k.b;
    const PermuteTask sender(k);
    const Monoid& monoid = sender.monoid;

    const Table own = config.is_in_scratch != 0 ? k.scratch(monoid.held_fields())
                                                : Table(b, Space::local, monoid.held_fields(), capacity(traits) + 1);
    const Value first = config.is_in_scratch != 0 ? b.special(Special::block) * (k.results + 1) : b.index(0);
    const auto held = [&](Value slot) { return monoid.from_held(own.load(first + slot)); };
    const auto hold = [&](Value slot, const Partial& total) { own.store(first + slot, monoid.held(total)); };
    const Value copies = sender.geometry.copies_log2;
    b.for_range(
        0, (k.results + 1) << copies, 1, [&](Value slot) { hold(slot, monoid.none()); }, LoopHint::independent);
    // Dropped elements go to one more target, which spares a branch; unless combining them could be observed.
    const auto slot_of = [&](Value target, Value n) {
      const auto narrow = [&](Value value) { return b.convert(ScalarType::u32, value); };
      const Value own_target = narrow(b.select(target < 0, k.results, target));
      return own_target << narrow(copies) | (narrow(n) & narrow((b.index(1) << copies) - 1));
    };
    const auto combine = [&](Value slot, const Values& element) {
      hold(slot, monoid.append(held(slot), monoid.one(element)));
    };
    if (config.is_unrolled != 0) {
      constexpr int turns = 1 << unrolled_copies_log2;
      sender.walk_unrolled(
          [&](Value target, int turn, const Values& element) { combine(target * turns + turn % turns, element); });
    } else {
      sender.walk(ScalarType::u32, slot_of, [&](Value slot, const Values& element) {
        b.when(monoid.has_effects ? slot < k.results << copies : b.truth(true), [&] { combine(slot, element); });
      });
    }
    b.for_range(0, k.results << copies, 1, [&](Value slot) {
      const Partial total = held(slot);
      b.when(total.any, [&] { sender.publish(slot >> copies, total.values); });
    });
    return b.finish();
  }
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
