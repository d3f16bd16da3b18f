// A GPU's tile with a halo, for a graph of stencils and maps. The cells of the halo are computed by several blocks.
#pragma once

#include "weft/plan/stages/staged_nest.hpp"
#include "weft/plan/stages/tiling.hpp"

namespace weft::inline WEFT_ABI::detail {

class HaloTiling final : public Tiling {
 public:
  HaloTiling(Plan& plan, const Schedules& schedules)
      : plan_(plan), program_(plan.program.graph), schedules_(schedules), values_(plan) {}

  [[nodiscard]] std::size_t placements(const KernelStep& consumer) const override {
    const auto is_made_by_map = [this](Slot slot) {
      return plan_.slots[slot].array != no_id && program_[plan_.slots[slot].array].op == Op::generate;
    };
    return consumer.inputs.any(is_made_by_map) ? 1 : 0;
  }

  std::optional<TileStage> admit(const TilePlan& tile, const KernelStep& step, Grain wanted) override {
    const Nest& nest = *step.nest;
    if (nest.as<MapPattern>() == nullptr || !is_harmless(nest) || tile.stages.size() == Tunings::most_stages ||
        (!tile.stages.empty() && (wanted != Grain::cell || nest.axes.size() != tile.stages.back().nest->axes.size())))
      return std::nullopt;
    return TileStage{&step, with_stencils(values_, step.nest, plan_.tunings.fewest_staged_cells), Grain::cell};
  }

  Grain grain_of(const TilePlan& /*tile*/, const TileStage& stage, const LoadView& load) override {
    return as_tap(*stage.nest, load) ? Grain::cell : Grain::far;
  }

  std::optional<Merged> merge(const TilePlan& tile) override {
    if (!tile.stages.any([](const TileStage& stage) { return stage.nest->graph.has(Op::neighbour); }))
      return std::nullopt;
    StagedNest staged(values_, widest_extents(tile), schedules_);
    Slots outputs;
    for (const TileStage& stage : tile.stages) {
      if (!staged.add_map(*stage.nest, stage.step->output_slots())) return std::nullopt;
      for (const Slot slot : stage.step->output_slots()) {
        if (tile.stored.contains(slot)) outputs.push_back(slot);
      }
    }
    const std::optional<double> repeated = staged.store(outputs, outputs) ? staged.repeated_additions() : std::nullopt;
    if (!repeated) return std::nullopt;
    staged.splice.require(Primitive::less_equal, add_index_constant(program_, plan_.tunings.fewest_staged_cells),
                          add_product(program_, staged.shape));
    if (staged.shape.size() > 1) staged.require_wide_planes();
    staged.splice.nest.pattern = staged.pattern;
    return Merged{staged.splice.finish_in_place_of(tile.separate()), *repeated};
  }

 private:
  /// A stencil with no boundary makes a smaller array than it reads.
  Ids widest_extents(const TilePlan& tile) {
    Ids extents;
    for (const NestAxis& axis : tile.stages.back().nest->axes) extents.push_back(axis.extent);
    for (const TileStage& stage : tile.stages) {
      for (std::size_t k = 0; k != extents.size(); ++k) {
        const Id own = stage.nest->axes[k].extent;
        if (own != extents[k] &&
            values_->at_least(values_->minus(values_->steady(own), values_->steady(extents[k])), 1))
          extents[k] = own;
      }
    }
    return extents;
  }

  Plan& plan_;
  Graph& program_;
  const Schedules& schedules_;
  LazySteadyValues values_;
};

}  // namespace weft::inline WEFT_ABI::detail
