// Radix partition: a stable partition of a vector by a digit, which is one pass of a radix sort.
#pragma once

#include "weft/algorithms/sort/radix_partition_cpu.hpp"
#include "weft/algorithms/sort/radix_partition_gpu.hpp"
#include "weft/backends/reference/interpreter.hpp"
#include "weft/builders/sorts.hpp"
#include "weft/ir/verify.hpp"
#include "weft/plan/fusion.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The last field of `input` is the digit. `starts` has, for each digit, the position of its first element.
struct RadixPartitionView : ArrayView {
  explicit RadixPartitionView(Operands in)
      : ArrayView(in.of(Op::radix_partition)), input(in.next()), starts(in.next()) {}
  Id input, starts;
};

class RadixPartition : public Collective {
 public:
  [[nodiscard]] bool is_well_formed(const Verifier& verifier, const GraphNode& node) const override {
    return node.operands.size() == 4 &&
           verifier.is_tagged_vector(RadixPartitionView(node).input, node.fields, ScalarType::u8) &&
           verifier.is_array_of(RadixPartitionView(node).starts, {ScalarType::i64});
  }

  void interpret(Interpreter& run, const GraphNode& node, DeviceArray& result) const override {
    const RadixPartitionView partition(node);
    Interpreter::Element next;  // by digit
    while (next.size() != digit_count)
      next.append(run.element(partition.starts, static_cast<std::int64_t>(next.size())));
    for (std::int64_t i = 0; i != result.size(); ++i) {
      const Interpreter::Element element = run.element(partition.input, i);
      Interpreter::put(result, static_cast<std::int64_t>(next[element.back()]++), element);
    }
  }

  [[nodiscard]] KernelNeeds needs(const Graph& /*graph*/, const GraphNode& node) const override {
    const RadixPartitionView partition(node);
    return {.input = partition.input,
            .sharing = KernelNeeds::Sharing::alone,
            .side_arrays = {partition.starts},
            .reason = "stored: it is a pass of a radix sort"};
  }

  void lower(Fusion& fusion, const GraphNode& node) const override {
    static constexpr Candidate on_gpu[]{candidate<gpu::RadixPartition>};
    static constexpr Candidate on_cpu[]{candidate<cpu::RadixPartition>};
    static constexpr Schedules schedules{on_gpu, on_cpu};
    fusion.nest.schedules = &schedules;
    const RadixPartitionView partition(node);
    const Id array = fusion.group.leader;
    const Fusion::Context cell = fusion.enter_cells(partition.input);
    for (Id field = 0; field != node.fields.size(); ++field) {
      if (!fusion.is_stored(array, field)) continue;
      fusion.nest.element.push_back(fusion.inliner.field(partition.input, field, cell));
      fusion.add_output(fusion.plan.first_slots.at(array) + field);
    }
    fusion.nest.element.push_back(fusion.inliner.field(partition.input, static_cast<Id>(node.fields.size()), cell));
    fusion.nest.results = fusion.size_of_array(partition.input);
    fusion.nest.pattern = RadixPartitionPattern{fusion.ranges_from(partition.starts)};
  }
};

WEFT_API NodeRef make_radix_partition(const NodeRef& digits, const NodeRef& starts, const NodeRef& shape) {
  static constexpr RadixPartition definition;
  const Fields fields(digits->fields.begin(), digits->fields.end() - 1);
  return make_node({Op::radix_partition, {}, 0, 0, fields, &definition}, {shape, make_list({}), digits, starts});
}

}  // namespace weft::inline WEFT_ABI::detail
