// Permute: an array of defaults, into which each element of a vector is combined at a position of its own choosing.
#pragma once

#include "weft/algorithms/combining.hpp"
#include "weft/algorithms/scatter/permute_cpu.hpp"
#include "weft/algorithms/scatter/permute_gpu.hpp"
#include "weft/builders/permutes.hpp"
#include "weft/ir/collective_views.hpp"
#include "weft/plan/merge_permutes.hpp"
#include "weft/plan/passes.hpp"

namespace weft::inline WEFT_ABI::detail {

class Permute : public Collective {
 public:
  [[nodiscard]] bool is_well_formed(const Verifier& verifier, const GraphNode& node) const override {
    if (node.operands.size() != 5) return false;
    const PermuteView permute(node);
    return verifier.is_tagged_vector(permute.input, node.fields, ScalarType::i64) &&
           verifier.is_array_of(permute.defaults, node.fields) &&
           verifier.is_list_of(permute.combine, node.fields, true);
  }

  void interpret(Interpreter& run, const GraphNode& node, DeviceArray& result) const override {
    const PermuteView permute(node);
    const bool overwrites = run.graph().items(permute.combine).empty();
    for (std::int64_t i = 0; i != result.size(); ++i) Interpreter::put(result, i, run.element(permute.defaults, i));
    for (std::int64_t i = 0; i != run.computed(permute.input).size(); ++i) {
      Interpreter::Element element = run.element(permute.input, i);
      const auto target = static_cast<std::int64_t>(element.back());
      element.pop_back();
      if (target < 0) continue;
      Interpreter::put(result, target,
                       overwrites ? element : run.combine(permute.combine, Interpreter::get(result, target), element));
    }
  }

  [[nodiscard]] KernelNeeds needs(const Graph& /*graph*/, const GraphNode& node) const override {
    const PermuteView permute(node);
    return {permute.input, KernelNeeds::Sharing::alone, {permute.combine}, {}, permute.defaults};
  }

  void lower(Fusion& fusion, const GraphNode& node) const override {
    static constexpr Candidate on_gpu[]{candidate<gpu::PrivatePermute>, candidate<gpu::LargePrivatePermute>,
                                        candidate<gpu::Permute>};
    static constexpr Candidate on_cpu[]{candidate<cpu::PrivatePermute>, candidate<cpu::AtomicPermute>};
    static constexpr Schedules schedules{on_gpu, on_cpu};
    fusion.nest.schedules = &schedules;
    fusion.nest.pattern = PermutePattern{CombiningLowering(fusion, node).op};
    for (const Slot slot : fusion.plan.slots_of(fusion.group.leader)) fusion.add_output(slot, Output::Kind::update);
  }

  void add_to(OptionalParts& parts) const override { parts.merge_permutes = merge_permutes; }
};

WEFT_API NodeRef make_vector_permute(const NodeRef& sent, const NodeRef& defaults, Combiner combiner) {
  static constexpr Permute definition;
  return make_combining({Op::permute, {}, 0, 0, defaults->fields, &definition}, shape_of(defaults), {}, sent, combiner,
                        {defaults});
}

}  // namespace weft::inline WEFT_ABI::detail
