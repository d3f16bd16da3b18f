// A fold over all of a matrix is a fold over one long row, whose function divides each position by the matrix's width.
// No vector unit divides, so the CPU walks the matrix's own rows instead.
#pragma once

#include <utility>

#include "weft/ir/rewrite.hpp"
#include "weft/ir/simplify.hpp"
#include "weft/nest/flat_nest.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

/// Restates a fold of one row as a MatrixFoldPattern, if it divides its positions, and returns whether it does. The new
/// nest's `rows` is the old one's length over the divisor, so it serves only launches where that leaves no remainder.
inline bool cut_into_rows(const FlatNest& flat, FlatNest& nest) {
  const Graph& old = flat.graph;
  const auto divides = [&](Id id) {
    return old[id].op == Op::quotient && flat.is_coordinate(QuotientView(old[id]).position, at_column);
  };
  Id quotient = 0;
  while (quotient != old.size() && !divides(quotient)) ++quotient;
  if (!flat.one_row() || quotient == old.size()) return false;
  const GraphNode& width = old[QuotientView(old[quotient]).extent];
  if (width.op != Op::argument && width.op != Op::constant) return false;

  nest = {MatrixFoldPattern{*flat.as<FoldPattern>()},
          flat.schedules,
          {},
          flat.arguments,
          flat.inputs,
          flat.outputs,
          flat.rows,
          flat.columns,
          flat.results,
          flat.element,
          flat.in_place,
          flat.first_cell_output};
  Graph& graph = nest.graph;
  const Id row = graph.add({Op::index, ScalarType::i64, at_row});
  const Id column = graph.add({Op::index, ScalarType::i64, at_column});
  const Id columns = graph.add(width);
  const Id position =
      add_primitive(graph, Primitive::add, {add_primitive(graph, Primitive::multiply, {row, columns}), column});
  nest.set_roots(rewrite(old, flat.roots(), [&](Rewritten& node) {
    if (node.original == quotient) return row;
    if (node.operation.op == Op::residue && ResidueView(old[node.original]).quotient == quotient) return column;
    return flat.is_coordinate(node.original, at_column) ? position : node.add_to(graph);
  }));
  const Id cells = std::exchange(nest.columns, columns);
  nest.rows = graph.add({Op::primitive, ScalarType::i64, static_cast<Id>(Primitive::divide)}, {cells, columns});
  return true;
}

}  // namespace weft::inline WEFT_ABI::detail::cpu
