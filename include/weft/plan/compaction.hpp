// Gives a nest its canonical form, so that equal work from different programs, or iterations, shares one kernel.
#pragma once

#include <utility>

#include "weft/ir/index_algebra.hpp"
#include "weft/ir/rewrite.hpp"
#include "weft/ir/simplify.hpp"
#include "weft/ir/verify.hpp"
#include "weft/plan/plan.hpp"

namespace weft::inline WEFT_ABI::detail {

// While a nest is being built, the `attribute` of an `argument` is the program's host scalar, and that of a `load` is
// the slot. Compaction turns both into positions in the step's lists.

/// A scalar of `program` that the host evaluates, as a node of the kernel that is being built.
inline Id add_host_scalar(Graph& kernel, const Graph& program, Id scalar) {
  const GraphNode& node = program[scalar];
  return node.op == Op::constant ? add_constant(kernel, node.type, node.bits)
                                 : kernel.add({Op::argument, node.type, scalar});
}

/// The reverse, for a form with no atoms. It gives no_id if the form needs more than the host's scalars.
inline Id add_on_host(Graph& program, const Graph& kernel, const LinearForm& form) {
  return form.add_to(program, [&](Id id) { return kernel[id].op == Op::argument ? kernel[id].attribute : no_id; });
}

inline Id add_load(Graph& kernel, ScalarType type, Slot slot, Id position, Id guard) {
  return kernel.add({Op::load, type, static_cast<std::uint32_t>(slot)}, {position, guard});
}

inline Id add_coordinate(Graph& kernel, Coordinate which) { return kernel.add({Op::index, ScalarType::i64, which}); }

class Compaction {
 public:
  /// Drops unused nodes, and numbers the arguments and inputs, whose host scalars and slots go into `step`. The node
  /// `flat_position`, if there is one, becomes the column index.
  static void run(FlatNest& nest, KernelStep& step, Id flat_position = no_id) {
    Compaction(nest, step).copy(flat_position);
  }

 private:
  Compaction(FlatNest& nest, KernelStep& step) : nest_(nest), step_(step), old_(std::exchange(nest.graph, {})) {}

  void copy(Id flat_position) {
    Graph& graph = nest_.graph;
    const auto is_flat_position = [&](Id id) { return id == flat_position; };
    for (const Id id : old_.reachable(nest_.roots(), is_flat_position)) {
      if (old_[id].op != Op::load || step_.inputs.contains(static_cast<Slot>(old_[id].attribute))) continue;
      step_.inputs.push_back(static_cast<Slot>(old_[id].attribute));
      nest_.inputs.push_back(old_[id].type);
    }
    // The sizes come first, because they must be true arguments and not entries of the table.
    const Ranges* const ranges = nest_.parts().ranges;
    for (const Id size : {nest_.rows, nest_.columns, nest_.results, ranges != nullptr ? ranges->count : nest_.rows}) {
      if (old_[size].op == Op::argument) copy_argument(old_[size]);
    }
    const auto renumber = [&](Rewritten& node) {
      Operation& operation = node.operation;
      if (node.original == flat_position) return add_coordinate(graph, at_column);
      if (operation.op == Op::argument) return copy_argument(operation);
      if (operation.op == Op::load)
        operation.attribute = static_cast<Id>(step_.inputs.index_of(static_cast<Slot>(operation.attribute)));
      return node.add_to(graph);
    };
    nest_.set_roots(rewrite(old_, nest_.roots(), renumber, is_flat_position));
    if (!step_.table.empty()) nest_.inputs.push_back(ScalarType::u64);
    find_inputs_to_overwrite();
    const CellStores* const cells = nest_.parts().cells;
    nest_.first_cell_output = nest_.outputs.size() - (cells != nullptr ? cells->count : 0);
    graph.seal();
    verify(graph, nest_.roots());
  }

  Id copy_argument(const Operation& argument) {
    Graph& graph = nest_.graph;
    const std::size_t number = step_.arguments.index_of(argument.attribute);
    if (number < max_arguments) {
      if (number == step_.arguments.size()) {
        step_.arguments.push_back(argument.attribute);
        nest_.arguments.push_back(argument.type);
      }
      return graph.add({Op::argument, argument.type, static_cast<Id>(number)});
    }
    const Id position = add_index_constant(graph, static_cast<std::int64_t>(step_.table.size()));
    step_.table.push_back(argument.attribute);
    const Id word = graph.add({Op::load, ScalarType::u64, static_cast<Id>(step_.inputs.size())},
                              {position, add_constant(graph, ScalarType::boolean, 1)});
    if (!is_floating(argument.type)) return graph.add({Op::convert, argument.type}, {word});
    return graph.add({Op::reinterpret, argument.type},
                     {graph.add({Op::convert, unsigned_like(argument.type)}, {word})});
  }

  void find_inputs_to_overwrite() {
    const MapPattern* const map = nest_.as<MapPattern>();
    const Id stored_at = map != nullptr                        ? map->cells.position
                         : nest_.as<SweepPattern>() != nullptr ? nest_.element.back()
                                                               : no_id;
    nest_.in_place.assign(nest_.inputs.size(), stored_at != no_id);
    for (Id id = 0; stored_at != no_id && id != nest_.graph.size(); ++id) {
      if (nest_.graph[id].op != Op::load) continue;
      // A guarded load may be of a shorter array.
      const LoadView load(nest_.graph[id]);
      if (load.position != stored_at || !nest_.is_unguarded(load)) nest_.in_place[load.input] = false;
    }
    for (const Output& output : step_.outputs) {
      const std::size_t input = step_.inputs.index_of(output.slot);
      if (input != step_.inputs.size()) nest_.in_place[input] = true;
    }
  }

  FlatNest& nest_;
  KernelStep& step_;
  const Graph old_;
};

}  // namespace weft::inline WEFT_ABI::detail
