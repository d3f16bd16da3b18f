// The pass that flattens each nest. The result is canonical, so that equal nests of different programs, or steps, share
// one kernel.
//
// It needs nests whose axes have their loops. It guarantees that no step has a nest left, and that each has a flat one.
#pragma once

#include "weft/nest/indexer.hpp"
#include "weft/plan/plan.hpp"

namespace weft::inline WEFT_ABI::detail {

class Flattening {
 public:
  Flattening(Plan& plan, KernelStep& step) : plan_(plan), program_(plan.program.graph), step_(step) {}

  void run() {
    join_axes(*std::exchange(step_.nest, nullptr));
    number_parameters();
    find_inputs_to_overwrite();
    const CellStores* const cells = flat_.parts().cells;
    flat_.first_cell_output = flat_.outputs.size() - (cells != nullptr ? cells->count : 0);
    flat_.graph.seal();
    verify(flat_.graph, flat_.roots());
    step_.flat = plan_.add(std::move(flat_));
  }

 private:
  /// The axes of a loop are quotients and residues of its coordinate, which cancel wherever they make up a position.
  void join_axes(Nest& nest) {
    const Graph old = std::exchange(nest.graph, {});
    static_cast<NestBody&>(flat_) = std::move(static_cast<NestBody&>(nest));
    Indexer indexer(program_, flat_.graph, Indexer::Form::arithmetic);
    flat_.rows = indexer.host(nest.count_of(program_, at_row));
    flat_.columns = indexer.host(nest.count_of(program_, at_column));
    KeyMap<Id> indices;
    for (const Coordinate loop : all_coordinates) {
      if (const Ids extents = nest.extents_of(loop); !extents.empty())
        indexer.bind(nest, loop, flat_.graph.add({Op::index, ScalarType::i64, loop}), extents, indices);
    }
    flat_.set_roots(rewrite(old, flat_.roots(), [&](Rewritten& node) { return indexer.add(node, indices); }));
  }

  /// It also drops the nodes that are not used. The host scalars of the arguments go into the step.
  void number_parameters() {
    const Graph old = std::exchange(flat_.graph, {});
    // The sizes come first, because they must be true arguments and not entries of the table.
    const Ranges* const ranges = flat_.parts().ranges;
    for (const Id size : {flat_.rows, flat_.columns, flat_.results, ranges != nullptr ? ranges->count : flat_.rows}) {
      if (old[size].op == Op::argument) copy_argument(old[size]);
    }
    Ids roots = flat_.roots();
    roots.append(Ids{flat_.rows, flat_.columns});
    roots = rewrite(old, roots, [&](Rewritten& node) {
      Operation& operation = node.operation;
      if (operation.op == Op::argument) return copy_argument(operation);
      if (operation.op == Op::load)
        operation.attribute = static_cast<Id>(step_.inputs.index_of(static_cast<Slot>(operation.attribute)));
      return node.add_to(flat_.graph);
    });
    flat_.set_roots(roots);
    flat_.rows = roots[roots.size() - 2];
    flat_.columns = roots.back();
    for (const Slot slot : step_.inputs) flat_.inputs.push_back(plan_.slots[slot].type);
    if (!step_.table.empty()) flat_.inputs.push_back(ScalarType::u64);
  }

  Id copy_argument(const Operation& argument) {
    Graph& graph = flat_.graph;
    const std::size_t number = step_.arguments.index_of(argument.attribute);
    if (number < max_arguments) {
      if (number == step_.arguments.size()) {
        step_.arguments.push_back(argument.attribute);
        flat_.arguments.push_back(argument.type);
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
    const MapPattern* const map = flat_.as<MapPattern>();
    const Id stored_at = map != nullptr                        ? map->cells.position
                         : flat_.as<SweepPattern>() != nullptr ? flat_.element.back()
                                                               : no_id;
    // An input whose loads were all simplified away may have any length.
    flat_.in_place.assign(flat_.inputs.size(), false);
    for (Id id = 0; stored_at != no_id && id != flat_.graph.size(); ++id) {
      if (flat_.graph[id].op == Op::load) flat_.in_place[LoadView(flat_.graph[id]).input] = true;
    }
    for (Id id = 0; stored_at != no_id && id != flat_.graph.size(); ++id) {
      if (flat_.graph[id].op != Op::load) continue;
      // A guarded load may be of a shorter array.
      const LoadView load(flat_.graph[id]);
      if (load.position != stored_at || !flat_.is_unguarded(load)) flat_.in_place[load.input] = false;
    }
    for (const Output& output : step_.outputs) {
      const std::size_t input = step_.inputs.index_of(output.slot);
      if (input != step_.inputs.size()) flat_.in_place[input] = true;
    }
  }

  Plan& plan_;
  Graph& program_;
  KernelStep& step_;
  FlatNest flat_;
};

inline void flatten_nests(Plan& plan) {
  for_each_kernel(plan, [&](KernelStep& step) { Flattening(plan, step).run(); });
  plan.flat_keys = {};
}

}  // namespace weft::inline WEFT_ABI::detail
