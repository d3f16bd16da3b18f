// What the steps of a loop mention, and whether one function can do them all.
#pragma once

#include "weft/exec/host_values.hpp"
#include "weft/exec/loops/lazy_lowering.hpp"
#include "weft/plan/plan.hpp"
#include "weft/schedules/gpu/in_block.hpp"

namespace weft::inline WEFT_ABI::detail {

inline bool is_divisor_constant(const GraphNode& node) {
  return node.is(Primitive::divisor_magic) || node.is(Primitive::divisor_shift);
}

/// The scalars that a loop's function is given.
struct LoopScalarInputs {
  [[nodiscard]] KernelArguments scalar_arguments(HostValues& values) const {
    KernelArguments arguments;
    values.append_values(invariants, arguments);
    for (const Id holder : holders) {
      const SmallVector<ArrayExtents>* const known = values.extents_in(holder);
      for (std::size_t k = 0; k != ranks.at(holder).size(); ++k) {
        for (std::size_t axis = 0; axis != ranks.at(holder)[k]; ++axis)
          arguments.push_back(known != nullptr ? to_bits((*known)[k][axis]) : 0);
      }
    }
    return arguments;
  }

  KeyMap<Bits> pinned;                     // those of the invariants whose values are part of the function
  Ids invariants;                          // the outermost scalars that are the same throughout
  KeyMap<SmallVector<std::size_t>> ranks;  // of the arrays of each state and multi-result operation that it assigns
  Ids holders;                             // the keys of `ranks`
};

/// Of a parallel loop it covers only the body.
class LoopSurvey : public LoopScalarInputs {
 public:
  /// How one of the host's scalars comes about within the loop.
  enum class Kind : std::uint8_t {
    invariant,  // It is evaluated once, beforehand.
    steady,     // It may fault, or is an extent of a state, but is the same in each iteration.
    varying,
  };

  LoopSurvey(const Plan& plan, const LoopStep& loop) : plan_(plan), graph_(plan.program.graph) {
    if (loop.is_parallel) states_.push_back(loop.state);
    loop.is_parallel ? visit(loop.body) : visit(loop);
    if (is_compilable) find_scalars();
    if (!is_compilable) return;
    classify();
    taken = loop.state_slots;
    for (std::size_t k = 0; !loop.is_parallel && k != loop.entry.size(); ++k) note_outputs(loop.entry[k], taken);
    for (const Id id : scalars_) {
      if (graph_[id].op == Op::valid_shape) shapes.push_back(graph_[id].operands);
      if (plan.is_for_gpu && is_divisor_constant(graph_[id]) && kind_of(id) != Kind::invariant) is_compilable = false;
    }
  }

  [[nodiscard]] Kind kind_of(Id scalar) const { return kinds_.at(scalar); }
  /// Whether a scalar may be evaluated only where it is needed.
  [[nodiscard]] bool is_lazy(Id scalar) const { return lazy_.contains(scalar); }

  /// A block of a GPU has only the plainest patterns.
  [[nodiscard]] bool may_merge(const AlternativesStep& step) const {
    return !plan_.is_for_gpu || step.merged.all([this](const Step& inner) {
      const KernelStep* const kernel = inner.as<KernelStep>();
      return kernel != nullptr && gpu::InBlock::applies(plan_.flat_of(*kernel));
    });
  }

  /// A choice of each element spares only a wait, and a compiled loop has none.
  [[nodiscard]] bool may_be_true(const BranchStep& step) const {
    return !step.is_alternative ||
           !graph_.scalars_under({step.test}).any([this](Id id) { return graph_[id].op == Op::succeeds; });
  }

  bool is_compilable = true;
  SmallVector<const KernelStep*> kernels;
  Slots own, outer;  // those that the loop fills, and those that it only reads
  Slots taken;       // those of its own that may be full when an iteration starts
  SmallVector<const AssignStep*> assignments;
  SmallVector<Ids> shapes;  // whose sizes are checked

 private:
  static constexpr std::size_t most_steps = 400;  // It bounds the time of the compile.

  void note_outputs(const Step& step, Slots& to) const {
    const StepParts parts = parts_of(step);
    for (const Slot slot : parts.outputs) {
      if (!to.contains(slot)) to.push_back(slot);
    }
    for (const Block* const block : parts.blocks) {
      for (const Step& inner : *block) note_outputs(inner, to);
    }
  }

  void hold(Id holder, const SmallVector<std::size_t>& of) {
    if (!ranks.contains(holder)) holders.push_back(holder);
    ranks[holder] = of;
  }

  void visit(const LoopStep& loop) {
    states_.push_back(loop.state);
    roots_.push_back(loop.test);
    // A parallel loop would lose its threads.
    is_compilable = is_compilable && !(loop.is_parallel && loop.whole);
    for (const Block* const block : {&loop.head, &loop.entry, &loop.body}) visit(*block);
  }

