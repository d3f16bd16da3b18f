// Filter: the elements of a vector whose last field is true, in order and without that field. It is a multi-result
// operation of one array, because its length is known only once it has run.
#pragma once

#include "weft/algorithms/scan/filter_gpu.hpp"
#include "weft/algorithms/scan/scan_cpu.hpp"
#include "weft/backends/reference/interpreter.hpp"
#include "weft/builders/selection.hpp"
#include "weft/ir/verify.hpp"
#include "weft/plan/fold_through_filters.hpp"
#include "weft/plan/fusion.hpp"
#include "weft/plan/passes.hpp"

namespace weft::inline WEFT_ABI::detail {

class Filter : public Collective {
 public:
  [[nodiscard]] bool is_well_formed(const Verifier& verifier, const GraphNode& node) const override {
    return node.operands.size() == 1 && verifier.is_tagged_vector(only_operand(node), node.fields, ScalarType::boolean);
  }

  void interpret(Interpreter& run, const GraphNode& node, DeviceArray& result) const override {
    const Id input = only_operand(node);
    const std::int64_t size = run.computed(input).size();
    std::int64_t kept = 0;
    for (std::int64_t i = 0; i != size; ++i) kept += run.element(input, i).back() != 0 ? 1 : 0;
    result = run.allocate(node.fields, {kept});
    for (std::int64_t i = 0, next = 0; i != size; ++i) {
      if (const Interpreter::Element element = run.element(input, i); element.back() != 0)
        Interpreter::put(result, next++, element);
    }
  }

  [[nodiscard]] KernelNeeds needs(const Graph& /*graph*/, const GraphNode& node) const override {
    return {only_operand(node), KernelNeeds::Sharing::alone};
  }

  void lower(Fusion& fusion, const GraphNode& node) const override {
    static constexpr Candidate on_gpu[]{candidate<gpu::Filter>};
    static constexpr Candidate on_cpu[]{candidate<cpu::Filter>};
    static constexpr Schedules schedules{on_gpu, on_cpu};
    fusion.nest.schedules = &schedules;
    fusion.nest.pattern = FilterPattern{};
    const Id input = only_operand(node);
    fusion.nest.element = fusion.all_fields(input, fusion.enter_cells(input));
    fusion.nest.results = fusion.size_of_array(input);
    for (const Slot slot : fusion.plan.slots_of(fusion.group.leader)) fusion.add_output(slot);
    fusion.nest.outputs.push_back(ScalarType::i64);
    fusion.step.counted = fusion.group.leader;
  }

  void add_to(OptionalParts& parts) const override {
    parts.fold_through_filters = [](Plan& plan) { FilterFolding(plan.program).run(); };
  }
};

WEFT_API NodeRef make_filter(const NodeRef& flagged) {
  static constexpr Filter definition;
  const Fields fields(flagged->fields.begin(), flagged->fields.end() - 1);
  return make_result(make_node({Op::filter, {}, 0, 0, fields, &definition}, {flagged}), 0, fields, all_dynamic<1>);
}

}  // namespace weft::inline WEFT_ABI::detail
