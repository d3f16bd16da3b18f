// Lowers scalars as the Evaluator takes them: each when it is first needed, and only the chosen side of a `cond`. A
// fault ends the function. For one thread with no vectors, that is less code than a kernel's selects and guards.
#pragma once

#include "weft/exec/loops/frame.hpp"
#include "weft/ir/graph.hpp"
#include "weft/nest/flat_nest.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Whether the code for the scalars that `roots` reach is short enough. One that both sides of a `cond` need is emitted
/// in each, so nested ones could grow exponentially. This also bounds the depth of the recursion.
inline bool suits_lazy_lowering(const Graph& graph, const Ids& roots) {
  constexpr std::size_t most_scalars = 1500;
  constexpr Id deepest_choice = 6;
  const Ids scalars = graph.scalars_under(roots);
  KeyMap<Id> depths;
  for (const Id id : scalars) {
    Id depth = 0;
    for (const Id operand : graph[id].operands)
      depth = is_array_level(graph[id].op) ? 0 : std::max(depth, depths.at(operand));
    const bool branches =
        graph[id].op == Op::cond && !always_fails(graph, ChoiceView(graph[id]).if_false) && depth != 0;
    const bool is_lazy = has_effect(graph[id].op) || graph[id].op == Op::read || graph[id].op == Op::load;
    if ((depths[id] = std::max<Id>(depth + (branches ? 1 : 0), is_lazy ? 1 : 0)) > deepest_choice + 1) return false;
  }
  return scalars.size() <= most_scalars;
}

class LazyLowering {
 public:
  /// A block of the function must be emitted within this, so that what it evaluates is not used after it.
  void scoped(Body body) {
    scopes_.push_back({});
    body();
    scopes_.pop_back();
  }

  void when(Value test, Body then, Body otherwise = nullptr) {
    const auto else_side = [&] { scoped(otherwise); };
    b_.when(
        test, [&] { scoped(then); }, otherwise ? Body(else_side) : nullptr);
  }

  Value operator()(Id id) {
    if (const Value* const known = find(id)) return *known;
    const Value value = emit(id, graph_[id]);
    return scopes_.back()[id] = value;
  }

  Values operator()(const Ids& ids) {
    Values values;
    for (const Id id : ids) values.push_back((*this)(id));
    return values;
  }

 protected:
  LazyLowering(const Graph& graph, LoopEnvironment& frame, Pointer faults)
      : graph_(graph), environment_(frame), b_(frame.b), scopes_(1), faults_(faults) {}
  ~LazyLowering() = default;

  /// Gives no value for a node that is plain arithmetic.
  virtual Value emit_leaf(Id id, const GraphNode& node) = 0;
  /// Whether a scalar may be evaluated only where it is needed.
  [[nodiscard]] virtual bool is_lazy(Id id) const = 0;

  [[nodiscard]] const Value* find(Id id) const {
    for (const KeyMap<Value>& scope : scopes_) {
      if (const Value* const known = scope.find(id)) return known;
    }
    return nullptr;
  }

  const Graph& graph_;
  LoopEnvironment& environment_;
  Builder& b_;
  SmallVector<KeyMap<Value>> scopes_;

 private:
  Value emit(Id id, const GraphNode& node) {
    if (const Value leaf = emit_leaf(id, node); leaf.builder != nullptr) return leaf;
    switch (node.op) {
      case Op::constant: return b_.constant(node.type, node.bits);
      case Op::primitive: return b_.apply(node.primitive(), (*this)(node.operands));
      case Op::convert: return b_.convert(node.type, (*this)(only_operand(node)));
      case Op::reinterpret: return b_.reinterpret(node.type, (*this)(only_operand(node)));
      case Op::cond: return choose(node.type, ChoiceView(node));
      case Op::fail:
        b_.fault(faults_, node.attribute, (*this)(node.operands));
        environment_.return_if(b_.truth(true));
        return b_.truth(false);
      default: throw_internal("a compiled loop has a scalar that it should have refused");
    }
  }

  Value choose(ScalarType type, const ChoiceView& cond) {
    const Value test = (*this)(cond.test);
    if (!is_lazy(cond.if_true) && !is_lazy(cond.if_false)) {
      const Value if_true = (*this)(cond.if_true);
      return b_.select(test, if_true, (*this)(cond.if_false));
    }
    if (always_fails(graph_, cond.if_false)) {
      when(~test, [&] { (*this)(cond.if_false); });
      return (*this)(cond.if_true);
    }
    const Variable chosen = b_.variable(b_.constant(type, 0));
    when(
        test, [&] { b_.set(chosen, (*this)(cond.if_true)); }, [&] { b_.set(chosen, (*this)(cond.if_false)); });
    return b_.get(chosen);
  }

  Pointer faults_;
};

/// The function of a map or an update that has one cell. Its loads need no guards, since it reaches them only where the
/// program would, and never after a fault.
class CellLowering final : public LazyLowering {
 public:
  static bool applies(const FlatNest& nest) {
    const Graph& graph = nest.graph;
    return (nest.as<MapPattern>() != nullptr || nest.as<UpdatePattern>() != nullptr) && nest.one_row() &&
           graph.is_constant(nest.columns, 1) && !graph.has(Op::loop) && !graph.has(Op::neighbour) &&
           !graph.has(Op::quotient) && suits_lazy_lowering(graph, nest.roots());
  }

  /// `inputs` are addresses.
  CellLowering(const FlatNest& nest, LoopFrame& frame, const Values& arguments, const Values& inputs)
      : LazyLowering(nest.graph, frame, frame.kernel_faults),
        frame_(frame),
        nest_(nest),
        arguments_(arguments),
        inputs_(inputs) {
    for (Id id = 0; id != graph_.size(); ++id) {
      const GraphNode& node = graph_[id];
      const bool may_stray = node.op == Op::load && !nest.is_unguarded(LoadView(node));
      is_lazy_.push_back(node.effects || may_stray ||
                         node.operands.any([this](Id operand) { return is_lazy_[operand]; }));
    }
  }

  void store_in(const Values& outputs) {
    const Values element = (*this)(nest_.element);
    const Value position = (*this)(nest_.parts().cells->position);
    for (std::size_t k = 0; k != outputs.size(); ++k)
      b_.store(frame_.at(outputs[k], nest_.outputs[k]), position, element[k]);
  }

 private:
  Value emit_leaf(Id /*id*/, const GraphNode& node) override {
    if (node.op == Op::argument) return arguments_[node.attribute];
    if (node.op == Op::index) return b_.index(0);
    if (node.op != Op::load) return {};
    const Value position = (*this)(LoadView(node).position);
    return b_.load(frame_.at(inputs_[LoadView(node).input], node.type), position);
  }

  [[nodiscard]] bool is_lazy(Id id) const override { return is_lazy_[id]; }

  LoopFrame& frame_;
  const FlatNest& nest_;
  const Values& arguments_;
  const Values& inputs_;
  SmallVector<bool> is_lazy_;  // by node
};

}  // namespace weft::inline WEFT_ABI::detail
