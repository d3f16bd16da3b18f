// The scalars that the host has evaluated for extents and checks, and that a kernel could not be trusted to repeat.
//
// Kernels index with such a scalar unchecked, so they must see the very value that the host saw. But a scalar loop
// stops early behind a false guard and after a fault, and a device may round floating arithmetic otherwise than the
// host. So whatever follows from either is passed to later kernels as an argument.
#pragma once

#include "weft/ir/graph.hpp"

namespace weft::inline WEFT_ABI::detail {

class CheckedScalars {
 public:
  /// How many scalars had been added at some point.
  enum class Mark : std::size_t {};

  explicit CheckedScalars(const Graph& graph) : graph_(graph), states_(graph.size()) {
    for (Id id = 0; id != graph.size(); ++id) {
      const GraphNode& node = graph[id];
      if (is_array_level(node.op)) continue;
      if (node.op == Op::loop || (node.op == Op::primitive && is_floating(node.type)) ||
          node.operands.any([this](Id operand) { return states_[operand] != State::repeatable; }))
        states_[id] = State::unchecked;
    }
  }

  [[nodiscard]] bool contains(Id scalar) const {
    return scalar < states_.size() && states_[scalar] == State::checked && is_scalar(graph_[scalar].op) &&
           !is_floating(graph_[scalar].type);
  }

  /// Adds what the host is certain to evaluate when it checks `array`.
  void add_check(Id array) {
    const ArrayView view(graph_[array]);
    for (Ids pending{view.shape, view.checks}; !pending.empty();) {
      const Id id = pending.back();
      pending.pop_back();
      if (states_[id] != State::unchecked) continue;
      states_[id] = State::checked;
      added_.push_back(id);
      const GraphNode& node = graph_[id];
      if (node.op == Op::cond) {
        pending.push_back(ChoiceView(node).test);
      } else if (node.op != Op::loop) {
        pending.append(node.operands);
      }
    }
  }

  [[nodiscard]] Mark mark() const { return Mark{added_.size()}; }

  /// Forgets the checks of a block that may not have run.
  void forget_since(Mark earlier) {
    for (; mark() != earlier; added_.pop_back()) states_[added_.back()] = State::unchecked;
  }

 private:
  enum class State : std::uint8_t { repeatable, unchecked, checked };

  const Graph& graph_;
  SmallVector<State> states_;
  Ids added_;
};

}  // namespace weft::inline WEFT_ABI::detail
