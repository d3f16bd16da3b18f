// A fold over all of a matrix is a fold over one long row, whose function divides each position by the matrix's width.
// No vector unit divides, so the CPU walks the matrix's own rows instead.
#pragma once

#include <memory>

#include "weft/ir/simplify.hpp"
#include "weft/plan/work.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

/// The same fold as a `whole` one; or null, if it does not divide its positions.
inline std::shared_ptr<const Work> cut_into_rows(const Work& flat) {
  const Graph& old = flat.graph;
  const auto divides = [&](Id id) {
    return old[id].op == Op::quotient && flat.is_coordinate(old[id].operands[0], at_column);
  };
  Id quotient = 0;
  while (quotient != old.size() && !divides(quotient)) ++quotient;
  if (flat.pattern != Pattern::fold || !flat.one_row() || quotient == old.size()) return nullptr;
  const Id width = old[quotient].operands[1];
  if (old[width].op != Op::argument && old[width].op != Op::constant) return nullptr;

  Work work = flat;
  Graph& graph = work.graph = {};
  const Id row = graph.add({Op::index, ScalarType::i64, at_row});
  const Id column = graph.add({Op::index, ScalarType::i64, at_column});
  const Id columns = graph.add(old[width]);
  const Id position =
      add_primitive(graph, Primitive::add, {add_primitive(graph, Primitive::multiply, {row, columns}), column});
  Ids copies(old.size());
  for (Id id = 0; id != old.size(); ++id) {
    Ids operands = old[id].operands;
    const bool is_residue = old[id].op == Op::residue && operands[2] == quotient;
    for (Id& operand : operands) operand = copies[operand];
    copies[id] = id == quotient                      ? row
                 : is_residue                        ? column
                 : flat.is_coordinate(id, at_column) ? position
                                                     : graph.add(old[id], std::move(operands));
  }
  Work::for_each_root(work, [&](Id& root) { root = copies[root]; });
  work.whole = true;
  work.rows = std::exchange(work.columns, columns);
  return std::make_shared<const Work>(std::move(work));
}

}  // namespace weft::inline WEFT_ABI::detail::cpu
