// Permute. A task combines into a private copy of the targets if that fits in cache, and merges it atomically once.
// Otherwise each element is an atomic update.
#pragma once

#include <algorithm>

#include "weft/schedules/atomic_update.hpp"
#include "weft/schedules/cpu/loops.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

struct Permute {
  enum Layout : std::uint8_t { private_targets };
  enum Geometry : std::uint8_t { elements_per_task, lock_mask };

  static void plan(const WorkTraits& traits, const Sizes& sizes, const Target& target, Launch& launch) {
    const std::int64_t capacity = tuning::cpu_private_bytes / (bytes_of(traits.work.outputs) + 1);
    const bool privately = !traits.work.combine.empty() && sizes.results <= capacity;
    const std::int64_t task = std::max(
        task_size(traits), privately ? std::max(32 * sizes.results, sizes.columns / target.processors / 16) : 0);
    launch.variant.layout = {privately ? static_cast<int>(capacity) : 0};
    launch.blocks = ceil_div(sizes.columns, task);
    launch.zeroed =
        UpdateForm(traits.work).fieldwise
            ? 0
            : std::min(static_cast<std::int64_t>(std::bit_ceil(static_cast<Bits>(sizes.results))), tuning::locks);
    launch.geometry = {task, launch.zeroed - 1};
  }

  static Kernel build(const WorkTraits& traits, const Variant& variant) {
    Emitter k(traits, variant, 1);
    Builder& b = k.b;
    const Monoid monoid = k.monoid();
    const UpdateForm form(k.work);
    const AtomicUpdate update(monoid, form, false);
    const Pointer locks = k.zeroed(ScalarType::u32);
    const auto publish = [&](Value target, const Values& element) {
      update_output(update, form, k.outputs, target, element, locks, k.geometry[lock_mask]);
    };
    if (variant.layout[private_targets] == 0) {
      walk(k, ScalarType::i64, b.index(-1),
           [&](Value target, const Values& element) { b.when(target >= 0, [&] { publish(target, element); }); });
      return b.finish();
    }

    // With a neutral element every private target holds one from the start; else each has a flag.
    const bool flagged = form.neutral.empty();
    Partial initial = monoid.none();
    for (std::size_t field = 0; field != form.neutral.size(); ++field)
      initial.values[field] = b.constant(monoid.fields[field], form.neutral[field]);
    const Table own(b, Space::local, flagged ? monoid.flattened_fields() : monoid.fields,
                    variant.layout[private_targets] + 1);
    const auto held = [&](Value target) {
      return flagged ? unflattened(own.load(target)) : monoid.one(own.load(target));
    };
    const auto hold = [&](Value target, const Partial& total) {
      own.store(target, flagged ? flattened(total) : total.values);
    };
    b.for_range(0, k.results + 1, 1, [&](Value target) { hold(target, initial); });
    // Dropped elements go to one more target, which spares a branch; unless combining them could be observed.
    walk(k, ScalarType::u32, k.results, [&](Value target, const Values& element) {
      b.when(monoid.has_effects ? target < k.results : b.truth(true),
             [&] { hold(target, monoid.append(held(target), monoid.one(element))); });
    });
    b.for_range(0, k.results, 1, [&](Value target) {
      const Partial total = held(target);
      b.when(total.any, [&] { publish(target, total.values); });
    });
    return b.finish();
  }

 private:
  /// Computes a batch of elements in a loop that can be vectorised, and then sends each. A dropped one goes to
  /// `nowhere`.
  static void walk(Emitter& k, ScalarType target_type, Value nowhere,
                   const std::function<void(Value, const Values&)>& send) {
    constexpr int batch = 256;
    Builder& b = k.b;
    const Ids roots(k.work.element.begin(), k.work.element.end() - 1);
    const Table values(b, Space::local, k.work.types(roots), batch);
    const Pointer targets = b.array(Space::local, target_type, batch);
    const auto is_constant = [&](std::size_t field) { return k.work.graph[roots[field]].op == Op::constant; };
    const Value first = b.special(Special::block) * k.geometry[elements_per_task];
    const Value last = least(first + k.geometry[elements_per_task], k.columns);
    b.for_range(first, last, batch, [&](Value start) {
      const Value count = least(last - start, batch);
      const auto compute = [&](Value n) {
        const Values element = k.element({0, start + n});
        b.store(targets, n, b.convert(target_type, b.select(element.back() < 0, nowhere, element.back())));
        for (std::size_t field = 0; field != roots.size(); ++field) {
          if (!is_constant(field)) b.store(values[field], n, element[field]);
        }
      };
      const auto deliver = [&](Value n) {
        Values element;
        for (std::size_t field = 0; field != roots.size(); ++field)
          element.push_back(is_constant(field) ? b.constant(b.type(values[field]), k.work.graph[roots[field]].bits)
                                               : b.load(values[field], n));
        send(b.index(b.load(targets, n)), element);
      };
      b.for_range(0, count, 1, compute, LoopHint::independent);
      b.for_range(0, count, 1, deliver,
                  target_type == ScalarType::u32 && !k.traits.has_loops ? LoopHint::unrollable : LoopHint::none);
    });
  }
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
