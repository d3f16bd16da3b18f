// The pipeline of passes.
#pragma once

#include "weft/exec/planner.hpp"
#include "weft/plan/flatten.hpp"
#include "weft/plan/hoisting.hpp"
#include "weft/plan/liveness.hpp"
#include "weft/plan/passes.hpp"
#include "weft/plan/sequencing.hpp"
#include "weft/plan/stages/make_stages.hpp"
#include "weft/schedules/cpu/map.hpp"
#include "weft/schedules/gpu/map.hpp"

namespace weft::inline WEFT_ABI::detail {

enum class LoopTiles : std::uint8_t { tried, left_out };

/// Returns whether the plan serves, which it does not if a loop over tiles has turned out to have no whole form.
inline bool run_passes(Plan& plan, FunctionRef<ArrayProgram()> traced, const Options& options, const Target& target,
                       LoopTiles tiles) {
  static constexpr Candidate on_gpu[]{candidate<gpu::Map>};
  static constexpr Candidate on_cpu[]{candidate<cpu::Map>};
  static constexpr Schedules plain_maps{on_gpu, on_cpu};

  plan.private_bytes =
      target.kind == Target::Kind::gpu ? static_cast<int>(target.shared_bytes) : target.tunings.cpu_private_bytes;
  plan.thin_side = target.kind == Target::Kind::gpu ? target.tunings.thin_side : 2;
  plan.is_for_gpu = target.kind == Target::Kind::gpu;
  plan.held_row_bytes = target.tunings.held_row_bytes;
  plan.fewest_walked_rows = plan.is_for_gpu ? (target.processors + 3) / 4 : 0;
  plan.tunings = target.tunings;
  Graph& graph = plan.program.graph;
  PassRunner runner(plan);
  runner.run("trace", [&] { plan.program = traced(); });
  OptionalParts parts{};
  parts.map_schedules = &plain_maps;
  const auto gather_parts = [&] {
    for (Id id = 0; id != graph.size(); ++id) {
      if (graph[id].extension != nullptr) graph[id].extension->add_to(parts);
    }
  };
  gather_parts();
  const auto optimise = [&](const char* name, OptionalParts::Pass pass) {
    if (pass != nullptr && options.fuse) runner.run(name, [&] { pass(plan); });
  };

  // These rewrite the program's graph. The first ones may bring in operations that it did not have.
  if (parts.choose_sides != nullptr && options.fuse)
    runner.run("choose_sides", [&] { parts.choose_sides(plan, target); });
  optimise("scalarise_loops", parts.scalarise_loops);
  optimise("unroll_products", parts.unroll_products);
  optimise("tile_loops", tiles == LoopTiles::tried ? parts.tile_loops : nullptr);
  optimise("split_updates", parts.split_updates);
  optimise("detach_tests", parts.detach_tests);
  if (plan.assumptions || parts.scalarise_loops != nullptr) gather_parts();
  optimise("find_own_reads", parts.find_own_reads);
  if (plan.is_for_gpu && parts.band_products != nullptr) optimise("band_products", parts.band_products), gather_parts();
  optimise("hoist", hoist_invariants);
  optimise("fold_through_filters", parts.fold_through_filters);
  optimise("merge_slices", parts.merge_slices);
  optimise("join_pieces", parts.join_pieces);
  optimise("defer_checks", plan.is_for_gpu ? parts.defer_checks : nullptr);
  optimise("convert_ifs", plan.is_for_gpu ? parts.convert_ifs : nullptr);

  // This makes the steps, with a nest for each kernel.
  runner.run("fuse", [&] { Sequencer(plan, options, *parts.map_schedules).run(); });
  optimise("unroll_windows", parts.unroll_windows);

  // These merge nests. A chain of products has no general variant.
  optimise("tile_time", plan.is_for_gpu ? parts.tile_time : nullptr);
  optimise("chain_products", plan.is_for_gpu && !target.is_precompiled ? parts.chain_products : nullptr);
  SmallVector<std::shared_ptr<Tiling>> tilings;
  for (const OptionalParts::MakeTiling make :
       {parts.row_tiling, parts.fold_tiling, plan.is_for_gpu ? parts.halo_tiling : nullptr}) {
    if (make != nullptr && options.fuse) tilings.push_back(make(plan));
  }
  if (!tilings.empty()) runner.run("make_stages", [&] { make_stages(plan, tilings); });
  optimise("tile_products", parts.tile_products);
  optimise("merge_permutes", parts.merge_permutes);

  // These choose the loops of each nest.
  optimise("split_axes", parts.split_axes);
  optimise("order_axes", parts.order_axes);
  optimise("assign_loops", parts.assign_loops);

  runner.run("flatten", [&] { flatten_nests(plan); });
  runner.run("mark_releases", [&] { mark_releases(plan); });
  bool serves = true;
  if (parts.compile_loops != nullptr && options.fuse)
    runner.run("compile_loops", [&] { serves = parts.compile_loops(plan, target); });
  // Each stage has a fault record of its own, which no stop request would reach.
  if (options.fuse && !plan.is_for_gpu && !target.polls()) plan.staging = parts.staging;
  plan.may_fault = plan.may_fault || is_observed(options);
  plan.is_precompiled = target.is_precompiled;
  graph.seal();
  return serves;
}

WEFT_API Plan make_plan(FunctionRef<ArrayProgram()> traced, std::span<const Bits> host_values, const Options& options,
                        const Target& target) {
  std::shared_ptr<Assumptions> assumptions;
  for (LoopTiles tiles = LoopTiles::tried;; tiles = LoopTiles::left_out) {
    Plan plan;
    plan.planned_values = host_values;
    plan.assumptions = std::move(assumptions);
    const bool serves = run_passes(plan, traced, options, target, tiles);
    plan.planned_values = {};
    if (serves) return plan;
    assumptions = std::move(plan.assumptions);
  }
}

}  // namespace weft::inline WEFT_ABI::detail
