// Other forms of a node, which have its value, for where the chain rule on the node itself would go wrong.
#pragma once

#include "weft/builders/arrays.hpp"
#include "weft/core/key_map.hpp"
#include "weft/transforms/autodiff/operators.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Under an operator that takes an extreme, each step would halve a tie, and the shares would follow the order in which
/// a device combines. So each such field carries how many elements have its value, and steps share by those counts.
class CountedTies {
 public:
  /// Null unless the operator takes an extreme.
  static NodeRef of(const Node& collective) {
    if (adds_or_takes_extremes(collective, float_fields(collective.fields))) return {};
    CountedTies ties(collective);
    return ties.counted_.empty() ? NodeRef() : ties.restated();
  }

 private:
  /// A scalar of the operator that is one of the two values of a field.
  struct Choice {
    Id field = no_id;
    bool has_extreme = false;
  };

  explicit CountedTies(const Node& collective) : node_(collective), width_(node_.fields.size()) {
    for (const NodeRef& value : operator_of(node_)) add(value.get());
    for (const Id field : float_fields(types_of(operator_of(node_)))) {
      const Choice choice = choice_of(operator_of(node_)[field]);
      if (choice.field == field && choice.has_extreme) counted_.push_back(field);
    }
    // Narrow counts fill a vector as the floats do.
    const NodeRef size = product_of(shape_of(node_.operands[positions_in<CombiningView>(node_).input]));
    one_ = make_constant(fixed_value(*size.get()).value_or(~Bits{0}) < 1U << 30 ? ScalarType::i32 : ScalarType::i64, 1);
  }

  [[nodiscard]] Choice choice_of(const NodeRef& scalar) const {
    return scalar->function != 0 ? choices_.at(scalar.get()) : Choice{};
  }

  [[nodiscard]] Choice find_choice(const Node& node) const {
    if (node.op == Op::operand) return {static_cast<Id>(node.attribute % width_)};
    if (converts_short_float(node)) return choice_of(node.operands.front());
    const bool takes_extreme = node.op == Op::primitive && Extreme::of(node.primitive());
    if (!takes_extreme && node.op != Op::cond) return {};
    const Choice a = choice_of(node.operands.end()[-2]);
    const Choice b = choice_of(node.operands.back());
    return a.field == b.field ? Choice{a.field, takes_extreme || a.has_extreme || b.has_extreme} : Choice{};
  }

  /// Lists the scalars under `root` that mention the operator's operands.
  void add(const Node* root) {
    for (SmallVector<const Node*> pending{root}; !pending.empty();) {
      const Node* const node = pending.back();
      if (node->function != 0 && !choices_.contains(node)) {
        for (const NodeRef& operand : node->operands) {
          if (operand->function != 0 && !choices_.contains(operand.get())) pending.push_back(operand.get());
        }
        if (pending.back() != node) continue;
        const Choice choice = find_choice(*node);
        choices_[node] = choice;
        scalars_.push_back(node);
      }
      pending.pop_back();
    }
  }

  /// The operator on elements that are followed by their counts.
  [[nodiscard]] NodeList counting_operator(Binder binder) const {
    KeyMap<NodeRef> copies;
    KeyMap<NodeRef> counts;
    const auto copy_of = [&](const NodeRef& node) { return node->function != 0 ? copies.at(node.get()) : node; };
    for (const Node* const node : scalars_) {
      NodeList operands;
      for (const NodeRef& operand : node->operands) operands.push_back(copy_of(operand));
      const std::size_t side = node->op == Op::operand ? node->attribute / width_ : 0;
      Operation operation = *node;
      operation.attribute += static_cast<std::uint32_t>(side * counted_.size());
      NodeRef copy = make_node(operation, operands,
                               node->op == Op::operand ? binder
                               : node->op == Op::loop  ? operands.front()->loop
                                                       : 0);
      if (const Id field = choices_.at(node).field; counted_.contains(field)) {
        const auto count = [&](int from_end) { return counts.at(node->operands.end()[-from_end].get()); };
        NodeRef own;
        if (node->op == Op::operand) {
          const std::size_t place = side * (width_ + counted_.size()) + width_ + counted_.index_of(field);
          own = make_node({Op::operand, one_->type, static_cast<std::uint32_t>(place)}, {}, binder);
        } else if (node->op == Op::primitive) {
          const NodeRef is_tie = equals(operands.front(), operands.back());
          const NodeRef has_lost = Extreme::of(node->primitive())->loses(operands.front(), operands.back());
          const NodeRef both = count(2) + count(1);
          const auto share = [&](int from_end) {
            return operands.end()[-from_end] *
                   (make_convert(copy->type, count(from_end)) / make_convert(copy->type, both));
          };
          own = make_cond(is_tie, both, make_cond(has_lost, count(1), count(2)));
          copy = make_surrogate(copy, make_cond(is_tie, share(2) + share(1), copy));
        } else {
          own = node->op == Op::cond ? make_cond(operands.front(), count(2), count(1)) : count(1);
        }
        counts[node] = std::move(own);
      }
      copies[node] = std::move(copy);
    }
    NodeList values;
    for (const NodeRef& value : operator_of(node_)) values.push_back(copy_of(value));
    for (const Id field : counted_) values.push_back(counts.at(operator_of(node_)[field].get()));
    return values;
  }

