// Defines the functions of memory_order.hpp.
#pragma once

#include <algorithm>

#include "weft/builders/memory_order.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The axis whose index `index` is, perhaps moved or scaled by a number, as in a slice; or -1.
inline std::int64_t axis_followed_by(const Node* index) {
  while (index->is(Primitive::add) || index->is(Primitive::subtract) || index->is(Primitive::multiply)) {
    const Node* const left = index->operands.front().get();
    const Node* const right = index->operands.back().get();
    if (left->function != 0 && right->function != 0) return -1;
    index = left->function != 0 ? left : right;
  }
  return index->op == Op::index ? std::int64_t{index->attribute} : -1;
}

WEFT_API MemoryOrder::MemoryOrder(const NodeRef& array) {
  struct Visit {
    const Node* node;
    Order axes;  // for each axis of the array that is, or has, the node: the one of `array` that it follows
  };
  const std::size_t rank = shape_of(array).size();
  while (order_.size() != rank) order_.push_back(static_cast<std::int64_t>(order_.size()));
  Order found;
  int cost = 0;
  SmallVector<Visit, 8> pending{{array.get(), order_}};
  for (int visits = 0; !pending.empty(); ++visits) {
    const Visit visit = std::move(pending.back());
    pending.pop_back();
    const Node& node = *visit.node;
    if (node.op == Op::primitive && is_floating(node.type)) cost += row_of(node.primitive()).cost;
    if (visits == 64 || cost > 8 || node.op == Op::loop) return;
    if (node.op == Op::flat_element || (is_array(node.op) && node.op != Op::generate)) {
      if (!found.empty() && found != visit.axes) return;
      found = visit.axes;
    } else if (node.op == Op::element) {
      pending.push_back({node.operands.front().get(), visit.axes});
    } else if (node.op == Op::read) {
      if (node.operands.size() <= rank) continue;  // An array of lower rank stays in cache.
      Order axes;
      for (std::size_t k = 1; k != node.operands.size(); ++k) {
        const std::int64_t own = axis_followed_by(node.operands[k].get());
        if (own < 0 || axes.contains(visit.axes[static_cast<std::size_t>(own)])) return;
        axes.push_back(visit.axes[static_cast<std::size_t>(own)]);
      }
      pending.push_back({node.operands.front().get(), std::move(axes)});
    } else {
      for (const NodeRef& operand : node.operands) {
        if (operand->function != 0 && operand->leads_to_array) pending.push_back({operand.get(), visit.axes});
      }
    }
  }
  if (!found.empty()) order_ = std::move(found);
}

WEFT_API NodeRef MemoryOrder::restored(const NodeRef& array) const {
  Order inverse;
  while (inverse.size() != order_.size()) inverse.push_back(static_cast<std::int64_t>(place_of(inverse.size())));
  return make_transpose(array, inverse);
}

}  // namespace weft::inline WEFT_ABI::detail
