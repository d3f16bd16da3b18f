// Defines the functions of node.hpp that are not templates.
#pragma once

#include <algorithm>

#include "weft/ir/node.hpp"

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
    delete current;
  }
}

[[gnu::noinline]] WEFT_API NodeRef make_node(Operation operation, NodeList operands, Binder binder,
                                             std::shared_ptr<const Source> source) {
  const Op op = operation.op;
  Binder function = op == Op::state || op == Op::loop ? 0 : binder;
  Binder loop = op == Op::state ? binder : 0;
  for (const NodeRef& operand : operands) {
    if (!operand) throw_error<LifetimeError>("an expression was used after it was moved from");
    if (operand->function != 0 && operand->function != function) {
      if (function != 0 || is_array_level(op)) throw_error<Error>(WEFT_NESTED_PARALLELISM);
      function = operand->function;
    }
    if (operand->loop != 0) loop = loop == 0 ? operand->loop : std::min(loop, operand->loop);
  }
  if (op == Op::loop && loop == binder) loop = 0;
  if (is_array_level(op)) {
    if (loop != 0) throw_error<Error>(WEFT_NESTED_PARALLELISM);
    function = 0;
  }
  return NodeRef(new Node{std::move(operation), std::move(operands), function, loop, std::move(source)});
}

}  // namespace weft::inline WEFT_ABI::detail
