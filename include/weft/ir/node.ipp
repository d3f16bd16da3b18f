// Defines the functions of node.hpp that are not templates.
#pragma once

#include <algorithm>

#include "weft/core/environment.hpp"
#include "weft/core/key_map.hpp"
#include "weft/core/location.hpp"
#include "weft/ir/node.hpp"
#include "weft/ir/views.hpp"

namespace weft::inline WEFT_ABI::detail {

// Dead nodes wait in a list, so that a chain of any depth is destroyed without recursion.
[[gnu::noinline]] WEFT_API void NodeRef::release(Node* node) noexcept {
  Node* dead = nullptr;
  const auto drop = [&dead](Node* dropped) {
    if (dropped->references.fetch_sub(1, std::memory_order_acq_rel) == 1)
      dropped->next_dead = std::exchange(dead, dropped);
  };
  drop(node);
  while (dead != nullptr) {
    Node* const current = std::exchange(dead, dead->next_dead);
    for (NodeRef& operand : current->operands) {
      if (operand) drop(std::exchange(operand.node_, nullptr));
    }
    if (current->assertions) drop(std::exchange(current->assertions.node_, nullptr));
    if (Node* const validity = current->validity.load(std::memory_order_relaxed)) drop(validity);
    delete current;
  }
}

[[gnu::noinline]] WEFT_API NodeRef make_node(Operation operation, NodeList operands, Binder binder,
                                             std::shared_ptr<const Source> source) {
  const Op op = operation.op;
  Binder function = op == Op::state || op == Op::loop ? 0 : binder;
  Binder loop = op == Op::state ? binder : 0;
  Binder epoch = op == Op::state && binder == 0 ? fresh_binder() : 0;
  NodeRef assertions;
  for (const NodeRef& operand : operands) {
    if (!operand) throw_error<LifetimeError>("an expression was used after it was moved from");
    epoch = std::max(epoch, operand->epoch);
    if (operand->function != 0 && operand->function != function) {
      if (function != 0 || is_array_level(op)) throw_error<Error>(WEFT_NESTED_PARALLELISM);
      function = operand->function;
    }
    if (operand->assertions) assertions = both_checks(assertions, operand->assertions);
    if (operand->loop != 0) loop = loop == 0 ? operand->loop : std::min(loop, operand->loop);
  }
  if (op == Op::loop && loop == binder) loop = 0;
  if (op == Op::primitive && operation.site == 0 && traps_nan()) operation.site = site_number(traced_line);
  if (is_array_level(op)) {
    if (loop != 0) throw_error<Error>(WEFT_NESTED_PARALLELISM);
    function = 0;
    if (operation.site == 0) operation.site = site_number(traced_line);
    if (assertions) {
      ensure(is_array(op), "the deferred assertions of a test have not been met");
      NodeRef& checks = operands[ArrayView::checks_position];
      NodeList all = checks->operands;
      all.push_back(std::exchange(assertions, {}));
      checks = NodeRef(new Node{{Op::list}, std::move(all), 0, 0, {}, {}, epoch});
    }
  }
  return NodeRef(new Node{std::move(operation), std::move(operands), function, loop, std::move(source),
                          std::move(assertions), epoch});
}

WEFT_API NodeRef make_alias(const NodeRef& value, NodeRef assertions) {
  const Binder epoch = std::max(value->epoch, assertions ? assertions->epoch : 0);
  const Operation alias{Op::alias, value->type};
  return NodeRef(new Node{alias, {value}, value->function, value->loop, {}, std::move(assertions), epoch});
}

WEFT_API NodeRef both_checks(const NodeRef& a, const NodeRef& b) {
  if (!a || !b || a == b) return a ? a : b;
  const Operation conjunction{Op::primitive, ScalarType::boolean, static_cast<std::uint32_t>(Primitive::and_bits)};
  return NodeRef(new Node{conjunction, {a, b}, 0, 0, {}, {}, std::max(a->epoch, b->epoch)});
}

/// The arrays whose elements `array` reads.
inline SmallVector<const Node*> arrays_read_by(const Node& array) {
  SmallVector<const Node*> arrays;
  SmallVector<const Node*> pending;
  KeySet seen;
  for (std::size_t k = ArrayView::checks_position + 1; k < array.operands.size(); ++k)
    pending.push_back(array.operands[k].get());
  while (!pending.empty()) {
    const Node* const node = pending.back();
    pending.pop_back();
    if (!node->leads_to_array || !seen.insert(node).is_new) continue;
    if (is_array(node->op)) {
      arrays.push_back(node);
    } else {
      for (const NodeRef& operand : node->operands) pending.push_back(operand.get());
    }
  }
  return arrays;
}

/// The validity of each of `inputs` must be known.
inline NodeRef combine_validity(const Node& array, const SmallVector<const Node*>& inputs) {
  const NodeRef& shape = array.operands[ArrayView::shape_position];
  bool has_new_shape = array.op == Op::generate && !shape->operands.empty();
  NodeRef all;
  for (const Node* input : inputs) {
    if (const Node* const known = input->validity; known->op != Op::constant)
      all = both_checks(all, NodeRef::to(known));
    has_new_shape = has_new_shape && input->operands[ArrayView::shape_position] != shape;
  }
  for (const NodeRef& check : array.operands[ArrayView::checks_position]->operands) all = both_checks(all, check);
  if (has_new_shape) all = both_checks(all, make_node({Op::valid_shape}, shape->operands));
  return all ? all : make_node({Op::constant, ScalarType::boolean, 0, 1}, {});
}

WEFT_API NodeRef validity_of(const NodeRef& array) {
  for (SmallVector<const Node*> pending{array.get()}; !pending.empty();) {
    const Node& node = *pending.back();
    if (node.validity != nullptr) {
      pending.pop_back();
      continue;
    }
    const SmallVector<const Node*> inputs = arrays_read_by(node);
    for (const Node* input : inputs) {
      if (input->validity == nullptr) pending.push_back(input);
    }
    if (pending.back() != &node) continue;
    // Another thread may have come first, with an equal answer.
    const NodeRef found = combine_validity(node, inputs);
    if (Node* none = nullptr; node.validity.compare_exchange_strong(none, const_cast<Node*>(found.get())))
      found->references.fetch_add(1, std::memory_order_relaxed);
  }
  return NodeRef::to(array->validity);
}

}  // namespace weft::inline WEFT_ABI::detail
