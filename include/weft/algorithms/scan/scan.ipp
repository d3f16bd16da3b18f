// Scan: the running totals of a vector.
#pragma once

#include "weft/algorithms/combining.hpp"
#include "weft/algorithms/scan/scan_cpu.hpp"
#include "weft/algorithms/scan/scan_gpu.hpp"
#include "weft/builders/scans.hpp"

namespace weft::inline WEFT_ABI::detail {

class Scan : public Collective {
 public:
  [[nodiscard]] bool is_well_formed(const Verifier& verifier, const GraphNode& node) const override {
    return is_well_seeded(verifier, node, 5, 1) && verifier.graph.items(ArrayView(node).shape).size() == 1;
  }

  void interpret(Interpreter& run, const GraphNode& node, DeviceArray& result) const override {
    const SeededView scan(node);
    interpret_scan(run, scan, 0, run.computed(scan.input).size(), result);
  }

  [[nodiscard]] KernelNeeds needs(const Graph& /*graph*/, const GraphNode& node) const override {
    return seeded_needs(node, KernelNeeds::Sharing::epilogue);
  }

  void lower(Fusion& fusion, const GraphNode& node) const override {
    static constexpr Candidate on_gpu[]{candidate<gpu::Scan>};
    static constexpr Candidate on_cpu[]{candidate<cpu::Scan>};
    static constexpr Schedules schedules{on_gpu, on_cpu};
    fusion.nest.schedules = &schedules;
    CombiningLowering lowering(fusion, node);
    const bool is_seeded = !fusion.program.items(SeededView(node).seed).empty();
    fusion.nest.pattern = ScanPattern{lowering.op, lowering.epilogue(), is_seeded};
  }
};

WEFT_API NodeRef make_vector_scan(const NodeRef& vector, const NodeList& seed, Combiner combiner, bool from_right) {
  static constexpr Scan definition;
  const NodeRef& length = shape_of(vector).front();
  return make_combining({Op::scan, {}, 0, from_right ? combine_from_right : Bits{0}, vector->fields, &definition},
                        {seed.empty() ? length : length + 1}, {}, vector, combiner, {make_list(seed)});
}

}  // namespace weft::inline WEFT_ABI::detail
