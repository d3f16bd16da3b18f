// Segmented folds and scans, which start again at each segment of a vector.
#pragma once

#include "weft/algorithms/combining.hpp"
#include "weft/algorithms/scan/segments_cpu.hpp"
#include "weft/algorithms/scan/segments_gpu.hpp"
#include "weft/builders/segments.hpp"
#include "weft/ir/collective_views.hpp"

namespace weft::inline WEFT_ABI::detail {

class Segmented : public Collective {
 public:
  [[nodiscard]] bool is_well_formed(const Verifier& verifier, const GraphNode& node) const override {
    return is_well_seeded(verifier, node, 6, 1) && verifier.graph.items(ArrayView(node).shape).size() == 1 &&
           verifier.is_tagged_vector(SegmentedView(node).bounds, {ScalarType::i64}, ScalarType::i64);
  }

  void interpret(Interpreter& run, const GraphNode& node, DeviceArray& result) const override {
    const SegmentedView view(node);
    for (std::int64_t segment = 0; segment != run.computed(view.bounds).size(); ++segment) {
      const Interpreter::Element range = run.element(view.bounds, segment);
      const auto begin = static_cast<std::int64_t>(range.front());
      const auto end = static_cast<std::int64_t>(range.back());
      if (node.op == Op::fold_segments) {
        Interpreter::put(result, segment, interpret_fold(run, view, begin, end));
      } else {
        interpret_scan(run, view, begin, end, result);
      }
    }
  }

  [[nodiscard]] KernelNeeds needs(const Graph& /*graph*/, const GraphNode& node) const override {
    KernelNeeds all = seeded_needs(node, KernelNeeds::Sharing::epilogue);
    all.side_arrays = {SegmentedView(node).bounds};
    return all;
  }

  void lower(Fusion& fusion, const GraphNode& node) const override {
    static constexpr Candidate on_gpu[]{candidate<gpu::Segments>};
    static constexpr Candidate on_cpu[]{candidate<cpu::Segments>};
    static constexpr Schedules schedules{on_gpu, on_cpu};
    fusion.nest.schedules = &schedules;
    CombiningLowering lowering(fusion, node);
    const Ranges segments = fusion.ranges_from(SegmentedView(node).bounds);
    if (node.op == Op::fold_segments) {
      fusion.nest.pattern = SegmentedFoldPattern{lowering.op, lowering.epilogue(), segments};
    } else {
      fusion.nest.pattern = SegmentedScanPattern{lowering.op, lowering.epilogue(), segments};
    }
  }
};

inline constexpr Segmented segmented_definition;

WEFT_API NodeRef make_vector_fold_segments(const NodeRef& vector, const NodeRef& bounds, const NodeRef& length,
                                           const NodeList& seed, Combiner combiner) {
  return make_combining({Op::fold_segments, {}, 0, 0, vector->fields, &segmented_definition}, {length}, {}, vector,
                        combiner, {make_list(seed), bounds});
}

WEFT_API NodeRef make_vector_scan_segments(const NodeRef& vector, const NodeRef& bounds, const NodeRef& length,
                                           Combiner combiner) {
  return make_combining({Op::scan_segments, {}, 0, 0, vector->fields, &segmented_definition}, {length}, {}, vector,
                        combiner, {make_list({}), bounds});
}

}  // namespace weft::inline WEFT_ABI::detail