  [[nodiscard]] NodeRef restated() const {
    const auto with_counts = [&](NodeList element) {
      for (std::size_t k = 0; k != counted_.size(); ++k) element.insert(width_, one_);
      return element;
    };
    const Binder binder = fresh_binder();
    const auto view = positions_in<CombiningView>(node_);
    NodeList operands = node_.operands;
    operands[view.input] = make_map(operands[view.input], with_counts);
    operands[view.combine] = make_list(counting_operator(binder));
    if (node_.op == Op::permute) {
      NodeRef& defaults = operands[positions_in<PermuteView>(node_).defaults];
      defaults = make_map(defaults, with_counts);
    } else if (NodeRef& seed = operands[positions_in<SeededView>(node_).seed]; !seed->operands.empty()) {
      seed = make_list(with_counts(seed->operands));
    }
    Operation operation = node_;
    operation.fields = types_of(operands[view.combine]->operands);
    return select_fields(make_node(std::move(operation), std::move(operands), binder), 0, width_);
  }

  const Node& node_;
  std::size_t width_;
  SmallVector<const Node*> scalars_;  // operands first
  KeyMap<Choice> choices_;            // by scalar
  Ids counted_;                       // the fields that get counts
  NodeRef one_;
};

/// Where `exp(u)` overflows, a logistic function `a / (c + exp(u))` and a softplus `log(c + exp(u))` would multiply it
/// by 0. There they are differentiated as their limits are.
class OverflowingExponential {
 public:
  /// `u`, as a scalar of the function of `node`, if that is one of those; or else null.
  static NodeRef exponent_in(const Node& node) {
    if (!is_floating(node.type) ||
        (!node.is(Primitive::divide) && !node.is(Primitive::log) && !node.is(Primitive::log1p)))
      return {};
    bool is_elsewhere = false;
    const Node* term = &definition(*node.operands.back().get(), is_elsewhere);
    if (!node.is(Primitive::log1p)) {
      if (!term->is(Primitive::add)) return {};
      const std::size_t constant = fixed_value(*term->operands.front().get()) ? 0 : 1;
      if (!fixed_value(*term->operands[constant].get())) return {};
      term = &definition(*term->operands[1 - constant].get(), is_elsewhere);
    }
    if (!term->is(Primitive::exp)) return {};
    if (!is_elsewhere) return term->operands.front();
    const Node& exponent = without_short_conversions(*term->operands.front().get());
    return exponent.op == Op::element ? make_convert(node.type, make_node(exponent, exponent.operands, node.function))
                                      : NodeRef();
  }

  /// `plain` is such a node. The products with 0 keep an infinite seed from passing for a finite derivative.
  static NodeRef with_limit(const NodeRef& plain, const NodeRef& exponent) {
    const NodeRef zero = constant_like(plain, 0);
    const NodeRef overflows = equals(plain->operands.back(), make_constant(plain->type, infinity_of(plain->type)));
    const NodeRef limit = plain->is(Primitive::divide) ? (plain->operands.front() + exponent) * zero
                                                       : exponent * make_convert(plain->type, overflows);
    return make_surrogate(plain, make_cond(overflows, zero, plain) + limit);
  }

 private:
  /// The scalar that computes `value`. `is_elsewhere` is set if that is in another generate of the same extents.
  static const Node& definition(const Node& value, bool& is_elsewhere) {
    const Node* node = &without_short_conversions(value);
    for (int depth = 0; depth != 4 && node->op == Op::element && node->operands.front()->op == Op::generate; ++depth) {
      const Node& array = *node->operands.front().get();
      node =
          &without_short_conversions(*array.operands[positions_in<GenerateView>(array).values[node->attribute]].get());
      is_elsewhere = true;
    }
    return *node;
  }
};

/// Hands out each node's restatement, and keeps those alive.
class Restatements {
 public:
  /// Null if the node is differentiated as it is.
  const Node* of(const Node& node) {
    if (const NodeRef* const known = made_.find(&node)) return known->get();
    NodeRef other;
    if (node.op == Op::fold || node.op == Op::scan || node.op == Op::fold_segments || node.op == Op::scan_segments ||
        node.op == Op::permute) {
      other = CountedTies::of(node);
    } else if (const NodeRef exponent = OverflowingExponential::exponent_in(node)) {
      const NodeRef plain = make_node(node, node.operands);
      made_[plain.get()] = {};
      other = OverflowingExponential::with_limit(plain, exponent);
    }
    return other ? (made_[&node] = std::move(other)).get() : nullptr;
  }

 private:
  KeyMap<NodeRef> made_;
};

}  // namespace weft::inline WEFT_ABI::detail
