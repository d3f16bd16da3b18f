// A program as a distributed device keeps it. It is sharded anew in each run, when its sizes are known.
#pragma once

#include <utility>

#include "weft/distribution/rules/sorts.hpp"
#include "weft/ir/placement.hpp"
#include "weft/ir/structure.hpp"
#include "weft/ir/trace.hpp"
#include "weft/ir/verify.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

struct Program {
  /// A radix sort, which is sharded as a whole and not pass by pass.
  struct Sort {
    Id elements;
    Sorter::Order order;
  };

  Program(const Trace& trace, const Options& chosen) : options(chosen) {
    KeyMap<Id> ids;
    code = trace.program([&](const Node& node, Id id) {
      if (is_array(node.op)) ids[&node] = id;
      if (!has_sort_origin(node)) return;
      const auto& origin = static_cast<const SortOrigin&>(*node.source);
      using Direction = Sorter::Order::Direction;
      sorts[id] = {ids.at(origin.elements),
                   {origin.keys->fields.size(), origin.descending ? Direction::descending : Direction::ascending}};
    });
    const Graph& graph = code.graph;
    verify(graph, code.results);
    static_cast<void>(Placement(graph, code.results, Level::array));  // It refuses what is nested past the limit.
    code.graph.seal();
    value_types.resize(trace.host_values().size());
    is_site.resize(trace.host_values().size());
    structure = hash_of_structure(code, options_key(options));
    for (Id id = 0; id != graph.size(); ++id) note(id);
  }

  ArrayProgram code;
  Options options;
  KeyMap<Sort> sorts;  // by their last node
  KeySet static_extents;
  std::uint64_t structure = 0;
  Fields value_types;
  /// By host value: whether it only names a place in the source. Each process numbers those as it meets them.
  SmallVector<bool> is_site;
  Ids sources;  // in the order of their bindings

 private:
  void note(Id id) {
    const Graph& graph = code.graph;
    const GraphNode& node = graph[id];
    if (node.op == Op::host_value) value_types[node.bits] = node.type;
    if (node.op == Op::source) sources.push_back(id);
    if (node.op == Op::fail && graph[node.operands.front()].op == Op::host_value)
      is_site[graph[node.operands.front()].bits] = true;
    if (is_array(node.op)) {
      for (const Id extent : graph.items(ArrayView(node).shape)) {
        if (graph[extent].op == Op::constant) static_extents.insert(graph[extent].bits);
      }
    }
  }
};

}  // namespace weft::inline WEFT_ABI::detail::distribution
