// The pass for a test within a loop that reads an array which is then updated. Whatever the host reads it may read
// again, so that array would be copied for each update. A kernel makes the test instead, and the host reads its one
// result.
//
// It needs a verified program with no steps yet.
#pragma once

#include "weft/ir/collective_views.hpp"
#include "weft/plan/loops/loop_pass.hpp"

namespace weft::inline WEFT_ABI::detail {

inline void detach_tests(Plan& plan, const NewCollectives& collectives) {
  Graph& graph = plan.program.graph;
  if (!graph.has(Op::update)) return;
  KeySet changed;
  for (Id id = 0; id != graph.size(); ++id) {
    if (graph[id].op == Op::update) changed.insert(UpdateView(graph[id]).old_array);
    for (const Id array : graph[id].op == Op::repeat ? graph.items(LoopView(graph[id]).initial) : Ids())
      changed.insert(array);
  }
  const auto reads_changed = [&](Id id) {
    if (graph[id].op != Op::read) return false;
    const Id array = AccessView(graph[id]).array;
    return changed.contains(array) && graph.rank(array) != 0 && !graph[array].loops.empty();
  };
  const auto is_settled = [&](Id id) {
    return is_array_level(graph[id].op) || graph[id].op == Op::extent || !graph[id].reaches_arrays;
  };
  std::optional<LoopPass> pass;
  for (Id id = 0, end = graph.size(); id != end; ++id) {
    GraphNode node = graph[id];
    if (node.op != Op::repeat && (node.op != Op::branch || node.bits != 0)) continue;
    Id& test = node.operands[node.op == Op::repeat ? std::size_t{LoopView::test_position}
                                                   : std::size_t{ChoiceView::test_position}];
    if (!graph.reachable({test}, is_settled).any(reads_changed)) continue;
    if (!pass) pass.emplace(plan, collectives);
    test = pass->read(pass->generate({}, {test}), 0, {}, 0);
    pass->replace(id, graph.add(Operation(node), node.operands));
  }
  if (pass) pass->finish();
}

}  // namespace weft::inline WEFT_ABI::detail