  void visit(const Block& block) {
    for (const Step& step : block) {
      is_compilable = is_compilable && ++steps_ <= most_steps && step.as<LibraryCallStep>() == nullptr &&
                      step.as<CallStep>() == nullptr;
      if (!is_compilable) return;
      const StepParts parts = parts_of(step);
      read_.append(parts.inputs);
      for (const Slot slot : parts.outputs) {
        if (!own.contains(slot)) own.push_back(slot);
      }
      if (parts.kernel != nullptr) visit(*parts.kernel);
      if (const LoopStep* const loop = step.as<LoopStep>()) {
        visit(*loop);
        continue;
      }
      if (const AlternativesStep* const either = step.as<AlternativesStep>();
          either != nullptr && !may_merge(*either)) {
        visit(either->separate);
        continue;
      }
      if (const BranchStep* const branch = step.as<BranchStep>(); branch != nullptr && !may_be_true(*branch)) {
        visit(branch->if_false);
        continue;
      }
      for (const Block* const inner : parts.blocks) visit(*inner);
      if (const CheckStep* const check = step.as<CheckStep>()) {
        shapes.push_back(graph_.shape(check->array));
        roots_.append(graph_.shape(check->array));
        roots_.append(graph_.items(ArrayView(graph_[check->array]).checks));
      } else if (const AssignStep* const assign = step.as<AssignStep>()) {
        SmallVector<std::size_t> of;
        for (const Id array : assign->arrays) roots_.append(graph_.shape(array)), of.push_back(graph_.rank(array));
        hold(assign->holder, of);
        assignments.push_back(assign);
      } else if (const BranchStep* const branch = step.as<BranchStep>()) {
        roots_.push_back(branch->test);
      } else if (const AlternativesStep* const either = step.as<AlternativesStep>()) {
        roots_.push_back(either->test);
      }
    }
  }

  void visit(const KernelStep& step) {
    is_compilable =
        is_compilable && step.table.empty() && (!plan_.is_for_gpu || gpu::InBlock::applies(plan_.flat_of(step)));
    kernels.push_back(&step);
    roots_.append(step.arguments);
    for (const Output& output : step.outputs) {
      if (output.kind == Output::Kind::view) roots_.push_back(output.view_offset);
    }
    if (step.counted != no_id) hold(step.counted, {1}), varying_holders_.push_back(step.counted);
  }

  /// A read needs the extents of its array, which are not among its operands.
  void find_scalars() {
    for (std::size_t known = no_id; known != scalars_.size() && is_compilable;) {
      known = scalars_.size();
      scalars_ = graph_.scalars_under(roots_);
      is_compilable = suits_lazy_lowering(graph_, roots_);
      for (const Id id : scalars_) {
        const Op op = graph_[id].op;
        if (op == Op::read) {
          const Id array = AccessView(graph_[id]).array;
          roots_.append(graph_.shape(array));
          read_.append(plan_.slots_of(array));
        }
        is_compilable =
            is_compilable && op != Op::loop && op != Op::succeeds && op != Op::neighbour && !graph_[id].open;
      }
    }
    for (const Slot slot : read_) {
      if (!own.contains(slot) && !outer.contains(slot)) outer.push_back(slot);
    }
  }

  [[nodiscard]] Kind own_kind(const GraphNode& node) const {
    if (node.op == Op::counter) return states_.contains(only_operand(node)) ? Kind::varying : Kind::invariant;
    if (node.op == Op::read)
      return own.contains(plan_.first_slots.at(AccessView(node).array)) ? Kind::varying : Kind::steady;
    if (node.op != Op::extent) return node.effects ? Kind::steady : Kind::invariant;
    const Id holder = holder_of(graph_, only_operand(node));
    return varying_holders_.contains(holder) ? Kind::varying : ranks.contains(holder) ? Kind::steady : Kind::invariant;
  }

  /// An extent of a state varies if any that is assigned to it does.
  void classify() {
    scalars_.erase_if([this](Id id) { return !is_scalar(graph_[id].op); });
    for (std::size_t known = no_id; std::exchange(known, varying_holders_.size()) != varying_holders_.size();) {
      for (const Id id : scalars_) {
        Kind kind = own_kind(graph_[id]);
        for (const Id operand : graph_[id].operands)
          kind = kinds_.contains(operand) ? std::max(kind, kinds_.at(operand)) : kind;
        kinds_[id] = kind;
      }
      for (const AssignStep* const assign : assignments) {
        const bool varies = assign->arrays.any(
            [&](Id array) { return graph_.shape(array).any([&](Id id) { return kind_of(id) == Kind::varying; }); });
        if (varies && !varying_holders_.contains(assign->holder)) varying_holders_.push_back(assign->holder);
      }
    }
    Ids used = roots_;
    for (const Id id : scalars_) {
      const GraphNode& node = graph_[id];
      if (node.effects || node.op == Op::read || node.operands.any([this](Id operand) { return is_lazy(operand); }))
        lazy_.insert(id);
      if (kind_of(id) != Kind::invariant) used.append(node.operands);
    }
    KeySet listed;
    for (const Id id : used) {
      if (kinds_.contains(id) && kind_of(id) == Kind::invariant && graph_[id].op != Op::constant &&
          listed.insert(id).is_new)
        invariants.push_back(id);
    }
  }

  const Plan& plan_;
  const Graph& graph_;
  std::size_t steps_ = 0;
  Ids roots_, scalars_, states_, varying_holders_;
  Slots read_;
  KeyMap<Kind> kinds_;
  KeySet lazy_;
};

}  // namespace weft::inline WEFT_ABI::detail
