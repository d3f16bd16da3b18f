// The pass that gives a GPU one kernel for a graph of stencils and maps, so that what they pass each other stays in a
// tile. It does so where the bytes that this saves take longer than the cells of the halo, which are computed twice.
//
// It needs steps with no releases yet. It guarantees that the separate kernels remain as the alternative, for small
// grids and extents that differ.
#pragma once

#include "weft/plan/costs.hpp"
#include "weft/plan/stages/staged_nest.hpp"

namespace weft::inline WEFT_ABI::detail {

class StencilStager {
 public:
  StencilStager(Plan& plan, const Schedules& schedules)
      : plan_(plan),
        program_(plan.program.graph),
        schedules_(schedules),
        readers_(count_readers(plan)),
        host_read_(plan.slots_of_all(plan.host_reads)) {}

  void run(Block& block) {
    SmallVector<bool> absorbed(block.size());
    for (std::size_t last = block.size(); last-- > 0;) {
      if (absorbed[last] || !is_stage(block[last])) continue;
      for (Ids members = gather(block, last, absorbed); members.size() > 1; members.erase(0)) {
        std::optional<Step> merged = merge(block, members);
        if (!merged) continue;
        for (const Id number : members) absorbed[number] = number != last;
        block[last] = std::move(*merged);
        break;
      }
    }
    drop_absorbed(block, absorbed);
  }

 private:
  static constexpr std::size_t most_stages = 8;

  static bool is_stage(const Step& step) {
    const KernelStep* const kernel = plain_kernel(step);
    return kernel != nullptr && kernel->nest->as<MapPattern>() != nullptr && is_harmless(*kernel->nest);
  }

  /// The numbers of the steps whose outputs step `last` needs only through taps, and which can wait for it.
  Ids gather(const Block& block, std::size_t last, const SmallVector<bool>& absorbed) {
    Ids members;
    KeyMap<bool> is_tapped;  // by slot that a later step reads
    for (std::size_t number = last + 1;
         number-- > 0 && last - number < Splice::max_distance && members.size() != most_stages;) {
      if (absorbed[number] || block[number].as<CheckStep>() != nullptr) continue;
      const KernelStep* const step = parts_of(block[number]).kernel;
      // A map that moved past an update would keep the old array alive.
      if (step == nullptr || step->purpose == KernelStep::Purpose::defaults) break;
      const auto is_wanted = [&](const Output& output) { return is_tapped.contains(output.slot); };
      const auto can_wait = [&](const Output& output) {
        return !host_read_.contains(output.slot) && (!is_wanted(output) || is_tapped.at(output.slot));
      };
      const bool joins =
          number == last || (is_stage(block[number]) && step->outputs.any(is_wanted) && step->outputs.all(can_wait));
      if (joins) members.insert(0, static_cast<Id>(number));
      Nest& nest = *step->nest;
      for (Id id = 0; id != nest.graph.size(); ++id) {
        if (nest.graph[id].op != Op::load) continue;
        const LoadView load(nest.graph[id]);
        const bool is_tap = joins && as_tap(program_, nest, load);
        if (bool& all = is_tapped.find_or_add(load.input, is_tap); !is_tap) all = false;
      }
    }
    return members;
  }

  std::optional<Step> merge(const Block& block, const Ids& members) {
    StagedNest staged(plan_, *plain_kernel(block[members.back()])->nest, schedules_);
    Block separate;
    KeyMap<Id> reads;  // by slot, how many of the members read it
    for (const Id number : members) {
      const KernelStep& step = *plain_kernel(separate.push_back(block[number]));
      if (!staged.add_map(step)) return std::nullopt;
      for (const Slot slot : step.inputs) ++reads[slot];
    }
    Slots outputs;
    int saved_bytes = 0;  // for each cell
    for (const Id number : members) {
      for (const Slot slot : plain_kernel(block[number])->output_slots()) {
        const bool is_needed = number == members.back() || readers_[slot] != reads[slot];
        if (is_needed) outputs.push_back(slot);
        saved_bytes += size_of(plan_.slots[slot].type) * (static_cast<int>(reads[slot]) + (is_needed ? 0 : 1));
      }
    }
    staged.store(outputs, outputs);
    const Graph& graph = staged.splice.nest.graph;
    const std::optional<StageTile> tile = staged.tile(plan_.tunings);
    if (!tile || graph.size() > Splice::max_nodes ||
        tile->repeated_part() * graph.size() > saved_bytes * additions_per_byte)
      return std::nullopt;
    staged.splice.require(Primitive::less_equal, add_index_constant(program_, plan_.tunings.fewest_staged_cells),
                          add_product(program_, staged.shape));
    if (staged.shape.size() > 1) staged.require_wide_planes(plan_.tunings);
    staged.splice.nest.pattern = staged.pattern;
    return staged.splice.finish_in_place_of(std::move(separate));
  }

  Plan& plan_;
  Graph& program_;
  const Schedules& schedules_;
  IndexedVector<Slot, Id> readers_;
  KeySet host_read_;
};

inline void stage_stencils(Plan& plan, const Schedules& schedules) {
  if (!plan.program.graph.has(Op::neighbour)) return;
  StencilStager stager(plan, schedules);
  for_each_block(plan.steps, [&](Block& block) { stager.run(block); });
}

}  // namespace weft::inline WEFT_ABI::detail
