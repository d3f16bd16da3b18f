// Copies the nodes of a finished program under a rule, on their way to the engine.
#pragma once

#include <utility>

#include "weft/ir/trace.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Gives what takes the place of `original`. The operands of `copy` have been replaced already.
using NodeRule = FunctionRef<NodeRef(const Node& original, NodeRef copy)>;

/// Applies `rule` once to each node of `trace`, and gives what its `roots` have become. Sources and host values keep
/// their identity. The copies have no deferred assertions, since each array has made those its checks.
inline NodeList rewrite_nodes(const Trace& trace, const NodeList& roots, NodeRule rule) {
  KeyMap<NodeRef> copies;
  for (const Node* const node : trace.nodes()) {
    NodeList operands;
    for (const NodeRef& operand : node->operands) operands.push_back(copies.at(operand.get()));
    NodeRef copy = NodeRef::to(node);
    if (!operands.empty() && node->op != Op::source) {
      // What a sort or a product was made from is no longer a part of the program.
      copy = NodeRef(new Node{*node,
                              std::move(operands),
                              node->function,
                              node->loop,
                              node->op == Op::call ? node->source : nullptr,
                              {},
                              node->epoch});
    }
    copy = rule(*node, std::move(copy));
    copies[node] = std::move(copy);
  }
  NodeList results;
  for (const NodeRef& root : roots) results.push_back(copies.at(root.get()));
  return results;
}

}  // namespace weft::inline WEFT_ABI::detail
