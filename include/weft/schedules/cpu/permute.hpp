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

  static void plan(const WorkTraits& traits, const Sizes& sizes, const Target& /*target*/, Launch& launch) {
    const std::int64_t capacity = tuning::cpu_private_bytes / (bytes_of(traits.work.outputs) + 1);
    const bool privately = !traits.work.combine.empty() && sizes.results <= capacity;
    const std::int64_t task = std::max(task_size(traits), privately ? 32 * sizes.results : 0);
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
    const auto walk = [&](const std::function<void(Value, const Values&)>& send) {
      const Value first = b.special(Special::block) * k.geometry[elements_per_task];
      b.for_range(first, least(first + k.geometry[elements_per_task], k.columns), 1, [&](Value column) {
        Values element = k.element({0, column});
        const Value target = element.back();
        element.pop_back();
        b.when(target >= 0, [&] { send(target, element); });
      });
    };
    if (variant.layout[private_targets] == 0) {
      walk(publish);
      return b.finish();
    }

    // With a neutral element every private target holds one from the start; else each has a flag.
    const bool flagged = form.neutral.empty();
    Partial initial = monoid.none();
    for (std::size_t field = 0; field != form.neutral.size(); ++field)
      initial.values[field] = b.constant(monoid.fields[field], form.neutral[field]);
    const Table own(b, Space::local, flagged ? monoid.flattened_fields() : monoid.fields,
                    variant.layout[private_targets]);
    const auto held = [&](Value target) {
      return flagged ? unflattened(own.load(target)) : monoid.one(own.load(target));
    };
    const auto hold = [&](Value target, const Partial& total) {
      own.store(target, flagged ? flattened(total) : total.values);
    };
    b.for_range(0, k.results, 1, [&](Value target) { hold(target, initial); });
    walk([&](Value target, const Values& element) { hold(target, monoid.append(held(target), monoid.one(element))); });
    b.for_range(0, k.results, 1, [&](Value target) {
      const Partial total = held(target);
      b.when(total.any, [&] { publish(target, total.values); });
    });
    return b.finish();
  }
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
