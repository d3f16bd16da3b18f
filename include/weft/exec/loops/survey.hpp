// What the steps of a loop mention, and whether one function can do them all.
#pragma once

#include "weft/exec/loops/lazy_lowering.hpp"
#include "weft/plan/plan.hpp"

namespace weft::inline WEFT_ABI::detail {

class LoopSurvey {
 public:
  /// How one of the host's scalars comes about within the loop.
  enum class Kind : std::uint8_t {
    invariant,  // It is evaluated once, beforehand.
    steady,     // It may fault, or is an extent of a state, but is the same in each iteration.
    varying,
  };

  LoopSurvey(const Plan& plan, const LoopStep& loop) : plan_(plan), graph_(plan.program.graph) {
    visit(loop);
    if (is_compilable) find_scalars();
    if (!is_compilable) return;
    classify();
    taken = loop.state_slots;
    for (const Step& step : loop.entry) note_outputs(step, taken);
  }

  [[nodiscard]] Kind kind_of(Id scalar) const { return kinds_.at(scalar); }
  /// Whether a scalar may be evaluated only where it is needed.
  [[nodiscard]] bool is_lazy(Id scalar) const { return lazy_.contains(scalar); }

  bool is_compilable = true;
  SmallVector<const KernelStep*> kernels;
  Slots own, outer;                        // those that the loop fills, and those that it only reads
  Slots taken;                             // those of its own that may be full when an iteration starts
  KeyMap<SmallVector<std::size_t>> ranks;  // of the arrays of each state and multi-result operation that it assigns
  Ids holders;                             // the keys of `ranks`
  Ids invariants;                          // the outermost scalars of that kind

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
    if (loop.time_tiled_test != no_id) roots_.push_back(loop.time_tiled_test);
    for (const Block* const block : {&loop.head, &loop.entry, &loop.body, &loop.time_tiled_body}) visit(*block);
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
      for (const Block* const inner : parts.blocks) visit(*inner);
      if (const CheckStep* const check = step.as<CheckStep>()) {
        roots_.append(graph_.shape(check->array));
        roots_.append(graph_.items(ArrayView(graph_[check->array]).checks));
      } else if (const AssignStep* const assign = step.as<AssignStep>()) {
        SmallVector<std::size_t> of;
        for (const Id array : assign->arrays) roots_.append(graph_.shape(array)), of.push_back(graph_.rank(array));
        hold(assign->holder, of);
        assignments_.push_back(assign);
      } else if (const TimeTiledStep* const tiled = step.as<TimeTiledStep>()) {
        roots_.push_back(tiled->iterations_left);
      } else if (const BranchStep* const branch = step.as<BranchStep>()) {
        roots_.push_back(branch->test);
      } else if (const AlternativesStep* const either = step.as<AlternativesStep>()) {
        roots_.push_back(either->test);
      }
    }
  }

  void visit(const KernelStep& step) {
    is_compilable = is_compilable && step.table.empty();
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
        is_compilable = is_compilable && op != Op::loop && op != Op::succeeds && op != Op::launched &&
                        op != Op::neighbour && !graph_[id].open;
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
      for (const AssignStep* const assign : assignments_) {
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
  SmallVector<const AssignStep*> assignments_;
  KeyMap<Kind> kinds_;
  KeySet lazy_;
};

}  // namespace weft::inline WEFT_ABI::detail
