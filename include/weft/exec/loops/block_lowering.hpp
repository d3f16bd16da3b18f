// Lowers a parallel loop to one kernel for a GPU, in which each block makes an iteration. All its threads evaluate the
// host's scalars alike, so they take the same branches, and they meet at a barrier after each step.
//
// Its arguments are those of ControlLowering. Its inputs are the survey's outer slots, and its outputs the loop's
// state.
#pragma once

#include "weft/exec/loops/block_layout.hpp"
#include "weft/exec/loops/control_lowering.hpp"
#include "weft/schedules/gpu/in_block.hpp"

namespace weft::inline WEFT_ABI::detail {

class BlockFrame final : public LoopEnvironment {
 public:
  BlockFrame(Builder& builder, const Plan& plan, const LoopSurvey& survey, const BlockLayout& layout,
             const LoopStep& loop)
      : LoopEnvironment(builder), faults(b.pointer_parameter({Role::faults, 0, ScalarType::i64})), layout_(layout) {
    for (Id k = 0; k != survey.outer.size(); ++k)
      memories_[survey.outer[k]] = b.pointer_parameter({Role::input, k, plan.slots[survey.outer[k]].type, true});
    SmallVector<Pointer> state;
    for (const Slot slot : loop.state_slots)
      state.push_back(b.pointer_parameter({Role::output, static_cast<Id>(state.size()), plan.slots[slot].type}));
    SmallVector<Pointer> arenas;
    for (const BlockLayout::Arena& arena : layout.arenas) {
      arenas.push_back(arena.space == Space::shared
                           ? b.array(Space::shared, arena.type, arena.capacity * arena.buffers)
                           : b.pointer_parameter({Role::scratch, static_cast<Id>(arenas.size()), arena.type}));
    }
    for (const Slot slot : survey.own) {
      const BlockLayout::Buffer* const buffer = layout.buffers.find(slot);
      memories_[slot] = buffer != nullptr ? arenas[buffer->arena] : state[layout.parts_of_state.at(slot)];
      if (buffer != nullptr)
        starts_[slot] =
            b.variable(b.constant(ScalarType::i32, to_bits(buffer->number * layout.arenas[buffer->arena].capacity)));
    }
  }

  Builder::Placed place(Slot slot) {
    return {memories_.at(slot), starts_.contains(slot) ? b.index(b.get(starts_.at(slot))) : b.index(0)};
  }

  /// Whether both are buffers, which a move from one to the other may swap.
  [[nodiscard]] bool can_swap(Slot from, Slot to) const { return starts_.contains(from) && starts_.contains(to); }

  void swap(Slot one, Slot other) {
    const Value start = b.get(starts_.at(one));
    b.set(starts_.at(one), b.get(starts_.at(other)));
    b.set(starts_.at(other), start);
  }

  /// It includes a barrier.
  void poll() override {
    const Value has_faulted = ~same(b.load(faults, 0, Order::relaxed), 0);
    return_if(~same(b.perform({Code::barrier, ScalarType::i32}, {has_faulted}), 0));
  }

  Value element(Slot slot, ScalarType /*type*/, Value position) override {
    const Builder::Placed at = place(slot);
    const Value value = b.load(at.memory, at.start + position);
    // No thread may go on to overwrite it before all have read it.
    if (layout_.buffers.contains(slot)) b.barrier();
    return value;
  }

  void check_size(const Values& /*shape*/) override {}  // The layout has shown that they are valid.
  Value apply(Id /*id*/, const GraphNode& node, const Values& operands) override {
    return b.apply(node.primitive(), operands);
  }
  void release(Slot /*slot*/) override {}

  const Pointer faults;

 private:
  const BlockLayout& layout_;
  KeyMap<Pointer> memories_;
  KeyMap<Variable> starts_;
};

class BlockLowering final : ControlLowering {
 public:
  static Kernel run(const Plan& plan, const LoopSurvey& survey, const BlockLayout& layout, const LoopStep& loop,
                    const Target& target) {
    Builder b("weft_loop", layout.threads);
    BlockFrame frame(b, plan, survey, layout, loop);
    BlockLowering lowering(plan, survey, layout, frame, target);
    frame.poll();
    lowering.emit_iteration(loop, b.special(Special::block));
    return b.finish();
  }

 private:
  BlockLowering(const Plan& plan, const LoopSurvey& survey, const BlockLayout& layout, BlockFrame& frame,
                const Target& target)
      : ControlLowering(plan, survey, frame, frame.faults, target), layout_(layout), frame_(frame) {}

  void emit(const KernelStep& step, const Slots& dying) override {
    if (step.purpose == KernelStep::Purpose::allocation) return;
    if (layout_.passes_on(step)) {
      Slots from;
      for (const Output& output : step.outputs) from.push_back(step.inputs[output.viewed_input]);
      const FlatNest& nest = plan_.flat_of(step);
      const Value length = size_of_nest(nest, nest.results, scalars_(step.arguments));
      return move(from, step.output_slots(), Values(from.size(), length), dying);
    }
    const Values arguments = scalars_(step.arguments);
    const NestTraits traits(plan_.flat_of(step), target_);
    const auto place_of = [&](const Parameter& parameter) {
      if (parameter.role == Role::faults) return Builder::Placed{frame_.faults, b_.index(0)};
      return frame_.place(parameter.role == Role::input ? step.inputs[parameter.index]
                                                        : step.outputs[parameter.index].slot);
    };
    b_.append(
        gpu::InBlock::build(traits, layout_.threads, layout_.counted),
        [&](const Parameter& parameter) { return arguments[parameter.index]; }, place_of);
    traits.may_fault ? frame_.poll() : b_.barrier();
  }

  void move_arrays(const AssignStep& step, const Slots& dying) override {
    Values lengths;
    for (const Id array : step.arrays) {
      Value length = b_.index(1);
      for (const Value& extent : scalars_(plan_.program.graph.shape(array))) length = length * extent;
      lengths.append(Values(plan_.program.graph[array].fields.size(), length));
    }
    move(step.from, step.to, lengths, dying);
  }

  /// A move waits until no other needs what it replaces. Those that remain then form cycles, which swaps resolve.
  void move(Slots from, Slots to, Values lengths, const Slots& dying) {
    const Slots replaced = to;
    while (!to.empty()) {
      std::size_t k = 0;
      while (k != to.size() && from[k] != to[k] && from.contains(to[k])) ++k;
      const bool is_cycle = k == to.size();
      k = is_cycle ? 0 : k;
      const Slot source = from[k];
      const Slot target = to[k];
      const Value length = lengths[k];
      from.erase(k), to.erase(k), lengths.erase(k);
      if (source == target || layout_.parts_of_state.contains(target)) continue;
      const bool is_free = (dying.contains(source) && !replaced.contains(source)) || to.contains(source);
      if (is_cycle || (frame_.can_swap(source, target) && is_free && !from.contains(source))) {
        frame_.swap(source, target);
        for (Slot& slot : from) slot = slot == target ? source : slot;
        continue;
      }
      const Builder::Placed read = frame_.place(source);
      const Builder::Placed written = frame_.place(target);
      b_.for_range(b_.special(Special::thread), length, b_.threads(), [&](Value position) {
        b_.store(written.memory, written.start + position, b_.load(read.memory, read.start + position));
      });
      b_.barrier();
    }
  }

  const BlockLayout& layout_;
  BlockFrame& frame_;
};

}  // namespace weft::inline WEFT_ABI::detail
