// The one way to copy a graph: node by node, operands first, under a rule that says what each node becomes.
#pragma once

#include <utility>

#include "weft/ir/graph.hpp"

namespace weft::inline WEFT_ABI::detail {

/// A node on its way to the new graph. Its operands are already those of the new graph, unless it is a leaf.
struct Rewritten {
  Id original;
  Operation operation;
  Ids operands;

  /// Adds the node as it now stands.
  Id add_to(Graph& graph) { return graph.add(std::move(operation), std::move(operands)); }
};

/// Gives the node of the new graph that takes the place of an old one. It may add any nodes there.
using RewriteRule = FunctionRef<Id(Rewritten&)>;

/// Applies `rule` once to each node that `roots` reach, and gives what the roots have become. The rule may add to
/// `from` itself. It is called for a node of which `is_leaf` holds, but not for what only such nodes lead to.
[[gnu::noinline]] inline Ids rewrite(const Graph& from, Ids roots, RewriteRule rule,
                                     Graph::Predicate is_leaf = nullptr) {
  KeyMap<Id> replacements;
  for (const Id id : from.reachable(roots, is_leaf)) {
    Rewritten node{id, from[id], {}};
    if (!is_leaf || !is_leaf(id)) {
      for (const Id operand : from[id].operands) node.operands.push_back(replacements.at(operand));
    }
    const Id replacement = rule(node);
    replacements[id] = replacement;
  }
  for (Id& root : roots) root = replacements.at(root);
  return roots;
}

/// For after a rewrite within one graph, since the analyses count every node as a user of its operands.
inline void drop_dead_nodes(ArrayProgram& program) {
  Graph live;
  program.results = rewrite(program.graph, program.results, [&](Rewritten& node) { return node.add_to(live); });
  program.graph = std::move(live);
}

/// Offers each generate to `replace`, after its operands have been replaced. That gives it back, or adds another.
[[gnu::noinline]] inline void replace_generates(ArrayProgram& program, FunctionRef<Id(Id)> replace) {
  Graph& graph = program.graph;
  const Id size_before = graph.size();
  program.results = rewrite(graph, program.results, [&](Rewritten& node) {
    const Id copy = node.operands == graph[node.original].operands ? node.original : node.add_to(graph);
    return graph[copy].op == Op::generate ? replace(copy) : copy;
  });
  if (graph.size() != size_before) drop_dead_nodes(program);
}

}  // namespace weft::inline WEFT_ABI::detail
