// Tells fusion which permutes `merge_permutes` will make one kernel, so that what they share need not be stored.
#pragma once

#include "weft/ir/extension.hpp"
#include "weft/plan/costs.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The arrays from which a permute computes its targets.
inline Ids sources_of_targets(const Graph& graph, const Costs& costs, Id permute) {
  Id array = collective_of(graph[permute]).needs(graph, graph[permute]).input;
  std::size_t field = graph[array].fields.size() - 1;
  Ids sources;
  while (graph[array].op == Op::generate) {
    const Id target = GenerateView(graph[array]).values[field];
    if (!is_array_access(graph[target].op)) {
      sources = costs.body({target});
      break;
    }
    array = AccessView(graph[target]).array;
    field = AccessView(graph[target]).field;
  }
  sources.erase_if([&](Id id) { return !is_array(graph[id].op); });
  return sources.empty() ? Ids{array} : sources;
}

/// It is a guess, since the merge also depends on the sizes. A wrong one only repeats some work.
inline bool are_permutes_by_one_key(const Graph& graph, const Costs& costs, Id one, Id other) {
  const auto is_permute = [&](Id id) { return graph[id].op == Op::permute && graph[id].fields.size() == 1; };
  return is_permute(one) && is_permute(other) &&
         sources_of_targets(graph, costs, one) == sources_of_targets(graph, costs, other);
}

}  // namespace weft::inline WEFT_ABI::detail
