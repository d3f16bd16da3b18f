// Finds the arrays that a function computes before one of its choices, whichever way that goes.
//
// A derivative may need such an array only within the sides of its own choices, and each would then compute it again,
// with all that it comes from. So in a function of many choices, both sides of each also give those arrays, which
// keeps them outside.
#pragma once

#include <optional>

#include "weft/ir/placement.hpp"
#include "weft/transforms/autodiff/differentiand.hpp"

namespace weft::inline WEFT_ABI::detail {

class Anchors {
 public:
  explicit Anchors(const Differentiand& function) : graph_(function.graph()) {
    std::size_t choices = 0;
    for (Id id = 0; id != graph_.size(); ++id) choices += is_choice(graph_[id]) ? 1U : 0U;
    if (choices <= most_unanchored) return;
    placement_.emplace(graph_, function.results(), Level::array);
    // Leaves have no places of their own, so they are known to be computed only where something unguarded reads them.
    Ids unguarded;
    for (Id id = 0; id != graph_.size(); ++id) {
      if (!placement_->homes(id).contains(0) || !is_array_level(graph_[id].op)) continue;
      const Ids& operands = graph_[id].operands;
      unguarded.append(graph_[id].op == Op::branch   ? Ids{ChoiceView(graph_[id]).test}
                       : graph_[id].op == Op::repeat ? Ids{LoopView(graph_[id]).initial}
                                                     : operands);
    }
    for (const Id id : graph_.scalars_under(unguarded)) computed_leaves_.insert(id);
    for (const Id parameter : function.parameters()) computed_leaves_.insert(parameter);
  }

  [[nodiscard]] bool are_needed() const { return placement_.has_value(); }

  /// The arrays from outside a branch or a repeat that it reads.
  Ids of(Id producer) {
    if (!are_needed() || !is_choice(graph_[producer])) return {};
    Ids found = inputs_of(producer);
    found.erase_if([&](Id id) { return !is_array(graph_[id].op); });
    return found;
  }

 private:
  /// An anchor is stored, so it is worth having only where the copies would be many.
  static constexpr std::size_t most_unanchored = max_guards / 8;

  [[nodiscard]] bool is_outside(Id id, Id choice) const {
    if (!is_array_level(graph_[id].op)) return false;
    if (graph_[id].op == Op::source) return computed_leaves_.contains(id);
    return placement_->homes(choice).all(
        [&](Id scope) { return placement_->homes(id).any([&](Id home) { return placement_->covers(home, scope); }); });
  }

  /// The same with the multi-result operations. Each choice of a nest is searched only once.
  Ids inputs_of(Id choice) {
    if (const Ids* const known = inputs_.find(choice)) return *known;
    const GraphNode& own = graph_[choice];
    Ids found;
    KeySet seen;
    for (Ids pending = own.op == Op::branch ? Ids{ChoiceView(own).if_true, ChoiceView(own).if_false}
                                            : Ids{LoopView(own).next};
         !pending.empty();) {
      const Id id = pending.back();
      const GraphNode& node = graph_[id];
      pending.pop_back();
      if (!seen.insert(id).is_new) continue;
      if (is_outside(id, choice)) {
        found.push_back(id);
      } else if (is_choice(node)) {
        pending.append(inputs_of(id));
        pending.append(node.op == Op::branch ? Ids{ChoiceView(node).test}
                                             : Ids{LoopView(node).initial, LoopView(node).test});
      } else {
        pending.append(node.operands);
      }
    }
    std::sort(found.begin(), found.end());
    return inputs_[choice] = found;
  }

  /// A loop that may make no iteration guards what its iterations need.
  static bool is_choice(const GraphNode& node) {
    return node.op == Op::branch || (node.op == Op::repeat && (node.bits & (repeat_is_entered | repeat_is_rule)) == 0);
  }

  const Graph& graph_;
  std::optional<Placement> placement_;
  KeySet computed_leaves_;
  KeyMap<Ids> inputs_;  // by choice
};

}  // namespace weft::inline WEFT_ABI::detail
