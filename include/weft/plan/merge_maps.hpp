// The pass that lets a fold store the array of a map that it reads, or that reads what it reads: `r = r - a * p` and
// `sum(r * r)` are then one pass over memory.
//
// It needs steps with no releases yet. The earlier of the two kernels moves down to the later one, so it guarantees
// that nothing between them reads what the earlier one stores.
#pragma once

#include <utility>

#include "weft/plan/splice.hpp"

namespace weft::inline WEFT_ABI::detail {

class MapMerger {
 public:
  explicit MapMerger(Plan& plan) : plan_(plan), host_read_(plan.slots_of_all(plan.host_reads)) {}

  void run(Block& block) {
    SmallVector<bool> absorbed(block.size());
    for (std::size_t later = 0; later != block.size(); ++later) {
      const KernelStep* const second = plain_kernel(block[later]);
      KeySet read_between;
      const auto cannot_wait = [&](const Output& output) {
        return read_between.contains(output.slot) || host_read_.contains(output.slot);
      };
      for (std::size_t earlier = later; second != nullptr && earlier-- > 0 && later - earlier < Splice::max_distance;) {
        if (absorbed[earlier] || block[earlier].as<CheckStep>() != nullptr) continue;
        const KernelStep* const first = parts_of(block[earlier]).kernel;
        // A map that moved past an update would keep the old array alive.
        if (first == nullptr || (first->purpose == KernelStep::Purpose::defaults && first->is_view())) break;
        const bool map_is_first = first->nest->as<MapPattern>() != nullptr;
        const KernelStep& map = map_is_first ? *first : *second;
        const KernelStep& fold = map_is_first ? *second : *first;
        if (plain_kernel(block[earlier]) != nullptr && !first->outputs.any(cannot_wait) && suits(map, fold)) {
          block[later] = merge(map, fold);
          absorbed[earlier] = true;
          break;
        }
        for (const Slot slot : first->inputs) read_between.insert(slot);
      }
    }
    drop_absorbed(block, absorbed);
  }

 private:
  [[nodiscard]] bool suits(const KernelStep& map, const KernelStep& fold) const {
    const Nest& cells = *map.nest;
    Nest& nest = *fold.nest;
    const FoldPattern* const pattern = nest.as<FoldPattern>();
    if (cells.as<MapPattern>() == nullptr || !cells.one_row() || pattern == nullptr || pattern->cells.count != 0 ||
        cells.graph.size() + nest.graph.size() > Splice::max_nodes)
      return false;
    if (fold.outputs.any([&](const Output& output) { return map.inputs.contains(output.slot); })) return false;
    // A loop would cost the fold its vector accesses.
    if (cells.graph.has(Op::loop)) return false;
    const Slots stored = map.output_slots();
    bool shares = false;
    for (Id id = 0; id != nest.graph.size(); ++id) {
      if (nest.graph[id].op != Op::load) continue;
      const LoadView load(nest.graph[id]);
      const auto slot = static_cast<Slot>(load.input);
      if (!stored.contains(slot) && !map.inputs.contains(slot)) continue;
      const bool own_cell = loads_at(plan_, nest, load, {at_row, at_column});
      if (!own_cell && stored.contains(slot)) return false;
      shares = shares || own_cell;
    }
    return shares;
  }

  Step merge(const KernelStep& map, const KernelStep& fold) {
    Graph& program = plan_.program.graph;
    const Nest& nest = *fold.nest;
    const FoldPattern& pattern = *nest.as<FoldPattern>();
    Splice splice(plan_, nest, nest.schedules);
    splice.require(Primitive::equal, map.nest->count_of(program, at_column),
                   add_product(program, {nest.count_of(program, at_row), nest.count_of(program, at_column)}));
    const Ids cells = splice.copy(*map.nest, map.nest->element, {no_id, splice.cell_position});
    for (std::size_t k = 0; k != cells.size(); ++k) splice.computed[map.outputs[k].slot] = cells[k];
    splice.nest.element = splice.copy(nest, nest.element, splice.own);
    splice.nest.element.append(cells);
    splice.nest.pattern = FoldPattern{{splice.copy(nest, pattern.op.combine, splice.own), pattern.op.commutes},
                                      {splice.own.row, splice.copy(nest, pattern.epilogue.values, splice.own)},
                                      {cells.size(), splice.cell_position}};
    for (const Output& output : fold.outputs) splice.add_output(output.slot);
    for (const Output& output : map.outputs) splice.add_output(output.slot);
    Block separate;
    separate.push_back({map});
    separate.push_back({fold});
    return splice.finish_in_place_of(std::move(separate));
  }

  Plan& plan_;
  KeySet host_read_;
};

inline void merge_maps_into_folds(Plan& plan) {
  MapMerger merger(plan);
  for_each_block(plan.steps, [&](Block& block) { merger.run(block); });
}

}  // namespace weft::inline WEFT_ABI::detail
