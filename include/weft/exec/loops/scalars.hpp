// Lowers the host's scalars within a compiled loop: extents, checks, tests and the arguments of kernels. As in the
// Evaluator, each is evaluated when it is first needed, and only the chosen side of a `cond` is.
#pragma once

#include "weft/exec/loops/frame.hpp"
#include "weft/exec/loops/survey.hpp"

namespace weft::inline WEFT_ABI::detail {

class LoopScalars {
 public:
  /// Declares the invariants as the frame's next arguments.
  LoopScalars(const Plan& plan, const LoopSurvey& survey, LoopFrame& frame)
      : plan_(plan), graph_(plan.program.graph), survey_(survey), frame_(frame), b_(frame.b), scopes_(1) {
    for (const Id id : survey.invariants) scopes_.back()[id] = frame.next_argument(graph_[id].type);
  }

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

  void check(Id array) {
    const ArrayView view(graph_[array]);
    (*this)(graph_.items(view.checks));
    if (find(view.shape) == nullptr) check_size((*this)(graph_.shape(array)));
    scopes_.back()[view.shape] = b_.truth(true);
  }

  KeyMap<Variable> counters;              // by state
  KeyMap<SmallVector<Variable>> extents;  // by holder: those of its arrays, one after another

 private:
  [[nodiscard]] const Value* find(Id id) const {
    for (const KeyMap<Value>& scope : scopes_) {
      if (const Value* const known = scope.find(id)) return known;
    }
    return nullptr;
  }

  /// Extents that are each below a root of the limit need no closer look.
  void check_size(const Values& shape) {
    if (shape.empty()) return;
    Value all = b_.index(0);
    for (const Value& extent : shape) all = all | extent;
    const std::int64_t root = std::int64_t{1}
                              << std::countr_zero(static_cast<Bits>(max_elements)) / static_cast<int>(shape.size());
    b_.when(~within(all, root), [&] {
      frame_.request({LoopRequest::Kind::check_size, nullptr, static_cast<Id>(shape.size())}, shape);
    });
  }

  Value emit(Id id, const GraphNode& node) {
    switch (node.op) {
      case Op::constant: return b_.constant(node.type, node.bits);
      case Op::primitive: return apply(id, node);
      case Op::convert: return b_.convert(node.type, (*this)(only_operand(node)));
      case Op::reinterpret: return b_.reinterpret(node.type, (*this)(only_operand(node)));
      case Op::cond: return choose(node.type, ChoiceView(node));
      case Op::read: return read(node.type, AccessView(node));
      case Op::counter: return b_.get(counters.at(only_operand(node)));
      case Op::extent: {
        const Id holder = holder_of(graph_, only_operand(node));
        std::size_t place = node.bits;
        for (std::size_t k = 0; k != node.attribute; ++k) place += survey_.ranks.at(holder)[k];
        return b_.get(extents.at(holder)[place]);
      }
      case Op::valid_shape: return check_size((*this)(node.operands)), b_.truth(true);
      case Op::fail:
        b_.fault(frame_.host_faults, node.attribute, (*this)(node.operands));
        frame_.return_if(b_.truth(true));
        return b_.truth(false);
      default: throw_internal("a compiled loop has a scalar that its survey should have refused");
    }
  }

  /// The host's own math functions serve, so that a scalar has one value whether or not its loop is compiled.
  Value apply(Id id, const GraphNode& node) {
    const Values operands = (*this)(node.operands);
    if (!node.is(Primitive::divisor_magic) && !node.is(Primitive::divisor_shift) && !row_of(node.primitive()).is_math())
      return b_.apply(node.primitive(), operands);
    frame_.request({LoopRequest::Kind::apply, nullptr, id}, operands);
    return b_.reinterpret(node.type, b_.convert(unsigned_like(node.type), b_.load(frame_.words, 0)));
  }

  Value choose(ScalarType type, const ChoiceView& cond) {
    const Value test = (*this)(cond.test);
    if (!survey_.is_lazy(cond.if_true) && !survey_.is_lazy(cond.if_false)) {
      const Value if_true = (*this)(cond.if_true);
      return b_.select(test, if_true, (*this)(cond.if_false));
    }
    if (always_fails(cond.if_false)) {
      when(~test, [&] { (*this)(cond.if_false); });
      return (*this)(cond.if_true);
    }
    const Variable chosen = b_.variable(b_.constant(type, 0));
    when(
        test, [&] { b_.set(chosen, (*this)(cond.if_true)); }, [&] { b_.set(chosen, (*this)(cond.if_false)); });
    return b_.get(chosen);
  }

  [[nodiscard]] bool always_fails(Id id) const {
    return graph_[id].op == Op::fail || (graph_[id].op == Op::convert && always_fails(only_operand(graph_[id])));
  }

  /// After a kernel's fault the element would be meaningless, so the loop ends there.
  Value read(ScalarType type, const AccessView& access) {
    const Values index = (*this)(access.indices);
    Value position = b_.index(0);
    for (std::size_t axis = 0; axis != index.size(); ++axis)
      position = position * (*this)(graph_.shape(access.array)[axis]) + index[axis];
    frame_.return_if(~same(b_.load(frame_.kernel_faults, 0), 0));
    return b_.load(frame_.at(frame_.get(plan_.first_slots.at(access.array) + access.field).address, type), position);
  }

  const Plan& plan_;
  const Graph& graph_;
  const LoopSurvey& survey_;
  LoopFrame& frame_;
  Builder& b_;
  SmallVector<KeyMap<Value>> scopes_;
};

}  // namespace weft::inline WEFT_ABI::detail
