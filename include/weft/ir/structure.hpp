// What can be told of a whole program from its graph.
#pragma once

#include <utility>

#include "weft/core/hash.hpp"
#include "weft/ir/graph.hpp"
#include "weft/ir/node.hpp"

namespace weft::inline WEFT_ABI::detail {

/// It is the same in every process, and for any host values and sources.
inline std::uint64_t hash_of_structure(const ArrayProgram& program, std::uint64_t context) {
  for (Id id = 0; id != program.graph.size(); ++id) {
    const GraphNode& node = program.graph[id];
    // Each process numbers its hand-written kernels as it meets them, so they count by name.
    Operation operation = node;
    Key key = node.op == Op::call ? text_key(program.kernels.at(std::exchange(operation.bits, 0))->name()) : Key();
    append_key(key, operation, node.operands.data(), node.operands.size());
    for (const std::uint64_t word : key) context = mixed(context, word);
  }
  for (const Id result : program.results) context = mixed(context, result);
  return context;
}

/// By node: the site of the first operation that uses it, for one that cannot learn its own caller's line.
inline Ids sites_of_users(const Graph& graph) {
  Ids sites(graph.size());
  for (Id id = graph.size(); id-- > 0;) {
    const std::uint32_t site = graph[id].site != 0 ? graph[id].site : sites[id];
    for (const Id operand : graph[id].operands) sites[operand] = site != 0 ? site : sites[operand];
  }
  return sites;
}

}  // namespace weft::inline WEFT_ABI::detail
