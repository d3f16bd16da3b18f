// Lowers the host's scalars within a compiled loop: extents, checks, tests and the arguments of kernels.
#pragma once

#include "weft/exec/loops/lazy_lowering.hpp"
#include "weft/exec/loops/survey.hpp"

namespace weft::inline WEFT_ABI::detail {

class LoopScalars final : public LazyLowering {
 public:
  /// Declares the invariants as the frame's next arguments.
  LoopScalars(const Plan& plan, const LoopSurvey& survey, LoopFrame& frame)
      : LazyLowering(plan.program.graph, frame, frame.host_faults), plan_(plan), survey_(survey) {
    for (const Id id : survey.invariants) scopes_.back()[id] = frame.next_argument(graph_[id].type);
  }

  void check(Id array) {
    const ArrayView view(graph_[array]);
    (*this)(graph_.items(view.checks));
    if (find(view.shape) == nullptr && !is_held(graph_.shape(array))) check_size((*this)(graph_.shape(array)));
    scopes_.back()[view.shape] = b_.truth(true);
  }

  KeyMap<Variable> counters;              // by state
  KeyMap<SmallVector<Variable>> extents;  // by holder: those of its arrays, one after another

 private:
  /// Whether these are extents of one array that exists.
  [[nodiscard]] bool is_held(const Ids& shape) const {
    for (std::size_t axis = 0; axis != shape.size(); ++axis) {
      const GraphNode& own = graph_[shape[axis]];
      const GraphNode& first = graph_[shape.front()];
      if (own.op != Op::extent || own.bits != axis || own.attribute != first.attribute ||
          own.operands != first.operands)
        return false;
    }
    return true;
  }

  [[nodiscard]] bool is_lazy(Id id) const override { return survey_.is_lazy(id); }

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

  Value emit_leaf(Id id, const GraphNode& node) override {
    switch (node.op) {
      case Op::primitive: return apply_on_host(id, node);
      case Op::read: return read(node.type, AccessView(node));
      case Op::counter: return b_.get(counters.at(only_operand(node)));
      case Op::extent: {
        const Id holder = holder_of(graph_, only_operand(node));
        std::size_t place = node.bits;
        for (std::size_t k = 0; k != node.attribute; ++k) place += survey_.ranks.at(holder)[k];
        return b_.get(extents.at(holder)[place]);
      }
      case Op::valid_shape: return check_size((*this)(node.operands)), b_.truth(true);
      default: return {};
    }
  }

  /// The host's own math functions serve, so that a scalar has one value whether or not its loop is compiled.
  Value apply_on_host(Id id, const GraphNode& node) {
    if (!node.is(Primitive::divisor_magic) && !node.is(Primitive::divisor_shift) && !row_of(node.primitive()).is_math())
      return {};
    const Values operands = (*this)(node.operands);
    frame_.request({LoopRequest::Kind::apply, nullptr, id}, operands);
    return b_.reinterpret(node.type, b_.convert(unsigned_like(node.type), b_.load(frame_.words, 0)));
  }

  Value read(ScalarType type, const AccessView& access) {
    const Values index = (*this)(access.indices);
    Value position = b_.index(0);
    for (std::size_t axis = 0; axis != index.size(); ++axis)
      position = position * (*this)(graph_.shape(access.array)[axis]) + index[axis];
    return b_.load(frame_.at(frame_.get(plan_.first_slots.at(access.array) + access.field).address, type), position);
  }

  const Plan& plan_;
  const LoopSurvey& survey_;
};

}  // namespace weft::inline WEFT_ABI::detail
