// Finds the indices of a factor that a block keeps in a table, so that an element costs only a few instructions.
//
// Where the terms stand for several axes, as those of a convolution do, their indices take divisions. But most indices
// are a sum of what follows the line and what follows the term. A thread keeps its lines, so it computes the first part
// once. The block computes the second once for each term, in the table. An element then adds the two, in 32 bits.
#pragma once

#include "weft/algorithms/product/tensor_factor.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

/// Each is a function of the line plus one of the term, and fits 32 bits. There are none unless a term takes a
/// division.
inline Ids tabulated_indices(const Graph& graph, const TensorFactor& factor, const Findings& findings) {
  constexpr std::size_t most_indices = 8;
  SmallVector<bool> is_separable(graph.size());
  const auto moves = [&](Id id) { return factor.follows(id, factor.line) || factor.follows(id, factor.term); };
  for (const Id id : graph.reachable({factor.value})) {
    const GraphNode& node = graph[id];
    const bool is_linear = node.is(Primitive::add) || node.is(Primitive::subtract) || node.is(Primitive::negate) ||
                           (node.is(Primitive::multiply) && !node.operands.all(moves)) ||
                           (node.op == Op::neighbour && NeighbourView(node).edge == Edge::none);
    is_separable[id] = node.type == ScalarType::i64 && !node.effects &&
                       (!factor.follows(id, factor.line) || !factor.follows(id, factor.term) ||
                        (is_linear && node.operands.all([&](Id operand) { return is_separable[operand]; })));
  }
  const auto is_wanted = [&](Id id) {
    return is_separable[id] && factor.follows(id, factor.term) && findings.fits[id] != 0;
  };
  Ids indices = graph.reachable({factor.value}, [&](Id id) {
    return is_wanted(id) || findings.has(id, Findings::holds) || graph[id].op == Op::fail;
  });
  indices.erase_if([&](Id id) { return !is_wanted(id); });
  const bool divides = graph.reachable(indices).any([&](Id id) {
    return factor.follows(id, factor.term) && (graph[id].op == Op::quotient || is_integer_division(graph[id]));
  });
  return divides && indices.size() <= most_indices ? indices : Ids{};
}

}  // namespace weft::inline WEFT_ABI::detail::gpu
