// Builds one nest from the nests of several steps. The passes that merge kernels share it.
#pragma once

#include <array>
#include <utility>

#include "weft/plan/compaction.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The step's kernel if it is always launched, into memory of its own, and may be merged with others; else null.
inline const KernelStep* plain_kernel(const Step& step) {
  const KernelStep* const kernel = step.as<KernelStep>();
  const bool is_plain = kernel != nullptr && kernel->table.empty() && !kernel->is_view() &&
                        kernel->purpose == KernelStep::Purpose::ordinary;
  return is_plain ? kernel : nullptr;
}

/// The host scalar for a node of a step's nest that is an argument or a constant.
inline Id host_scalar(Plan& plan, const KernelStep& step, Id node) {
  const GraphNode& scalar = plan.nest_of(step).graph[node];
  return scalar.op == Op::argument ? step.arguments[scalar.attribute]
                                   : add_constant(plan.program.graph, scalar.type, scalar.bits);
}

inline Id host_size(Plan& plan, const KernelStep& step, Id FlatNest::*which) {
  return host_scalar(plan, step, plan.nest_of(step).*which);
}

/// Drops the steps of `block` whose flag in `absorbed` is set.
inline void drop_absorbed(Block& block, const SmallVector<bool>& absorbed) {
  std::size_t number = 0;
  block.erase_if([&](const Step& /*step*/) { return absorbed[number++]; });
}

class Splice {
 public:
  /// Kernels are not merged past this many nodes, or looked for further apart than this many steps.
  static constexpr std::size_t max_nodes = 600, max_distance = 24;

  /// What at_row, at_column and at_result stand for in a nest that is being copied.
  using Coordinates = std::array<Id, 3>;

  /// `rows` and `columns` are host scalars.
  Splice(Plan& plan, const Schedules* schedules, Id rows, Id columns)
      : plan_(plan), program_(plan.program.graph), test_(add_constant(program_, ScalarType::boolean, 1)) {
    nest.schedules = schedules;
    nest.rows = host(rows);
    nest.columns = host(columns);
    nest.results = nest.rows;
    row = nest.one_row() ? add_index_constant(nest.graph, 0) : add_coordinate(nest.graph, at_row);
    column = add_coordinate(nest.graph, at_column);
    result = add_coordinate(nest.graph, at_result);
    cell_position = add_primitive(nest.graph, Primitive::add,
                                  {add_primitive(nest.graph, Primitive::multiply, {row, nest.columns}), column});
  }

  Id host(Id scalar) {
    const Id* const equal = equals_.find(scalar);
    return add_host_scalar(nest.graph, program_, equal != nullptr ? *equal : scalar);
  }

  /// The merged kernel runs only where `relation` holds of two host scalars.
  [[gnu::noinline]] void require(Primitive relation, Id a, Id b) {
    if (relation == Primitive::equal && a == b) return;
    test_ = add_primitive(program_, Primitive::and_bits, {test_, add_primitive(program_, relation, {a, b})});
    // Then one argument can serve for both, and loads at equal positions are seen to be equal.
    if (relation == Primitive::equal && program_[a].op != Op::constant) equals_.find_or_add(a, b);
  }

  [[nodiscard]] Id test() const { return test_; }

  /// Copies some functions of a step's nest. If there are `operands`, they replace the functions' own.
  [[gnu::noinline]] Ids copy(const KernelStep& from, const Ids& roots, const Coordinates& coordinates,
                             const Ids& operands = {}) {
    return rewrite(plan_.nest_of(from).graph, roots, [&](Rewritten& node) {
      Operation& operation = node.operation;
      if (operation.op == Op::argument) return host(from.arguments[operation.attribute]);
      if (operation.op == Op::index) return coordinates[operation.attribute];
      if (operation.op == Op::operand && !operands.empty()) return operands[operation.attribute];
      if (operation.op == Op::load) {
        const Slot slot = from.inputs[operation.attribute];
        if (const Id* const value = computed.find(slot)) return *value;
        operation.attribute = static_cast<std::uint32_t>(slot);
      }
      return add_simplified(nest.graph, operation, node.operands);
    });
  }

  void add_output(Slot slot, Output::Kind kind = Output::Kind::fresh) {
    step_.outputs.push_back({slot, kind});
    nest.outputs.push_back(plan_.slots[slot].type);
  }

  /// Numbers the nest's inputs and arguments, and gives the step that lists them. No node may be added afterwards.
  const KernelStep& seal() {
    Compaction::run(nest, step_);
    return step_;
  }

  /// Adds the sealed nest to the plan.
  KernelStep commit() {
    step_.nest = plan_.add(std::move(nest));
    return std::move(step_);
  }

  /// The step that stands for `separate`.
  Step finish_in_place_of(Block separate) {
    const Slots outputs = seal().output_slots();
    if (program_.is_constant(test_, 1)) return {commit()};
    AlternativesStep alternatives{test_, {}, std::move(separate), outputs};
    alternatives.merged.push_back({commit()});
    return {std::move(alternatives)};
  }

  FlatNest nest;
  Id row, column, result, cell_position;  // nodes of the new nest
  KeyMap<Id> computed;                    // by slot, the value that takes the place of every load from it

 private:
  Plan& plan_;
  Graph& program_;
  Id test_;
  KernelStep step_;
  KeyMap<Id> equals_;
};

}  // namespace weft::inline WEFT_ABI::detail
