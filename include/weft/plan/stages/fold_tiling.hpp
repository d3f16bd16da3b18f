// The tile of a fold, in which the fold also stores the array of a map that it reads, or that reads what it reads:
// `r = r - a * p` and `sum(r * r)` are then one pass over memory.
#pragma once

#include <utility>

#include "weft/plan/stages/tiling.hpp"

namespace weft::inline WEFT_ABI::detail {

class FoldTiling final : public Tiling {
 public:
  explicit FoldTiling(Plan& plan) : plan_(plan) {}

  [[nodiscard]] std::size_t placements(const KernelStep& /*consumer*/) const override { return 1; }

  std::optional<TileStage> admit(const TilePlan& tile, const KernelStep& step, Grain wanted) override {
    const Nest& nest = *step.nest;
    const bool is_fold = nest.as<FoldPattern>() != nullptr && nest.as<FoldPattern>()->cells.count == 0;
    // A loop would cost the fold its vector accesses.
    const bool is_map = nest.as<MapPattern>() != nullptr && nest.one_row() && !nest.graph.has(Op::loop);
    const TileStage stage{&step, step.nest, is_fold ? Grain::row : Grain::cell};
    const bool suits_partner = tile.stages.all([&](const TileStage& partner) {
      return partner.grain != stage.grain && nest.graph.size() + partner.nest->graph.size() <= Tunings::merged_nodes;
    });
    return (is_map || (is_fold && wanted == Grain::unread)) && suits_partner ? std::optional(stage) : std::nullopt;
  }

  Grain grain_of(const TilePlan& /*tile*/, const TileStage& stage, const LoadView& load) override {
    return loads_at(plan_, *stage.nest, load, {at_row, at_column}) ? Grain::cell : Grain::far;
  }

  std::optional<Merged> merge(const TilePlan& tile) override {
    const bool is_map_first = tile.stages.front().grain == Grain::cell;
    const KernelStep& map = *(is_map_first ? tile.stages.front() : tile.stages.back()).step;
    const KernelStep& fold = *(is_map_first ? tile.stages.back() : tile.stages.front()).step;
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
    return Merged{splice.finish_in_place_of(tile.separate())};
  }

 private:
  Plan& plan_;
};

}  // namespace weft::inline WEFT_ABI::detail
