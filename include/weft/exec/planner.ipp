// The pipeline of passes.
#pragma once

#include "weft/exec/planner.hpp"
#include "weft/plan/hoisting.hpp"
#include "weft/plan/liveness.hpp"
#include "weft/plan/passes.hpp"
#include "weft/plan/sequencing.hpp"
#include "weft/schedules/cpu/map.hpp"
#include "weft/schedules/gpu/map.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API Plan make_plan(const Trace& trace, const Options& options, const Target& target) {
  static constexpr Candidate on_gpu[]{candidate<gpu::Map>};
  static constexpr Candidate on_cpu[]{candidate<cpu::Map>};
  static constexpr Schedules plain_maps{on_gpu, on_cpu};

  Plan plan;
  plan.private_bytes =
      target.kind == Target::Kind::gpu ? static_cast<int>(target.shared_bytes) : target.tunings.cpu_private_bytes;
  plan.thin_side = target.kind == Target::Kind::gpu ? target.tunings.thin_side : 2;
  plan.is_for_gpu = target.kind == Target::Kind::gpu;
  plan.held_row_bytes = target.tunings.held_row_bytes;
  plan.fewest_walked_rows = plan.is_for_gpu ? (target.processors + 3) / 4 : 0;
  Graph& graph = plan.program.graph;
  PassRunner runner(plan);
  runner.run("trace", [&] { plan.program = trace.program(); });

  PassList optional;
  const Schedules* map_schedules = &plain_maps;
  for (Id id = 0; id != graph.size(); ++id) {
    const Extension* const extension = graph[id].extension;
    if (extension != nullptr && options.fuse) extension->add_passes(optional);
    if (extension != nullptr && extension->map_schedules() != nullptr) map_schedules = extension->map_schedules();
  }
  const auto run_optional = [&](bool before_fusion) {
    for (const OptionalPass& pass : optional.in_order()) {
      if ((pass.order < OptionalPass::Order::fuse) == before_fusion) runner.run(pass.name, [&] { pass.run(plan); });
    }
  };
  // A GPU has arithmetic to spare beside its memory, and pays more for a launch.
  if (options.fuse) runner.run("hoist", [&] { Hoisting(plan.program, plan.is_for_gpu ? 400 : 40).run(); });
  run_optional(true);
  runner.run("fuse", [&] { Sequencer(plan, options, *map_schedules).run(); });
  run_optional(false);
  runner.run("mark_releases", [&] { mark_releases(plan); });

  plan.nest_keys = {};
  graph.seal();
  return plan;
}

}  // namespace weft::inline WEFT_ABI::detail
