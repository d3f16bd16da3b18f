// A user's operator in a form that builders can examine.
#pragma once

#include "weft/builders/combiner.hpp"
#include "weft/core/key_map.hpp"
#include "weft/ir/graph.hpp"

namespace weft::inline WEFT_ABI::detail {

/// An operator that has been traced, so that it can be examined before it is applied, and the user's is called once.
class TracedCombiner {
 public:
  /// `binder` is that of the function whose variables the operator may mention, if there is one.
  TracedCombiner(Combiner combiner, const Fields& fields, Binder binder = fresh_binder())
      : binder_(binder), results_(trace_combiner(combiner, fields, binder)) {
    if (results_.any([](const NodeRef& result) { return result->loop != 0; }))
      throw_error<Error>(WEFT_NESTED_PARALLELISM);
    for (const Node* node :
         nodes_under(results_, [this](const Node& node) { return node.function == binder_ || is_of_loop(node); })) {
      if (node->op == Op::operand || is_of_loop(*node) ||
          node->operands.any([this](const NodeRef& operand) { return is_open(*operand.get()); }))
        open_.insert(node);
    }
  }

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

  /// Whether each field of the result is an associative and commutative primitive of that field of the operands.
  [[nodiscard]] bool is_fieldwise_monoid() const {
    for (std::size_t field = 0; field != results_.size(); ++field) {
      const Node& root = *results_[field].get();
      const auto is_own = [&](const NodeRef& operand) {
        return operand->op == Op::operand && operand->attribute % results_.size() == field;
      };
      if (root.op != Op::primitive || row_of(root.primitive()).traits != PrimitiveRow::Traits::monoid ||
          !root.operands.all(is_own) || root.operands.front() == root.operands.back())
        return false;
    }
    return true;
  }

  /// Appends words that are equal for two operators which differ only in their `closed` scalars: those that do not
  /// depend on the operands. Gives false if the operands choose an element of an array.
  [[nodiscard]] bool describe(Key& key, NodeList& closed) const {
    KeySet numbers;
    const auto number_of = [&](const NodeRef& node) {
      const KeySet::Insertion entry = numbers.insert(node.get());
      if (entry.is_new) key.push_back(static_cast<Bits>(closed.push_back(node)->type));
      return entry.number;
    };
    for (const Node* node : open_nodes(results_)) {
      if (is_array_access(node->op)) return false;
      Ids operands;
      for (const NodeRef& operand : node->operands) operands.push_back(number_of(operand));
      append_key(key, *node, operands.data(), operands.size());
      numbers.insert(node);
    }
    for (const NodeRef& result : results_) key.push_back(number_of(result));
    return true;
  }

  using Replacement = FunctionRef<NodeRef(const NodeRef&)>;

  /// A copy of the operator's body over `a` and `b`, which depend on the variables of one other function.
  NodeList operator()(const NodeList& a, const NodeList& b) const { return apply(a, b, nullptr, nullptr); }

  /// The same. Unless they are null, `closed` replaces each closed scalar, and `made` is given each new node that is
  /// outside all loops, after its operands.
  NodeList apply(const NodeList& a, const NodeList& b, Replacement closed,
                 FunctionRef<void(const NodeRef&)> made) const {
    const NodeList arguments = joined(a, b);
    const SmallVector<const Node*> nodes = open_nodes(results_);
    KeyMap<NodeRef> copies;
    // Each copy of a loop has its own variables, and an outer loop's binder must be older than those within it.
    for (std::size_t k = nodes.size(); k-- > 0;) {
      if (nodes[k]->op == Op::loop)
        copies[nodes[k]->operands[LoopView::state_position].get()] = make_node({Op::state}, {}, fresh_binder());
    }
    const auto copied = [&](NodeList originals) {
      for (NodeRef& node : originals)
        node = is_open(*node.get()) ? copies.at(node.get()) : closed ? closed(node) : node;
      return originals;
    };
    for (const Node* node : nodes) {
      if (node->op == Op::operand) copies[node] = arguments[node->attribute];
      if (node->op == Op::operand || node->op == Op::state) continue;
      NodeList operands = copied(node->operands);
      const Binder of_loop = node->op == Op::loop ? operands[LoopView::state_position]->loop : 0;
      const NodeRef copy = copies[node] = make_node(*node, std::move(operands), of_loop, node->source);
      if (made && copy->loop == 0) made(copy);
    }
    return copied(results_);
  }

 private:
  static bool is_of_loop(const Node& node) { return node.loop != 0 || node.op == Op::list; }

  [[nodiscard]] bool is_open(const Node& node) const { return open_.contains(&node); }

  [[nodiscard]] SmallVector<const Node*> open_nodes(const NodeList& roots) const {
    return nodes_under(roots, [this](const Node& node) { return is_open(node); });
  }

  /// The nodes that `roots` reach through those that are `wanted`, each after its own operands.
  static SmallVector<const Node*> nodes_under(const NodeList& roots, FunctionRef<bool(const Node&)> wanted) {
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
      if (!wanted(*visit.node) || !seen.insert(visit.node).is_new) continue;
      pending.push_back({visit.node, true});
      for (const NodeRef& operand : visit.node->operands) pending.push_back({operand.get(), false});
    }
    return order;
  }

  Binder binder_;
  NodeList results_;
  KeySet open_;  // the nodes that depend on the operands, or belong to a loop
};

}  // namespace weft::inline WEFT_ABI::detail
