// Gives a Work its canonical form, so that equal work from different programs, or rounds, shares one kernel.
#pragma once

#include <algorithm>
#include <utility>

#include "weft/ir/simplify.hpp"
#include "weft/ir/verify.hpp"
#include "weft/plan/plan.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Whether an operator on elements of `width` fields gives the same graph with its operands swapped.
inline bool is_symmetric(Graph& graph, const Ids& combine, Id width) {
  std::unordered_map<Id, Id> swapped;
  for (const Id id : graph.reachable(combine)) {
    GraphNode node = graph[id];
    if (node.op == Op::operand) node.attribute = (node.attribute + width) % (2 * width);
    for (Id& operand : node.operands) operand = swapped[operand];
    swapped[id] = graph.add(node, node.operands);
  }
  return std::all_of(combine.begin(), combine.end(), [&](Id root) { return swapped[root] == root; });
}

/// A scalar of `program` that the host evaluates, as a node of `kernel`. `compact` numbers such arguments.
inline Id add_host_scalar(Graph& kernel, const Graph& program, Id scalar) {
  const GraphNode& node = program[scalar];
  return node.op == Op::constant ? add_constant(kernel, node.type, node.bits)
                                 : kernel.add({Op::argument, node.type, scalar});
}

inline Id number_in(Ids& list, Id item) {
  const auto found = std::find(list.begin(), list.end(), item);
  if (found != list.end()) return static_cast<Id>(found - list.begin());
  list.push_back(item);
  return static_cast<Id>(list.size() - 1);
}

/// Drops unused nodes, and numbers the arguments and inputs, whose host scalars and slots go into `step`.
/// `column` is replaced by the column index.
inline void compact(Work& work, Step& step, Id column = no_id) {
  const Graph old = std::exchange(work.graph, {});
  Graph& graph = work.graph;
  const Ids live = old.reachable(work.roots(), [&](Id id) { return id == column; });
  for (const Id id : live) {
    if (old[id].op == Op::load && number_in(step.inputs, old[id].attribute) == work.inputs.size())
      work.inputs.push_back(old[id].type);
  }
  Ids copies(old.size(), no_id);
  const auto copy_argument = [&](const GraphNode& node) {
    if (step.arguments.size() < max_arguments) {
      step.arguments.push_back(node.attribute);
      work.arguments.push_back(node.type);
      return graph.add({Op::argument, node.type, static_cast<Id>(step.arguments.size() - 1)});
    }
    const Ids place{add_index_constant(graph, static_cast<std::int64_t>(step.table.size())),
                    add_constant(graph, ScalarType::boolean, 1)};
    step.table.push_back(node.attribute);
    const Id word = graph.add({Op::load, ScalarType::u64, static_cast<Id>(step.inputs.size())}, place);
    return is_floating(node.type)
               ? graph.add({Op::reinterpret, node.type}, {graph.add({Op::convert, unsigned_like(node.type)}, {word})})
               : graph.add({Op::convert, node.type}, {word});
  };
  // The sizes come first, because they must be true arguments.
  for (const Id size : {work.rows, work.columns, work.results, work.segments}) {
    if (copies[size] == no_id && old[size].op == Op::argument) copies[size] = copy_argument(old[size]);
  }
  for (const Id id : live) {
    if (copies[id] != no_id) continue;
    GraphNode node = old[id];
    if (node.op == Op::load) node.attribute = number_in(step.inputs, node.attribute);
    for (Id& operand : node.operands) operand = copies[operand];
    copies[id] = id == column              ? graph.add({Op::index, ScalarType::i64, at_column})
                 : node.op == Op::argument ? copy_argument(node)
                                           : graph.add(node, node.operands);
  }
  if (!step.table.empty()) work.inputs.push_back(ScalarType::u64);
  Work::for_each_root(work, [&](Id& root) { root = copies[root]; });

  work.in_place.assign(work.inputs.size(), work.pattern == Pattern::map);
  for (Id id = 0; id != graph.size(); ++id) {
    const GraphNode& load = graph[id];
    // A guarded load may be of a shorter array.
    if (load.op == Op::load && (load.operands[0] != work.position || !graph.is_constant(load.operands[1], 1)))
      work.in_place[load.attribute] = false;
  }
  graph.seal();
  verify(graph, work.roots());
}

}  // namespace weft::inline WEFT_ABI::detail
