// The pass that makes `generate(m.extents(), [&](auto i, auto j) { return f(m(i, j)); })` the map that it is. Its read
// then has no check, and `f` can be the epilogue of whatever makes `m`.
//
// It needs a verified program with no steps yet.
#pragma once

#include "weft/ir/rewrite.hpp"
#include "weft/ir/simplify.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The generate with an element in place of each read at its own cell of an array with its own extents.
inline Id with_own_reads(Graph& graph, Id array) {
  const GenerateView generate(graph[array]);
  const Ids shape = graph.items(generate.shape);
  const auto is_leaf = [&](Id id) { return !graph[id].open; };
  const auto is_index = [&](Id id, std::size_t axis) {
    return graph[id].op == Op::index && graph[id].attribute == axis;
  };
  const auto is_own_read = [&](Id id) {
    if (graph[id].op != Op::read || (graph[id].bits & read_guarded) == 0) return false;
    const AccessView read(graph[id]);
    std::size_t axis = 0;
    return graph.shape(read.array) == shape && read.indices.all([&](Id index) { return is_index(index, axis++); });
  };
  const Ids body = graph.reachable(generate.values, is_leaf);
  if (!body.any(is_own_read) || body.any([&](Id id) { return graph[id].op == Op::loop; })) return array;
  const auto rule = [&](Rewritten& node) {
    const Ids& in = node.operands;
    if (is_leaf(node.original)) return node.original;
    if (is_own_read(node.original))
      return graph.add({Op::element, node.operation.type, node.operation.attribute}, {in.front()});
    const bool holds = node.operation.is(Primitive::inside) && graph[in.front()].op == Op::index &&
                       shape[graph[in.front()].attribute] == in.back();
    return holds ? add_constant(graph, ScalarType::boolean, 1) : add_simplified(graph, node.operation, in);
  };
  Ids operands{generate.shape, generate.checks};
  operands.append(rewrite(graph, generate.values, rule, is_leaf));
  return graph.add(Operation(graph[array]), std::move(operands));
}

inline void find_own_reads(ArrayProgram& program) {
  replace_generates(
      program, [&](Id array) { return program.graph[array].bits == 0 ? with_own_reads(program.graph, array) : array; });
}

}  // namespace weft::inline WEFT_ABI::detail
