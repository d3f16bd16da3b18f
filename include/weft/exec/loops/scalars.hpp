// Lowers the host's scalars within a compiled loop: extents, checks, tests and the arguments of kernels.
#pragma once

#include "weft/exec/loops/lazy_lowering.hpp"
#include "weft/exec/loops/survey.hpp"

namespace weft::inline WEFT_ABI::detail {

class LoopScalars final : public LazyLowering {
 public:
  /// Declares the survey's scalar arguments as the next ones.
  LoopScalars(const Plan& plan, const LoopSurvey& survey, LoopEnvironment& environment, Pointer faults)
      : LazyLowering(plan.program.graph, environment, faults), plan_(plan), survey_(survey) {
    for (const Id id : survey.invariants) {
      const Value given = environment.next_argument(graph_[id].type);
      scopes_.back()[id] = survey.pinned.contains(id) ? b_.constant(graph_[id].type, survey.pinned.at(id)) : given;
    }
    for (const Id holder : survey.holders) {
      SmallVector<Variable>& own = extents[holder];
      for (const std::size_t rank : survey.ranks.at(holder)) {
        for (std::size_t axis = 0; axis != rank; ++axis)
          own.push_back(b_.variable(environment.next_argument(ScalarType::i64)));
      }
    }
  }

  void check(Id array) {
    const ArrayView view(graph_[array]);
    (*this)(graph_.items(view.checks));
    if (find(view.shape) == nullptr && !is_held(graph_.shape(array)))
      environment_.check_size((*this)(graph_.shape(array)));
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

  Value emit_leaf(Id id, const GraphNode& node) override {
    switch (node.op) {
      case Op::primitive:
        return is_divisor_constant(node) || row_of(node.primitive()).is_math()
                   ? environment_.apply(id, node, (*this)(node.operands))
                   : Value();
      case Op::read: return read(node.type, AccessView(node));
      case Op::launched: return b_.truth(true);
      case Op::counter: return b_.get(counters.at(only_operand(node)));
      case Op::extent: {
        const Id holder = holder_of(graph_, only_operand(node));
        std::size_t place = node.bits;
        for (std::size_t k = 0; k != node.attribute; ++k) place += survey_.ranks.at(holder)[k];
        return b_.get(extents.at(holder)[place]);
      }
      case Op::valid_shape: return environment_.check_size((*this)(node.operands)), b_.truth(true);
      default: return {};
    }
  }

  Value read(ScalarType type, const AccessView& access) {
    const Values index = (*this)(access.indices);
    Value position = b_.index(0);
    for (std::size_t axis = 0; axis != index.size(); ++axis)
      position = position * (*this)(graph_.shape(access.array)[axis]) + index[axis];
    return environment_.element(plan_.first_slots.at(access.array) + access.field, type, position);
  }

  const Plan& plan_;
  const LoopSurvey& survey_;
};

}  // namespace weft::inline WEFT_ABI::detail
