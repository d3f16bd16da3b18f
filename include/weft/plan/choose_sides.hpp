// The pass that keeps one side of each branch between two algorithms, so that the later passes see only the one that
// will run: a library's or weft's own, and that for small arrays or that for large ones.
//
// It needs a verified program with no steps yet.
#pragma once

#include "weft/plan/loops/loop_pass.hpp"

namespace weft::inline WEFT_ABI::detail {

/// `takes` says whether the device's library is to make a `call`.
inline void choose_sides(Plan& plan, FunctionRef<bool(SteadyValues&, Id)> takes) {
  static constexpr NewCollectives none{nullptr};
  LoopPass pass(plan, none);
  const Graph& graph = pass.graph;
  for (Id id = 0; id != pass.old_size; ++id) {
    if (graph[id].op != Op::branch || pass.placement.homes(id).empty()) continue;
    const ChoiceView branch(graph[id]);
    if (graph[id].bits == branch_offers_library) {
      const Id side = pass.placement.scope_of_operand(id, ChoiceView::if_true_position, pass.home_of(id));
      // A `vmap` that shares an operand puts the call in a loop, and weft's own algorithm then does better.
      Ids calls = pass.arrays_in(side);
      calls.erase_if([&](Id one) { return graph[one].op != Op::call; });
      pass.replace(id, branch.side(!calls.empty() && calls.all([&](Id call) { return takes(pass, call); })));
    } else if (graph[id].bits == branch_is_by_size) {
      if (const std::optional<std::int64_t> known = pass.value(pass.steady(branch.test)))
        pass.replace(id, branch.side(*known != 0));
    }
  }
  pass.finish();
}

}  // namespace weft::inline WEFT_ABI::detail
