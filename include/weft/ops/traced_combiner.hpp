// A user's operator in a form that builders can examine.
#pragma once

#include "weft/core/key_map.hpp"
#include "weft/ops/combiner.hpp"

namespace weft::inline WEFT_ABI::detail {

/// An operator that has been traced, so that it can be examined before it is applied, and the user's is called once.
class TracedCombiner {
 public:
  TracedCombiner(Combiner combiner, const Fields& fields) : results_(trace_combiner(combiner, fields, binder_)) {}

  /// Whether a field of the result depends on another field of the operands.
  [[nodiscard]] bool mixes_fields() const {
    for (std::size_t field = 0; field != results_.size(); ++field) {
      for (const Node* node : open_nodes({results_[field]})) {
        if (node->op == Op::operand && node->attribute % results_.size() != field) return true;
      }
    }
    return false;
  }

  /// Whether a field of the result is the sum of that field of the operands, and no other field depends on it.
  [[nodiscard]] bool only_sums(std::size_t field) const {
    const std::size_t width = results_.size();
    const auto unconverted = [&](const NodeRef& node) {
      return is_short_float(results_[field]->type) && node->op == Op::convert ? node->operands.front().get()
                                                                              : node.get();
    };
    const Node* const sum = unconverted(results_[field]);
    const auto has_operand = [&](std::size_t which) {
      return sum->operands.any([&](const NodeRef& term) {
        return unconverted(term)->op == Op::operand && unconverted(term)->attribute == which;
      });
    };
    if (!sum->is(Primitive::add) || !has_operand(field) || !has_operand(width + field)) return false;
    NodeList others = results_;
    others.erase(field);
    return !open_nodes(others).any(
        [&](const Node* node) { return node->op == Op::operand && node->attribute % width == field; });
  }

  /// A copy of the operator's body over `a` and `b`, which depend on the variables of one other function.
  NodeList operator()(const NodeList& a, const NodeList& b) const {
    const NodeList arguments = joined(a, b);
    KeyMap<NodeRef> copies;
    const auto copied = [&](NodeList nodes) {
      for (NodeRef& node : nodes) node = node->function == binder_ ? copies.at(node.get()) : node;
      return nodes;
    };
    for (const Node* node : open_nodes(results_)) {
      copies[node] = node->op == Op::operand ? arguments[node->attribute]
                                             : NodeRef(new Node{*node, copied(node->operands), a[0]->function,
                                                                node->loop, node->source, node->obligations});
    }
    return copied(results_);
  }

 private:
  /// The nodes under `roots` that depend on the operands, each after its own operands.
  [[nodiscard]] SmallVector<const Node*> open_nodes(const NodeList& roots) const {
    struct Visit {
      const Node* node;
      bool is_expanded;
    };
    SmallVector<const Node*> order;
    KeySet seen;
    SmallVector<Visit> pending;
    for (const NodeRef& root : roots) pending.push_back({root.get(), false});
    while (!pending.empty()) {
      const Visit visit = pending.back();
      pending.pop_back();
      if (visit.is_expanded) order.push_back(visit.node);
      if (visit.node->function != binder_ || !seen.insert(visit.node).is_new) continue;
      pending.push_back({visit.node, true});
      for (const NodeRef& operand : visit.node->operands) pending.push_back({operand.get(), false});
    }
    return order;
  }

  Binder binder_ = fresh_binder();
  NodeList results_;
};

}  // namespace weft::inline WEFT_ABI::detail
