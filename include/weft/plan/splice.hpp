// Builds one Work from the Works of several steps. The passes that merge kernels share it.
#pragma once

#include <functional>
#include <unordered_map>
#include <utility>

#include "weft/plan/compaction.hpp"
#include "weft/plan/plan.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The host scalar for one of the sizes of a step's Work.
inline Id host_size(Plan& plan, const Step& step, Id Work::*which) {
  const Work& work = plan.work_of(step);
  const GraphNode& size = work.graph[work.*which];
  return size.op == Op::argument ? step.arguments[size.attribute]
                                 : add_constant(plan.program.graph, size.type, size.bits);
}

/// Whether a step always launches its Work, into memory of its own, and may be merged with others.
inline bool is_plain_kernel(const Step& step) {
  return step.kind == Step::Kind::kernel && step.table.empty() && step.views.empty() && step.factors.empty() &&
         !step.will_mutate && !step.is_barrier;
}

inline bool contains(const Ids& list, Id item) { return std::find(list.begin(), list.end(), item) != list.end(); }

/// Calls `f` on `block` and on every block within it, inner ones first.
template <std::invocable<Block&> F>
void for_each_block(Block& block, const F& f) {
  for (Step& step : block) {
    for (Block& inner : step.blocks) for_each_block(inner, f);
  }
  f(block);
}

class Splice {
 public:
  /// Kernels are not merged past this many nodes, or looked for further apart than this many steps.
  static constexpr std::size_t max_nodes = 600, max_distance = 24;

  /// What the coordinates of a Work stand for.
  using Coordinates = std::array<Id, 3>;

  Splice(Plan& plan, Pattern pattern, Id rows, Id columns)
      : plan_(plan), program_(plan.program.graph), test_(add_constant(program_, ScalarType::boolean, 1)) {
    work.pattern = pattern;
    work.rows = host(rows);
    work.columns = host(columns);
    work.results = work.rows;
    work.segments = add_index_constant(work.graph, 0);
    row = work.one_row() ? work.segments : coordinate(at_row);
    column = coordinate(at_column);
    work.position = coordinate(at_result);
    work.cell_position = add_primitive(work.graph, Primitive::add,
                                       {add_primitive(work.graph, Primitive::multiply, {row, work.columns}), column});
  }

  Id host(Id scalar) {
    const auto found = equals_.find(scalar);
    return add_host_scalar(work.graph, program_, found == equals_.end() ? scalar : found->second);
  }

  /// The merged kernel runs only where this holds of two host scalars.
  void require(Primitive relation, Id a, Id b) {
    if (relation == Primitive::equal && a == b) return;
    test_ = add_primitive(program_, Primitive::and_bits, {test_, add_primitive(program_, relation, {a, b})});
    // Then one argument can serve for both, and loads at equal positions are seen to be equal.
    if (relation == Primitive::equal && program_[a].op != Op::constant) equals_.emplace(a, b);
  }

  [[nodiscard]] Id test() const { return test_; }

  /// Copies some functions of a step's Work. With `operands`, those replace the functions' own.
  Ids copy(const Step& from, Ids roots, const Coordinates& coordinates, const Ids& operands = {}) {
    const Graph& old = plan_.work_of(from).graph;
    Ids copies(old.size(), no_id);
    for (const Id id : old.reachable(roots)) {
      GraphNode node = old[id];
      for (Id& operand : node.operands) operand = copies[operand];
      if (node.op == Op::load) node.attribute = from.inputs[node.attribute];
      copies[id] = node.op == Op::argument                       ? host(from.arguments[node.attribute])
                   : node.op == Op::index                        ? coordinates[node.attribute]
                   : node.op == Op::operand && !operands.empty() ? operands[node.attribute]
                   : node.op == Op::load && computed.contains(node.attribute)
                       ? computed.at(node.attribute)
                       : add_simplified(work.graph, node, node.operands);
    }
    for (Id& root : roots) root = copies[root];
    return roots;
  }

  void add_output(Id slot) {
    step_.outputs.push_back(slot);
    work.outputs.push_back(plan_.slot_types[slot]);
  }

  /// Numbers the Work's inputs and arguments, and gives the step that lists them. No node may be added afterwards.
  const Step& seal() {
    compact(work, step_);
    return step_;
  }

  /// Adds the sealed Work to the plan, all of whose Works are scheduled.
  Step commit() {
    step_.work = plan_.add(std::move(work));
    return std::move(step_);
  }

  /// The step that stands for `separate`.
  Step finish_in_place_of(Block separate) {
    seal();
    Step kernel = commit();
    if (program_.is_constant(test_, 1)) return kernel;
    Step merged{Step::Kind::merged, test_, {}, kernel.outputs};
    merged.blocks.push_back({std::move(kernel)});
    merged.blocks.push_back(std::move(separate));
    return merged;
  }

  Work work;
  Id row, column;
  std::unordered_map<Id, Id> computed;  // by slot: the value that takes the place of every load from it

 private:
  Id coordinate(Coordinate which) { return work.graph.add({Op::index, ScalarType::i64, which}); }

  Plan& plan_;
  Graph& program_;
  Id test_;
  Step step_{Step::Kind::kernel};
  std::unordered_map<Id, Id> equals_;
};

}  // namespace weft::inline WEFT_ABI::detail
