// The pass that marks the step after which each slot is dead, so that its memory can be reused.
//
// It needs the steps in their final order. It guarantees that no block releases a slot that was filled outside it,
// except that the body of a loop releases the state, which it then assigns anew.
#pragma once

#include "weft/plan/plan.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Releases, within `block`, the slots that it defines and those in `owned`, except for those in `kept`. Returns the
/// slots that it reads from outside.
inline Slots mark_releases_in(Block& block, KeySet owned, const KeySet& kept) {
  struct LastUse {
    Slot slot;
    Step* step;
  };
  KeyMap<LastUse> last_uses;
  for (Step& step : block) {
    const auto use = [&](const Slots& slots) {
      for (const Slot slot : slots) last_uses[slot] = {slot, &step};
    };
    const StepParts parts = parts_of(step);
    const LoopStep* const loop = step.as<LoopStep>();
    const bool passes_outputs_on = step.as<AlternativesStep>() != nullptr;
    for (Block* inner : parts.blocks) {
      const bool is_loop_body = loop != nullptr && inner != &loop->head;
      KeySet inner_owned;
      KeySet inner_kept = passes_outputs_on ? kept : KeySet();
      for (const Slot slot : parts.outputs) {
        if (is_loop_body) inner_owned.insert(slot);
        if (passes_outputs_on) inner_kept.insert(slot);
      }
      use(mark_releases_in(*inner, std::move(inner_owned), passes_outputs_on ? inner_kept : kept));
    }
    use(parts.inputs);
    // What is assigned belongs to the branch or the loop that it serves.
    if (step.as<AssignStep>() != nullptr) continue;
    for (const Slot slot : parts.outputs) owned.insert(slot);
    use(parts.outputs);
  }
  Slots outer;
  for (const LastUse& last : last_uses.values()) {
    const AssignStep* const assign = last.step->as<AssignStep>();
    if (!owned.contains(last.slot)) {
      outer.push_back(last.slot);
    } else if (!kept.contains(last.slot) && (assign == nullptr || !assign->to.contains(last.slot))) {
      last.step->releases.push_back(last.slot);
    }
  }
  return outer;
}

inline void mark_releases(Plan& plan) {
  // Host scalars are evaluated on demand, at any later step, so what they read is kept.
  mark_releases_in(plan.steps, plan.slots_of_all(plan.sources), plan.slots_of_all(plan.host_reads));
  const KeySet results = plan.slots_of_all(plan.program.results);
  for (Step& step : plan.steps) step.releases.erase_if([&](Slot slot) { return results.contains(slot); });
}

}  // namespace weft::inline WEFT_ABI::detail
