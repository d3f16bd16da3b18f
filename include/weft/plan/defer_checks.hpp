// The pass that has kernels make the checks which read device data, so that the host need not wait for it.
//
// It moves only checks that are marked as deferrable: no access relies on those. Each becomes an array of rank 0 whose
// one element faults as the check would have, and the host is left to see that this array is launched.
#pragma once

#include "weft/ir/placement.hpp"
#include "weft/ir/rewrite.hpp"
#include "weft/ir/simplify.hpp"

namespace weft::inline WEFT_ABI::detail {

/// For each node, whether it serves only as a check of arrays, alone or in a conjunction.
inline SmallVector<bool> find_plain_checks(const Graph& graph) {
  SmallVector<bool> is_plain(graph.size(), true);
  for (Id id = graph.size(); id-- > 0;) {
    const GraphNode& node = graph[id];
    const bool passes_on = is_plain[id] && (node.op == Op::list || node.is(Primitive::and_bits));
    for (std::size_t k = 0; k != node.operands.size(); ++k) {
      if (!passes_on && !(is_array(node.op) && k == ArrayView::checks_position)) is_plain[node.operands[k]] = false;
    }
  }
  return is_plain;
}

inline void defer_checks(ArrayProgram& program) {
  Graph& graph = program.graph;
  const SmallVector<bool> is_plain = find_plain_checks(graph);
  const Placement placement(graph, program.results, Level::array);

  // The checks that are made in the same scopes, of the same data, share a kernel.
  KeyMap<Ids> groups;
  KeyMap<Id> group_of;
  for (const Id id : graph.reachable(program.results)) {
    if (!is_deferrable(graph[id]) || !is_plain[id]) continue;
    Key key(placement.homes(id).begin(), placement.homes(id).end());
    if (key.empty()) key.push_back(pair_key(no_id, id));  // It reads only inputs, and so has not been placed.
    key.push_back(no_id);
    bool suits_kernel = true;
    for (const Id below : graph.scalars_under({id})) {
      if (is_array_level(graph[below].op)) key.push_back(below);
      suits_kernel = suits_kernel && graph[below].op != Op::valid_shape;
    }
    if (!suits_kernel) continue;
    Ids& group = groups[key];
    group.push_back(id);
    group_of[id] = group.front();
  }
  if (group_of.size() == 0) return;
  KeyMap<Ids> members;
  for (const Ids& group : groups.values()) members[group.front()] = group;

  KeyMap<Id> copies;
  const auto copy_of = [&](Id scalar) {
    const auto rule = [&](Rewritten& node) {
      return copies.contains(node.original) ? copies.at(node.original) : node.add_to(graph);
    };
    return rewrite(graph, {scalar}, rule, [&](Id id) { return copies.contains(id) || graph[id].operands.empty(); })
        .front();
  };
  program.results = rewrite(graph, program.results, [&](Rewritten& node) {
    const Id* const leader = group_of.find(node.original);
    if (leader == nullptr)
      return copies[node.original] =
                 node.operands == graph[node.original].operands ? node.original : node.add_to(graph);
    if (*leader != node.original) return copies[node.original] = Id{copies.at(*leader)};
    Id all = add_constant(graph, ScalarType::boolean, 1);
    for (const Id check : members.at(*leader))
      all = add_primitive(graph, Primitive::and_bits, {all, copy_of(ChoiceView(graph[check]).test)});
    return copies[node.original] = graph.add({Op::launched}, {add_unit(graph, all)});
  });
  drop_dead_nodes(program);
}

}  // namespace weft::inline WEFT_ABI::detail
