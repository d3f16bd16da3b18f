// The function of a `vmap`, as a graph: which of its nodes differ from row to row, and under which guards each is
// needed.
//
// Whatever was made before the function was called is a leaf, so the cost follows the function and not the program.
#pragma once

#include <optional>

#include "weft/builders/folds.hpp"
#include "weft/builders/sorts.hpp"
#include "weft/ir/placement.hpp"

namespace weft::inline WEFT_ABI::detail {

inline bool is_conjunction(const Node& node) {
  return node.is(Primitive::and_bits) && node.type == ScalarType::boolean;
}

class RowFunction {
 public:
  /// The arrays of `state` are the rows.
  RowFunction(const NodeRef& state, const NodeList& results) : first_epoch_(state->epoch) {
    rows_state_ = add(state.get());
    for (const NodeRef& result : results) results_.push_back(add(result.get()));
    facts_.resize(graph_.size());
    facts_[rows_state_].varies = true;
    while (spread()) {
    }
    placement_.emplace(graph_, results_, Level::array);
    arrays_ = placement_->arrays_by_scope();
  }

  /// A radix sort is one `radix_partition` here, whose operands are its shape, its checks, its keys and its elements.
  [[nodiscard]] const Graph& graph() const { return graph_; }
  [[nodiscard]] Placement& placement() const { return *placement_; }
  [[nodiscard]] const Ids& results() const { return results_; }
  [[nodiscard]] Id rows_state() const { return rows_state_; }
  [[nodiscard]] NodeRef original(Id id) const { return NodeRef::to(originals_[id]); }

  /// The arrays and multi-result operations that are computed in a scope, operands first.
  [[nodiscard]] Ids arrays_in(Id scope) const { return arrays_.contains(scope) ? arrays_.at(scope) : Ids(); }

  /// Whether a node may differ from row to row. Extents never do: where they might, they are checked.
  [[nodiscard]] bool varies(Id id) const { return facts_[id].varies; }

  /// Whether a node mentions one that varies, and so must be made again even if it does not vary itself.
  [[nodiscard]] bool is_rebuilt(Id id) const { return facts_[id].varies || facts_[id].mentions; }

  /// Whether a scalar may have a check in it that only the host can make.
  [[nodiscard]] bool checks_shapes(Id id) const { return facts_[id].checks_shapes; }

  /// Whether a node is a branch or a loop of arrays, or mentions one.
  [[nodiscard]] bool follows_control(Id id) const { return facts_[id].follows_control; }

  [[nodiscard]] bool is_new(const NodeRef& node) const { return node && node->epoch >= first_epoch_; }

 private:
  struct Facts {
    bool varies = false, mentions = false, checks_shapes = false, follows_control = false;
  };

  [[nodiscard]] bool is_leaf(const Node& node) const {
    return node.epoch < first_epoch_ && node.function == 0 && node.loop == 0 && node.op != Op::list &&
           node.op != Op::valid_shape;
  }

  [[nodiscard]] SmallVector<const Node*> operands_of(const Node& node) const {
    SmallVector<const Node*> operands;
    if (is_leaf(node)) return operands;
    for (const NodeRef& operand : node.operands) operands.push_back(operand.get());
    if (!has_sort_origin(node)) return operands;
    const auto& origin = static_cast<const SortOrigin&>(*node.source);
    return {operands[ArrayView::shape_position], operands[ArrayView::checks_position], origin.keys, origin.elements};
  }

  Id add(const Node* root) {
    for (SmallVector<const Node*> pending{root}; !pending.empty();) {
      const Node& node = *pending.back();
      if (ids_.contains(&node)) {
        pending.pop_back();
        continue;
      }
      Ids operands;
      for (const Node* operand : operands_of(node)) {
        const Id* const known = ids_.find(operand);
        known != nullptr ? void(operands.push_back(*known)) : void(pending.push_back(operand));
      }
      const bool has_new_assertions = node.op == Op::alias && is_new(node.assertions);
      if (has_new_assertions && !ids_.contains(node.assertions.get())) pending.push_back(node.assertions.get());
      if (pending.back() != &node) continue;
      Operation operation = node;
      if (is_leaf(node) && node.op != Op::constant) {
        operation.op = is_array_level(node.op) ? Op::source : Op::host_value;
      } else if (has_sort_origin(node)) {
        operation = {Op::radix_partition, {}, graph_.size(), 0, node.fields};
      } else if (node.op == Op::alias) {
        operation.bits = graph_.size();  // Aliases that look alike differ in their deferred assertions.
      }
      const Id id = graph_.add(std::move(operation), std::move(operands));
      if (id == originals_.size()) originals_.push_back(&node);
      if (has_new_assertions) assertions_[id] = Id{ids_.at(node.assertions.get())};
      ids_[&node] = id;
    }
    return ids_.at(root);
  }

  /// Returns whether the state of one more loop is now known to vary. All the arrays of a loop vary, or none does.
  bool spread() {
    bool has_grown = false;
    for (Id id = 0; id != graph_.size(); ++id) {
      const GraphNode& node = graph_[id];
      Facts& facts = facts_[id];
      const bool is_common = node.op == Op::extent || node.op == Op::counter || is_upper_bound(node);
      for (const Id operand : node.operands) {
        facts.varies = facts.varies || (varies(operand) && !is_common);
        facts.mentions = facts.mentions || is_rebuilt(operand);
        facts.checks_shapes = facts.checks_shapes || (checks_shapes(operand) && !is_array_level(node.op));
        facts.follows_control = facts.follows_control || follows_control(operand);
      }
      facts.follows_control = facts.follows_control || node.op == Op::repeat || node.op == Op::branch;
      facts.mentions = facts.mentions || (assertions_.contains(id) && is_rebuilt(assertions_.at(id)));
      // The checks of the whole program so far are one long conjunction, which is a leaf.
      facts.checks_shapes = facts.checks_shapes || node.op == Op::valid_shape ||
                            (node.op == Op::host_value && is_conjunction(*originals_[id]));
      // Control flow that is made again for any reason is made for all rows.
      facts.varies = facts.varies || (facts.mentions && (node.op == Op::repeat || node.op == Op::branch));
      if (node.op == Op::repeat && facts.varies)
        has_grown = !std::exchange(facts_[LoopView(node).state].varies, true) || has_grown;
    }
    return has_grown;
  }

  Binder first_epoch_;
  Graph graph_;
  SmallVector<const Node*> originals_;  // by node
  KeyMap<Id> ids_;
  KeyMap<Id> assertions_;  // by alias, where they were made within the function; they may still ignore the rows
  Id rows_state_ = no_id;
  Ids results_;
  SmallVector<Facts> facts_;
  mutable std::optional<Placement> placement_;
  KeyMap<Ids> arrays_;  // by scope
};

}  // namespace weft::inline WEFT_ABI::detail
