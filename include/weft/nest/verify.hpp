// Checks that a nest is well formed.
#pragma once

#include "weft/ir/verify.hpp"
#include "weft/nest/print.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Throws an InternalError that says what is wrong, and shows the nest.
[[gnu::noinline]] inline void verify(const Nest& nest, const Graph& program) {
  const auto require = [&](bool holds, const char* otherwise) {
    if (!holds) throw_error<InternalError>("ill-formed nest: {}\n{}", otherwise, format_nest(nest, 2));
  };
  const auto is_host_scalar = [&](Id id, ScalarType type) {
    return id < program.size() && is_scalar(program[id].op) && program[id].type == type && !program[id].open;
  };
  verify(nest.graph, nest.roots());
  for (const NestAxis& axis : nest.axes) {
    require(&nest.axes[nest.place_of(axis.number)] == &axis, "two axes have one number");
    require(is_host_scalar(axis.extent, ScalarType::i64), "an extent is no index that the host knows");
  }

  Ids loops;  // by node, a bit for each loop that it depends on
  for (Id id = 0; id != nest.graph.size(); ++id) {
    const GraphNode& node = nest.graph[id];
    Id& own = loops.push_back(0);
    for (const Id operand : node.operands) own |= loops[operand];
    require(node.op != Op::argument || is_host_scalar(node.attribute, node.type), "an argument depends on the cell");
    if (node.op != Op::index) continue;
    require(nest.place_of(node.attribute) != nest.axes.size(), "an index is of no axis");
    own = 1U << nest.axes[nest.place_of(node.attribute)].loop;
  }
  const PatternParts parts = nest.parts();
  require(loops[nest.results] == 0 && (parts.ranges == nullptr || loops[parts.ranges->count] == 0),
          "a size depends on the cell");
  require(parts.op == nullptr || parts.op->combine.all([&](Id id) { return loops[id] == 0; }),
          "an operator depends on the cell");
  if (nest.as<FoldPattern>() == nullptr) return;
  const auto is_of_row = [&](Id id) { return (loops[id] & ~(1U << at_row)) == 0; };
  require(is_of_row(parts.epilogue->position) && parts.epilogue->values.all(is_of_row),
          "a fold's result depends on an axis that it folds");
}

}  // namespace weft::inline WEFT_ABI::detail
