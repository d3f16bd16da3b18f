// The transformations of nests, and the schedules for maps, that only a program with indices or with scalar loops
// needs, and so compiles.
#pragma once

#include "weft/exec/staging.hpp"
#include "weft/ir/node.hpp"
#include "weft/nest/transformations.hpp"
#include "weft/plan/own_reads.hpp"
#include "weft/plan/passes.hpp"
#include "weft/plan/stages/halo_tiling.hpp"
#include "weft/plan/unroll_windows.hpp"
#include "weft/schedules/cpu/chunked_loop.hpp"
#include "weft/schedules/cpu/map.hpp"
#include "weft/schedules/cpu/pieces.hpp"
#include "weft/schedules/gpu/map.hpp"
#include "weft/schedules/gpu/stages.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API const Schedules& indexed_map_schedules() {
  static constexpr Candidate on_gpu[]{candidate<gpu::TransposingMap>, candidate<gpu::Map>};
  static constexpr Candidate on_cpu[]{candidate<cpu::TransposingMap>, candidate<cpu::ShortRowsMap>,
                                      candidate<cpu::PiecewiseMap>, candidate<cpu::Map>};
  static constexpr Schedules schedules{on_gpu, on_cpu, find_slopes};
  return schedules;
}

WEFT_API const Schedules& stage_schedules() {
  static constexpr Candidate on_gpu[]{candidate<gpu::Stages>};
  static constexpr Schedules schedules{on_gpu, {}};
  return schedules;
}

/// Transforms and then verifies each nest whose axes are free.
inline void transform_nests(Plan& plan, FunctionRef<void(Nest&, Graph&)> transform) {
  for_each_kernel(plan, [&](const KernelStep& step) {
    Nest& nest = *step.nest;
    if (!has_free_axes(nest) || (nest.axes.size() < 2 && nest.regroupings.empty())) return;
    transform(nest, plan.program.graph);
    verify(nest, plan.program.graph);
  });
}

class Indexing : public Extension {
 public:
  void add_to(OptionalParts& parts) const override {
    parts.map_schedules = &indexed_map_schedules();
    parts.staging = &cpu_staging();
    parts.find_own_reads = [](Plan& plan) { find_own_reads(plan.program); };
    parts.halo_tiling = [](Plan& plan) { return share<Tiling>(new HaloTiling(plan, stage_schedules())); };
    parts.split_axes = [](Plan& plan) {
      transform_nests(plan, [](Nest& nest, Graph& program) { split_axes(nest, program); });
    };
    parts.unroll_windows = [](Plan& plan) { unroll_windows(plan, indexed_map_schedules()); };
    parts.order_axes = [](Plan& plan) {
      transform_nests(plan, [](Nest& nest, Graph& program) { order_axes(nest, program); });
    };
    parts.assign_loops = [](Plan& plan) {
      const OuterTerms terms = plan.is_for_gpu ? OuterTerms::divided : OuterTerms::stepped;
      transform_nests(plan, [terms](Nest& nest, Graph& program) { assign_loops(nest, program, terms); });
    };
  }
};

class ScalarLoops : public LoopExtension {
 public:
  void add_to(OptionalParts& parts) const override { parts.map_schedules = &indexed_map_schedules(); }

  bool try_to_emit(ScalarLowering& lowering, const Placement::Instance& instance,
                   const SmallVector<Variable>& state) const override {
    ChunkedLoop loop(lowering, instance);
    return loop.applies() && (loop.emit(state), true);
  }
};

WEFT_API const Extension* index_extension() {
  static constexpr Indexing definition;
  return &definition;
}

WEFT_API const Extension* loop_extension() {
  static constexpr ScalarLoops definition;
  return &definition;
}

}  // namespace weft::inline WEFT_ABI::detail
