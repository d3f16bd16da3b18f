// The pass that marks the step after which each slot is dead, so that its memory can be reused.
//
// It needs the steps in their final order. It guarantees that no block releases a slot that was filled outside it,
// except that the body of a loop releases the state, which it then assigns anew, and a side of a branch what dies with
// the branch.
#pragma once

#include "weft/plan/plan.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Host scalars are evaluated on demand, at any later step, so the slots that they read are kept.
struct KeptSlots {
  KeySet always;
  KeySet after_loops;  // A loop's results share the slots of its state, but are read only once it has ended.
  Slots running = {};  // the states of the loops around the block

  [[nodiscard]] bool contains(Slot slot) const {
    return always.contains(slot) || (after_loops.contains(slot) && !running.contains(slot));
  }
};

inline Slots mark_releases_in_loop(LoopStep& loop, KeptSlots kept);

/// Releases, within `block`, the slots that it defines and those in `owned`, except for those in `kept`. Returns the
/// slots that it reads from outside.
inline Slots mark_releases_in(Block& block, KeySet owned, const KeptSlots& kept) {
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
    if (LoopStep* const loop = step.action.get_if<LoopStep>()) {
      use(mark_releases_in_loop(*loop, kept));
    } else {
      const bool is_either = step.as<AlternativesStep>() != nullptr;
      KeptSlots inside = is_either ? kept : KeptSlots();
      for (std::size_t k = 0; is_either && k != parts.outputs.size(); ++k) inside.always.insert(parts.outputs[k]);
      for (Block* inner : parts.blocks) use(mark_releases_in(*inner, {}, is_either ? inside : kept));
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

/// The same for the blocks of a loop.
inline Slots mark_releases_in_loop(LoopStep& loop, KeptSlots kept) {
  kept.running.append(loop.state_slots);
  KeySet state;
  for (const Slot slot : loop.state_slots) state.insert(slot);
  const auto defined_in = [](const Block& block) {
    KeySet slots;
    for (const Step& step : block) {
      for (const Slot slot : parts_of(step).outputs) slots.insert(slot);
    }
    return slots;
  };
  Slots outer = mark_releases_in(loop.body, state, kept);
  outer.append(mark_releases_in(loop.time_tiled_body, state, kept));
  // What the entry or the head leaves for a later block is kept until the loop ends, or the next head replaces it.
  for (Block* earlier : {&loop.entry, &loop.head}) {
    if (earlier->empty()) continue;
    const KeySet defined = defined_in(*earlier);
    KeptSlots still_needed = kept;
    outer.erase_if([&](Slot slot) {
      if (defined.contains(slot) && !kept.contains(slot) && still_needed.always.insert(slot).is_new)
        loop.invariants.push_back(slot);
      return defined.contains(slot);
    });
    outer.append(mark_releases_in(*earlier, {}, still_needed));
  }
  return outer;
}

inline bool is_read_in(const Step& step, Slot slot) {
  const StepParts parts = parts_of(step);
  return parts.inputs.contains(slot) || parts.blocks.any([&](const Block* block) {
    return block->any([&](const Step& inner) { return is_read_in(inner, slot); });
  });
}

/// Each side of a branch runs once at most, so it may release what dies with the branch, and then update that in place.
inline void release_within_branches(Block& block) {
  for (Step& step : block) {
    for (Block* inner : parts_of(step).blocks) {
      for (std::size_t k = 0; step.as<BranchStep>() != nullptr && k != step.releases.size(); ++k) {
        std::size_t last = inner->size();
        while (last != 0 && !is_read_in((*inner)[last - 1], step.releases[k])) --last;
        if (last != 0) (*inner)[last - 1].releases.push_back(step.releases[k]);
      }
      release_within_branches(*inner);
    }
  }
}

inline void mark_releases(Plan& plan) {
  const Graph& graph = plan.program.graph;
  KeptSlots kept;
  for (const Id array : plan.host_reads) {
    const bool is_of_loop = graph[array].op == Op::result && graph[ResultView(graph[array]).producer].op == Op::repeat;
    for (const Slot slot : plan.slots_of(array)) (is_of_loop ? kept.after_loops : kept.always).insert(slot);
  }
  mark_releases_in(plan.steps, plan.slots_of_all(plan.sources), kept);
  const KeySet results = plan.slots_of_all(plan.program.results);
  for (Step& step : plan.steps) step.releases.erase_if([&](Slot slot) { return results.contains(slot); });
  if (plan.program.graph.has(Op::update) || plan.program.graph.has(Op::permute)) release_within_branches(plan.steps);
}

}  // namespace weft::inline WEFT_ABI::detail
