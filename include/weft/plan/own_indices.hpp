// Drops the checks of reads at a nest's own indices, as in `generate(shape, [&](auto i, auto j) { return m(i, j); })`,
// so that a pass which merges nests sees them to be at the cell. The merged kernel then relies on the extents instead.
#pragma once

#include "weft/plan/splice.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The tests that only keep a fault or a load from happening.
inline KeySet guards_in(const Graph& graph) {
  KeySet guards;
  for (Id id = 0; id != graph.size(); ++id) {
    if (graph[id].op == Op::load) guards.insert(LoadView(graph[id]).guard);
    if (graph[id].op != Op::cond || !graph[ChoiceView(graph[id]).if_false].effects) continue;
    const auto is_whole_test = [&](Id test) { return !graph[test].is(Primitive::and_bits); };
    for (const Id test : graph.reachable({ChoiceView(graph[id]).test}, is_whole_test)) guards.insert(test);
  }
  return guards;
}

/// Gives what must hold of the extents for the changed nest to be right.
[[gnu::noinline]] inline SmallVector<Relation> trust_own_indices(Graph& program, Nest& nest) {
  SmallVector<Relation> needed;
  Graph& graph = nest.graph;
  if (!graph.has(Op::fail)) return needed;
  Indexer indexer(program, graph);
  const KeySet guards = guards_in(graph);
  const auto extent_of = [&](Id index) { return nest.axes[nest.place_of(graph[index].attribute)].extent; };
  const auto is_index = [&](Id id) { return graph[id].op == Op::index; };
  // A position of plain indices is below the product of their extents, if those are the extents of its array.
  const auto end_of = [&](Id position) {
    if (graph[position].op != Op::subscript) return is_index(position) ? extent_of(position) : no_id;
    const SubscriptView subscript(graph[position]);
    if (!subscript.indices.all(is_index)) return no_id;
    Ids extents{extent_of(subscript.indices.front())};
    for (const Id extent : subscript.inner_extents) extents.push_back(indexer.scalar_of(extent));
    for (std::size_t k = 1; k != extents.size(); ++k) {
      if (extents[k] != extent_of(subscript.indices[k])) return no_id;
    }
    return add_product(program, extents);
  };
  KeySet checked;  // pairs of an index and a bound
  for (Id id = 0; id != graph.size(); ++id) {
    if (graph[id].is(Primitive::inside) && guards.contains(id))
      checked.insert(pair_key(graph[id].operands.front(), graph[id].operands.back()));
  }
  nest.set_roots(rewrite(graph, nest.roots(), [&](Rewritten& node) {
    Ids& in = node.operands;
    if (node.operation.is(Primitive::inside) && guards.contains(node.original) &&
        indexer.scalar_of(in.back()) != no_id) {
      const Id end = end_of(in.front());
      if (end != no_id) needed.push_back({Primitive::less_equal, end, indexer.scalar_of(in.back())});
      if (end != no_id) return add_constant(graph, ScalarType::boolean, 1);
    }
    for (std::size_t k = 1; node.operation.op == Op::subscript && k < in.size(); k += 2) {
      if (!is_index(in[k + 1]) || !checked.contains(pair_key(in[k + 1], in[k]))) continue;
      needed.push_back({Primitive::equal, indexer.scalar_of(in[k]), extent_of(in[k + 1])});
      in[k] = indexer.host(extent_of(in[k + 1]));
    }
    return add_simplified(graph, node.operation, in);
  }));
  nest.prune();
  return needed;
}

}  // namespace weft::inline WEFT_ABI::detail
