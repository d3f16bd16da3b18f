// Marks the step after which each slot is dead, so that its memory can be reused.
#pragma once

#include <unordered_map>

#include "weft/plan/plan.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Releases, within `block`, the slots that it defines and those in `owned`, except for those in `kept`.
/// Returns the slots that it reads from outside.
inline SlotSet mark_releases(Block& block, SlotSet owned, const SlotSet& kept) {
  std::unordered_map<Id, Step*> last_use;
  for (Step& step : block) {
    SlotSet passed_on;
    if (step.kind == Step::Kind::merged) (passed_on = kept).insert(step.outputs.begin(), step.outputs.end());
    for (std::size_t k = 0; k != step.blocks.size(); ++k) {
      // A loop's body is given its state, because it ends by assigning a new one.
      const bool is_body = step.kind == Step::Kind::repeat && k != 0;
      for (const Id slot :
           mark_releases(step.blocks[k], is_body ? SlotSet(step.outputs.begin(), step.outputs.end()) : SlotSet{},
                         step.kind == Step::Kind::merged ? passed_on : kept))
        last_use[slot] = &step;
    }
    for (const Id slot : step.inputs) last_use[slot] = &step;
    if (step.kind == Step::Kind::assign) continue;  // its outputs belong to the branch or repeat that they serve
    for (const Id slot : step.outputs) {
      owned.insert(slot);
      last_use[slot] = &step;
    }
  }
  SlotSet outer;
  for (const auto& [slot, step] : last_use) {
    if (!owned.contains(slot)) {
      outer.insert(slot);
    } else if (!kept.contains(slot)) {
      step->releases.push_back(slot);
    }
  }
  return outer;
}

inline void mark_releases(Plan& plan) {
  // Host scalars are evaluated on demand, at any later step, so what they read is kept.
  mark_releases(plan.steps, plan.slots_of_all(plan.sources), plan.slots_of_all(plan.host_reads));
  const SlotSet results = plan.slots_of_all(plan.program.results);
  for (Step& step : plan.steps) std::erase_if(step.releases, [&](Id slot) { return results.contains(slot); });
}

}  // namespace weft::inline WEFT_ABI::detail
