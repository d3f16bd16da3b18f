// Finds whether the arrays of a loop's state keep their extents from iteration to iteration, so that states can be
// stacked.
//
// They do if an iteration that starts from the first extents gives the first extents, whatever its number and its data.
#pragma once

#include "weft/transforms/autodiff/transposed_read.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Makes some arithmetic again, with zeros where its checks would fault. `leaf` gives each node that is not arithmetic,
/// or of which `is_leaf` holds. It may give null, and the result is then null. `values` has what has been made so far.
inline NodeRef without_checks(const Differentiand& function, Id root, KeyMap<NodeRef>& values, Graph::Predicate is_leaf,
                              FunctionRef<NodeRef(Id)> leaf) {
  const Graph& graph = function.graph();
  const auto is_end = [&](Id id) {
    const Op op = graph[id].op;
    return values.contains(id) || is_leaf(id) || (op != Op::primitive && op != Op::convert && op != Op::cond);
  };
  for (const Id id : graph.reachable({root}, is_end)) {
    const GraphNode& node = graph[id];
    if (values.contains(id)) continue;
    NodeRef value;
    if (!is_end(id)) {
      NodeList operands;
      for (const Id operand : node.operands) operands.push_back(values.at(operand));
      if (!operands.contains({})) value = make_node(*function.original(id).get(), std::move(operands));
    } else if (is_leaf(id) || (node.op != Op::alias && node.op != Op::fail)) {
      value = leaf(id);
    } else {
      value = node.op == Op::fail ? make_bool(false)
                                  : without_checks(function, AliasView(node).value, values, is_leaf, leaf);
    }
    values[id] = std::move(value);
  }
  return values.at(root);
}

class SteadyExtents {
 public:
  SteadyExtents(Replica& replica, Id repeat)
      : replica_(replica), graph_(replica.graph), state_(LoopView(graph_[repeat]).state) {
    require_steady(repeat);
  }

  [[nodiscard]] bool may_hold() const { return may_hold_; }

  /// What the host must still test when the program runs, or null. It may be evaluated only if there is an iteration.
  [[nodiscard]] const NodeRef& test() const { return test_; }

  /// The value of arithmetic on numbers that are fixed already.
  std::optional<Bits> fold(const NodeRef& node, int depth = 200) {
    if (node->op == Op::constant || node->op == Op::host_value) return fixed_value(*node.get());
    if (const Folded* const known = folded_.find(node.get())) return known->value;
    std::optional<Bits> value;
    const bool is_arithmetic =
        node->op == Op::alias || node->op == Op::cond || node->op == Op::convert || node->op == Op::primitive;
    if (const std::optional<Bits> first =
            is_arithmetic && depth != 0 ? fold(node->operands.front(), depth - 1) : std::nullopt) {
      const ScalarType from = node->operands.front()->type;
      if (node->op == Op::cond) {
        value =
            fold(node->operands[*first != 0 ? ChoiceView::if_true_position : ChoiceView::if_false_position], depth - 1);
      } else if (node->op != Op::primitive) {
        value = convert_scalar(node->type, from, *first);
      } else if (const std::optional<Bits> last = fold(node->operands.back(), depth - 1); last && !is_floating(from)) {
        value = apply_primitive(node->primitive(), from, *first, *last);
      }
    }
    folded_[node.get()] = {node, value};
    return value;
  }

 private:
  void require_equal(const NodeRef& a, const NodeRef& b) {
    if (without_aliases(a) == without_aliases(b)) return;
    const NodeRef same = equals(a, b);
    if (const std::optional<Bits> known = fold(same)) {
      may_hold_ = may_hold_ && *known != 0;
    } else {
      test_ = test_ ? test_ & same : same;
    }
  }

  void require_alike(Id first_list, Id second_list) {
    const Ids& arrays = graph_.items(first_list);
    for (std::size_t which = 0; which != arrays.size(); ++which) {
      for (std::size_t axis = 0; axis != shape_of(replica_.function.original(arrays[which])).size(); ++axis)
        require_equal(extent(arrays[which], axis), extent(graph_.items(second_list)[which], axis));
    }
  }

  void require_steady(Id repeat) {
    if (checked_.insert(repeat).is_new && !is_gradient_rule(graph_[repeat]))
      require_alike(LoopView(graph_[repeat]).initial, LoopView(graph_[repeat]).next);
  }

  /// Whether a node mentions the loop's state, or that of a loop within it.
  [[nodiscard]] bool is_inner(Id id) const {
    return graph_[id].loops.any([&](Id state) { return state == state_ || !replica_.binds(state); });
  }

  NodeRef extent(Id array, std::size_t axis) {
    return replica_.function.is_leaf(array) ? shape_of(replica_(array))[axis] : first_value(graph_.shape(array)[axis]);
  }

  NodeRef unknown(ScalarType type) {
    may_hold_ = false;
    return make_constant(type, 0);
  }

  NodeRef extent_of_held(const GraphNode& node) {
    const Id holder = only_operand(node);
    const Id producer = graph_[holder].op == Op::state ? replica_.function.loop_of(holder) : holder;
    if (graph_[producer].op == Op::repeat) {
      require_steady(producer);
      return extent(graph_.items(LoopView(graph_[producer]).initial)[node.attribute], node.bits);
    }
    if (graph_[producer].op != Op::branch) return unknown(node.type);
    const ChoiceView choice(graph_[producer]);
    NodeRef if_true = extent(graph_.items(choice.if_true)[node.attribute], node.bits);
    require_equal(if_true, extent(graph_.items(choice.if_false)[node.attribute], node.bits));
    return if_true;
  }

  /// A scalar's value in an iteration whose state has the first extents. A check that fails is left to that iteration.
  NodeRef first_value(Id root) {
    const auto is_outer = [&](Id id) { return !is_inner(id); };
    return without_checks(replica_.function, root, values_, is_outer, [&](Id id) {
      const GraphNode& node = graph_[id];
      return is_outer(id) ? replica_(id) : node.op == Op::extent ? extent_of_held(node) : unknown(node.type);
    });
  }

  struct Folded {
    NodeRef node;  // It keeps the key's address in use.
    std::optional<Bits> value;
  };

  Replica& replica_;
  const Graph& graph_;
  Id state_;
  bool may_hold_ = true;
  NodeRef test_;
  KeySet checked_;
  KeyMap<NodeRef> values_;
  KeyMap<Folded> folded_;
};

}  // namespace weft::inline WEFT_ABI::detail
