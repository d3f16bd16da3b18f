// Defines the user's reshape, which tells the planner how its extents line up with those of its operand.
//
// Each number that the user gives is a host value of its own, so a plan cannot see that 6 by 2 by 2 is 6 by 4 with the
// last axis split. Where the values are known, such equations join the reshape's checks. They cannot fail, and the
// planner learns from checks which extents are equal. It then needs no division for axes that are kept or restored.
#pragma once

#include "weft/builders/arrays.hpp"
#include "weft/core/arithmetic.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The value that an extent has if its checks pass, or nothing if that is not found within `budget` nodes.
inline std::optional<Bits> presumed_value(const Node& node, int& budget) {
  if (node.operands.empty()) return fixed_value(node);
  if (--budget < 0 || is_floating(node.operands.front()->type)) return std::nullopt;
  const auto of = [&](std::size_t operand) { return presumed_value(*node.operands[operand].get(), budget); };
  if (node.op == Op::cond) {
    const Node& otherwise = *node.operands[ChoiceView::if_false_position].get();
    const bool is_check = otherwise.op == Op::convert && otherwise.operands.front()->op == Op::fail;
    const std::optional<Bits> test = is_check ? 1 : of(ChoiceView::test_position);
    return test ? of(*test != 0 ? ChoiceView::if_true_position : ChoiceView::if_false_position) : test;
  }
  if (node.op != Op::alias && node.op != Op::convert && node.op != Op::primitive) return std::nullopt;
  const ScalarType from = node.operands.front()->type;
  const std::optional<Bits> first = of(0);
  if (!first) return first;
  if (node.op != Op::primitive) return convert_scalar(node.type, from, *first);
  const std::optional<Bits> last = node.operands.size() == 1 ? first : of(1);
  return last ? std::optional(apply_primitive(node.primitive(), from, *first, *last)) : last;
}

/// Adds an equation for each run of neighbouring extents of `a` whose product is that of a run of `b`. It adds none
/// unless all the extents are known and positive, and the sizes are equal.
inline void add_equal_runs(const NodeList& a, const NodeList& b, NodeList& equations) {
  const auto running_products = [](const NodeList& shape) {
    SmallVector<Bits> products{1};
    for (const NodeRef& extent : shape) {
      int budget = 200;
      const Bits value = presumed_value(*extent.get(), budget).value_or(0);
      const bool is_usable = value != 0 && value <= max_elements / std::max<Bits>(products.back(), 1);
      products.push_back(is_usable ? products.back() * value : 0);
    }
    return products;
  };
  const SmallVector<Bits> of_a = running_products(a);
  const SmallVector<Bits> of_b = running_products(b);
  if (of_a.back() == 0 || of_a.back() != of_b.back()) return;
  for (std::size_t from_a = 0, from_b = 0, end = 1; end != of_a.size(); ++end) {
    const std::size_t match = of_b.index_of(of_a[end]);
    if (match == of_b.size() || match <= from_b) continue;
    equations.push_back(
        equals(product_of({a.begin() + from_a, a.begin() + end}), product_of({b.begin() + from_b, b.begin() + match})));
    from_a = end;
    from_b = match;
  }
}

/// The first array that a generate reads at its own position, or null.
inline const Node* read_in_place_by(const Node& generate) {
  const Node* scalar = generate.operands.back().get();
  while (scalar->op != Op::element && scalar->op != Op::flat_element) {
    const NodeRef* const next =
        scalar->operands.find_if([](const NodeRef& one) { return one->function != 0 && one->leads_to_array; });
    if (next == nullptr) return nullptr;
    scalar = next->get();
  }
  return scalar->operands.front().get();
}

WEFT_API NodeRef make_checked_reshape(const NodeRef& array, const NodeList& shape, Location where) {
  const NodeList& old = shape_of(array);
  NodeList equations;
  // An earlier reshape may be undone here, and only a generate has a use for its indices.
  constexpr int max_depth = 8;
  const NodeList* compared = nullptr;
  const Node* below = array.get();
  for (int depth = 0; depth != max_depth && below != nullptr && below->op == Op::generate; ++depth) {
    const NodeList& extents = below->operands[ArrayView::shape_position]->operands;
    if (std::exchange(compared, &extents) != &extents) add_equal_runs(shape, extents, equations);
    below = read_in_place_by(*below);
  }
  NodeRef fits = equals(product_of(old), product_of(shape));
  for (const NodeRef& equation : equations) fits = fits & equation;
  return make_reshape(array, shape, {requirement(fits, make_fail(FaultKind::unequal_sizes, where, old, shape))});
}

}  // namespace weft::inline WEFT_ABI::detail
