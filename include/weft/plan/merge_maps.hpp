// Lets a fold store the array of a map that it reads, or that reads what it reads: `r = r - a * p` and `sum(r * r)` are
// then one pass.
#pragma once

#include "weft/plan/splice.hpp"

namespace weft::inline WEFT_ABI::detail {

class MapMerger {
 public:
  explicit MapMerger(Plan& plan) : plan_(plan), host_read_(plan.slots_of_all(plan.host_reads)) {}

  void run(Block& block) {
    std::vector<bool> absorbed(block.size());
    for (std::size_t later = 0; later != block.size(); ++later) {
      if (!is_plain_kernel(block[later])) continue;
      SlotSet read_between;
      const auto cannot_wait = [&](Id slot) { return read_between.contains(slot) || host_read_.contains(slot); };
      for (std::size_t number = later; number-- > 0 && later - number < Splice::max_distance;) {
        const Step& earlier = block[number];
        if (absorbed[number] || earlier.kind == Step::Kind::check) continue;
        if (earlier.kind != Step::Kind::kernel) break;
        const bool map_first = plan_.work_of(earlier).pattern == Pattern::map;
        const Step& map = map_first ? earlier : block[later];
        const Step& fold = map_first ? block[later] : earlier;
        if (is_plain_kernel(earlier) && std::none_of(earlier.outputs.begin(), earlier.outputs.end(), cannot_wait) &&
            suits(map, fold)) {
          block[later] = merge(map, fold);
          absorbed[number] = true;
          break;
        }
        read_between.insert(earlier.inputs.begin(), earlier.inputs.end());
      }
    }
    std::size_t number = 0;
    std::erase_if(block, [&](const Step&) { return absorbed[number++]; });
  }

 private:
  [[nodiscard]] bool suits(const Step& map, const Step& fold) const {
    const Work& cells = plan_.work_of(map);
    const Work& work = plan_.work_of(fold);
    if (cells.pattern != Pattern::map || !cells.one_row() || work.pattern != Pattern::fold || work.cell_outputs != 0 ||
        cells.graph.size() + work.graph.size() > Splice::max_nodes)
      return false;
    if (std::any_of(fold.outputs.begin(), fold.outputs.end(), [&](Id slot) { return contains(map.inputs, slot); }))
      return false;
    if (cells.has(Op::loop)) return false;  // it would cost the fold its vector accesses
    bool shares = false;
    for (Id id = 0; id != work.graph.size(); ++id) {
      const GraphNode& load = work.graph[id];
      if (load.op != Op::load) continue;
      const Id slot = fold.inputs[load.attribute];
      const bool own_cell = work.is_cell_position(load.operands[0]) && work.graph.is_constant(load.operands[1], 1);
      if (!own_cell && contains(map.outputs, slot)) return false;
      shares = shares || (own_cell && (contains(map.outputs, slot) || contains(map.inputs, slot)));
    }
    return shares;
  }

  Step merge(const Step& map, const Step& fold) {
    const Work& work = plan_.work_of(fold);
    const Id rows = host_size(plan_, fold, &Work::rows);
    const Id columns = host_size(plan_, fold, &Work::columns);
    Splice splice(plan_, Pattern::fold, rows, columns);
    splice.require(Primitive::equal, host_size(plan_, map, &Work::columns),
                   add_product(plan_.program.graph, {rows, columns}));
    const Ids cells = splice.copy(map, plan_.work_of(map).element, {splice.row, splice.work.cell_position, no_id});
    for (std::size_t k = 0; k != cells.size(); ++k) splice.computed[map.outputs[k]] = cells[k];

    Work& merged = splice.work;
    const Splice::Coordinates own{splice.row, splice.column, merged.position};
    merged.commutes = work.commutes;
    merged.element = splice.copy(fold, work.element, own);
    merged.combine = splice.copy(fold, work.combine, own);
    merged.finish = splice.copy(fold, work.finish, own);
    merged.element.insert(merged.element.end(), cells.begin(), cells.end());
    merged.cell_outputs = cells.size();
    for (const Step* step : {&fold, &map}) {
      for (const Id slot : step->outputs) splice.add_output(slot);
    }
    return splice.finish_in_place_of({map, fold});
  }

  Plan& plan_;
  SlotSet host_read_;
};

inline void merge_maps_into_folds(Plan& plan) {
  MapMerger merger(plan);
  for_each_block(plan.steps, [&](Block& block) { merger.run(block); });
}

}  // namespace weft::inline WEFT_ABI::detail
