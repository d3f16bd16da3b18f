// Finds the shapes that a program's own checks prove equal, so that arrays over them can share a kernel. The sums of
// `x * w` and `y * w` are one pass, although `x` and `y` each brought a size of their own.
#pragma once

#include "weft/ir/placement.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Only checks that need nothing from the device count, since those are made before any kernel of their scope.
class EqualShapes {
 public:
  EqualShapes(const Graph& graph, const Placement& placement) : graph_(graph), placement_(placement) {
    for (const bool outermost : {true, false}) {
      for (Id id = 0, size = graph.size(); id != size; ++id) {
        if (is_array(graph[id].op) && placement.homes(id).size() == 1 && (placement.homes(id)[0] == 0) == outermost)
          learn(id);
      }
    }
  }

  /// Equal for two shapes that are equal wherever `user` is computed.
  [[nodiscard]] Key key(const Ids& shape, Id user) const {
    const Ids& homes = placement_.homes(user);
    Key key;
    for (const Id extent : shape) key.push_back(find(homes.size() == 1 ? homes[0] : 0, extent));
    return key;
  }

 private:
  void learn(Id array) {
    if (graph_.shape_depends_on_data(array)) return;
    const Id scope = placement_.homes(array).front();
    Ids truths;
    for (const Id check : graph_.items(ArrayView(graph_[array]).checks)) {
      if (graph_[check].op != Op::cond) continue;
      if (const ChoiceView cond(graph_[check]); graph_[cond.if_false].op == Op::fail) truths.push_back(cond.test);
    }
    while (!truths.empty()) {
      const GraphNode& truth = graph_[truths.back()];
      truths.pop_back();
      if (truth.is(Primitive::and_bits)) truths.append(truth.operands);
      if (!truth.is(Primitive::equal)) continue;
      const Id a = find(scope, BinaryView(truth).left);
      const Id b = find(scope, BinaryView(truth).right);
      if (a == b) continue;
      parents_[pair_key(scope, std::max(a, b))] = std::min(a, b);
    }
  }

  Id find(Id scope, Id extent) const {
    if (scope != 0) extent = find(0, extent);
    Id root = extent;
    while (const Id* const parent = parents_.find(pair_key(scope, root))) root = *parent;
    while (extent != root) extent = std::exchange(parents_[pair_key(scope, extent)], root);
    return root;
  }

  const Graph& graph_;
  const Placement& placement_;
  mutable KeyMap<Id> parents_;  // by scope and extent; searches shorten the paths
};

}  // namespace weft::inline WEFT_ABI::detail
