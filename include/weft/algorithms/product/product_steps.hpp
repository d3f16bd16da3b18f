// What the passes that merge contractions with other kernels need to know of a plan's steps.
#pragma once

#include "weft/plan/splice.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The tiled kernel among the forms of a contraction, or null if the step is none.
inline const KernelStep* tiled_form(const Step& step) {
  const AlternativesStep* const either = step.as<AlternativesStep>();
  if (either == nullptr) return nullptr;
  const Block& own = either->library.routine != nullptr ? either->separate : either->merged;
  if (own.size() != 1) return nullptr;
  if (either->library.routine != nullptr) return tiled_form(own.front());
  const KernelStep* const kernel = own.front().as<KernelStep>();
  return kernel != nullptr && kernel->nest->as<ContractionPattern>() != nullptr ? kernel : nullptr;
}

/// Whether a kernel may be put off until after this step. One that passed an update would keep the old array alive.
inline bool may_be_passed(const Step& step) {
  const KernelStep* const kernel = step.as<KernelStep>();
  return kernel != nullptr ? kernel->purpose != KernelStep::Purpose::defaults || !kernel->is_view()
                           : step.as<CheckStep>() != nullptr || step.as<AlternativesStep>() != nullptr;
}

/// How many steps, of this one and those within it, read one of `slots`.
inline std::size_t reads_in(const Step& step, const Slots& slots) {
  const StepParts parts = parts_of(step);
  std::size_t count = 0;
  for (const Slot slot : parts.inputs) count += slots.contains(slot) ? 1 : 0;
  for (const Block* const block : parts.blocks) {
    for (const Step& inner : *block) count += reads_in(inner, slots);
  }
  return count;
}

/// Counts the reads of each slot in a whole plan. A result, and what the host reads, has one more.
class SlotReads {
 public:
  explicit SlotReads(Plan& plan) : reads_(count_readers(plan)) {
    for (const Id array : plan.host_reads) add(plan.slots_of(array));
  }

  void add(const Slots& slots) {
    for (const Slot slot : slots) ++reads_[slot];
  }

  [[nodiscard]] std::size_t of(const Slots& slots) const {
    std::size_t count = 0;
    for (const Slot slot : slots) count += reads_[slot];
    return count;
  }

 private:
  IndexedVector<Slot, Id> reads_;
};

}  // namespace weft::inline WEFT_ABI::detail
