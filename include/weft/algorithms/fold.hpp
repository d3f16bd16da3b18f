// Fold: each row of an array, combined into one element.
#pragma once

#include "weft/algorithms/combining.hpp"
#include "weft/algorithms/product/contraction_gpu.hpp"
#include "weft/algorithms/product/fold_products.hpp"
#include "weft/algorithms/product/paired_fold_cpu.hpp"
#include "weft/plan/passes.hpp"
#include "weft/plan/stages/fold_tiling.hpp"
#include "weft/plan/stages/row_tiling.hpp"
#include "weft/plan/tile_products.hpp"
#include "weft/schedules/cpu/fold.hpp"
#include "weft/schedules/cpu/interleaved_fold.hpp"
#include "weft/schedules/cpu/piecewise_fold.hpp"
#include "weft/schedules/cpu/rows.hpp"
#include "weft/schedules/cpu/rows_across.hpp"
#include "weft/schedules/gpu/fold.hpp"
#include "weft/schedules/gpu/long_rows.hpp"
#include "weft/schedules/gpu/rows.hpp"
#include "weft/schedules/gpu/rows_across.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The fold of a vector.
class VectorFold : public Collective {
 public:
  [[nodiscard]] bool is_well_formed(const Verifier& verifier, const GraphNode& node) const override {
    return is_well_seeded(verifier, node, 5, verifier.graph.items(ArrayView(node).shape).size() + 1);
  }

  void interpret(Interpreter& run, const GraphNode& node, DeviceArray& result) const override {
    const SeededView fold(node);
    const std::int64_t length = run.computed(fold.input).extents.back();
    for (std::int64_t row = 0; row != result.size(); ++row)
      Interpreter::put(result, row, interpret_fold(run, fold, row * length, (row + 1) * length));
  }

  [[nodiscard]] KernelNeeds needs(const Graph& /*graph*/, const GraphNode& node) const override {
    return seeded_needs(node, KernelNeeds::Sharing::siblings);
  }

  [[nodiscard]] virtual const Schedules& schedules() const {
    static constexpr Candidate on_gpu[]{candidate<gpu::Fold>};
    static constexpr Candidate on_cpu[]{candidate<cpu::FoldAlongRows>};
    static constexpr Schedules all{on_gpu, on_cpu};
    return all;
  }

  void lower(Fusion& fusion, const GraphNode& node) const override {
    CombiningLowering lowering(fusion, node);
    fusion.nest.pattern = FoldPattern{lowering.op, lowering.epilogue()};
    fusion.nest.schedules = &schedules();
  }

  void add_to(OptionalParts& parts) const override {
    parts.fold_tiling = [](Plan& plan) { return share<Tiling>(new FoldTiling(plan)); };
  }
};

/// The fold of an array of any rank.
class Fold : public VectorFold {
 public:
  [[nodiscard]] const Schedules& schedules() const override {
    static constexpr Candidate on_gpu[]{candidate<gpu::ShortRowsFold>, candidate<gpu::Fold>};
    static constexpr Candidate on_cpu[]{candidate<cpu::ShortRowsFold>, candidate<cpu::FoldAcrossRows>,
                                        candidate<cpu::PiecewiseFold>, candidate<cpu::InterleavedFold>,
                                        candidate<cpu::FoldAlongRows>};
    static constexpr Schedules all{on_gpu, on_cpu, find_slopes};
    return all;
  }

  void add_to(OptionalParts& parts) const override {
    static constexpr Candidate on_gpu[]{candidate<gpu::Rows>, candidate<gpu::LongRows>};
    static constexpr Candidate on_cpu[]{candidate<cpu::Rows>};
    static constexpr Schedules schedules{on_gpu, on_cpu};
    static constexpr Candidate across_on_gpu[]{candidate<gpu::RowsAcross>};
    static constexpr Candidate across_on_cpu[]{candidate<cpu::RowsAcross>};
    static constexpr Schedules across{across_on_gpu, across_on_cpu};
    static constexpr Candidate pairs_on_gpu[]{candidate<gpu::Contraction>};
    static constexpr Candidate pairs_on_cpu[]{candidate<cpu::PairedFold>};
    static constexpr Schedules pairs{pairs_on_gpu, pairs_on_cpu};
    VectorFold::add_to(parts);
    parts.row_tiling = [](Plan& plan) { return share<Tiling>(new RowTiling(plan, {schedules, across})); };
    parts.tile_products = [](Plan& plan) {
      tile_products(plan, plan.steps, pairs);
      if (plan.is_for_gpu) fold_products(plan);
    };
  }
};

}  // namespace weft::inline WEFT_ABI::detail
