// Checks that a plan's steps fit together: each slot is filled before it is read and not read after its release, and
// each launch gives its nest what that declares.
#pragma once

#include "weft/plan/print.hpp"

namespace weft::inline WEFT_ABI::detail {

class PlanVerifier {
 public:
  explicit PlanVerifier(const Plan& plan) : plan_(plan), graph_(plan.program.graph), is_filled_(plan.slots.size()) {}

  /// Throws an InternalError that names the first step which is wrong.
  void run() {
    for (const Id source : plan_.sources) fill(plan_.slots_of(source), true);
    check_block(plan_.steps);
    for (const Id result : plan_.program.results)
      ensure(are_filled(plan_.slots_of(result)), "ill-formed plan: a result is not computed, or is released");
  }

 private:
  struct Change {
    Slot slot;
    bool was_filled;
  };

  static void require(bool holds, const Step& step, const char* otherwise) {
    if (!holds) throw_error<InternalError>("ill-formed plan: {}, at: {}", otherwise, format_step(step));
  }

  [[nodiscard]] bool are_filled(const Slots& slots) const {
    return slots.all(
        [this](Slot slot) { return static_cast<std::size_t>(slot) < is_filled_.size() && is_filled_[slot]; });
  }

  void fill(const Slots& slots, bool filled) {
    for (const Slot slot : slots) changes_.push_back({slot, std::exchange(is_filled_[slot], filled)});
  }

  [[nodiscard]] Fields types_of(const Slots& slots) const {
    Fields types;
    for (const Slot slot : slots) types.push_back(plan_.slots[slot].type);
    return types;
  }

  void check_block(const Block& block) {
    for (const Step& step : block) {
      const StepParts parts = parts_of(step);
      require(are_filled(parts.inputs), step, "an input is not computed yet, or is released");
      if (parts.kernel != nullptr) check_kernel(step, *parts.kernel);
      if (step.as<AssignStep>() != nullptr)
        require(types_of(parts.inputs) == types_of(parts.outputs), step, "the slots differ in type");
      if (const LoopStep* const loop = step.as<LoopStep>()) {
        check_inner_blocks(step, {&loop->head, &loop->entry, &loop->body}, parts.outputs);
        if (!loop->time_tiled_body.empty())
          check_inner_blocks(step, {&loop->entry, &loop->time_tiled_body}, parts.outputs);
      } else {
        for (const Block* inner : parts.blocks) check_inner_blocks(step, {inner}, parts.outputs);
      }
      fill(parts.outputs, true);
      require(are_filled(step.releases), step, "an empty slot is released");
      fill(step.releases, false);
    }
  }

  /// Checks blocks that run one after another. What they do is undone afterwards, since they may not run.
  void check_inner_blocks(const Step& step, std::initializer_list<const Block*> blocks, const Slots& outputs) {
    const std::size_t outer_changes = changes_.size();
    for (const Block* inner : blocks) check_block(*inner);
    require(are_filled(outputs), step, "a block does not leave the step's outputs");
    Slots emptied;
    for (std::size_t k = outer_changes; k != changes_.size(); ++k) {
      if (!is_filled_[changes_[k].slot]) emptied.push_back(changes_[k].slot);
    }
    for (; changes_.size() != outer_changes; changes_.pop_back())
      is_filled_[changes_.back().slot] = changes_.back().was_filled;
    if (step.as<BranchStep>() != nullptr) emptied.erase_if([&](Slot slot) { return step.releases.contains(slot); });
    require(!emptied.any([this](Slot slot) { return is_filled_[slot]; }), step, "a block releases an outer slot");
  }

  [[nodiscard]] bool fits(const KernelStep& kernel, const FlatNest& nest) const {
    Fields inputs = types_of(kernel.inputs);
    if (!kernel.table.empty()) inputs.push_back(ScalarType::u64);
    return inputs == nest.inputs && graph_.types(kernel.arguments) == nest.arguments;
  }

  void check_kernel(const Step& step, const KernelStep& kernel) const {
    require(kernel.nest || kernel.flat < plan_.flat_nests.size(), step, "it has no nest");
    const NestBody& nest = kernel.nest ? static_cast<const NestBody&>(*kernel.nest) : plan_.flat_of(kernel);
    Fields outputs = types_of(kernel.output_slots());
    if (kernel.counted != no_id) outputs.push_back(ScalarType::i64);
    require(nest.schedules != nullptr, step, "its nest has no schedule");
    require(outputs == nest.outputs && (kernel.nest || fits(kernel, plan_.flat_of(kernel))), step,
            "its slots or arguments differ in type from its nest's");
    require(!kernel.arguments.any([this](Id id) { return graph_[id].open; }), step, "an argument depends on the cell");
    for (const Output& output : kernel.outputs) {
      require(output.kind != Output::Kind::update || is_filled_[output.slot], step, "it updates an empty slot");
      require((output.kind == Output::Kind::view) == kernel.is_view(), step, "only some of its outputs are views");
      require(!kernel.is_view() || output.viewed_input < kernel.inputs.size(), step, "a view is of no input");
    }
  }

  const Plan& plan_;
  const Graph& graph_;
  IndexedVector<Slot, bool> is_filled_;
  SmallVector<Change> changes_;
};

}  // namespace weft::inline WEFT_ABI::detail
