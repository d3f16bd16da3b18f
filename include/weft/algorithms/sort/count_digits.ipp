// Count digits: for each byte of a vector's keys, how many have each value of it.
#pragma once

#include "weft/algorithms/sort/count_digits_schedules.hpp"
#include "weft/backends/reference/interpreter.hpp"
#include "weft/builders/sorts.hpp"
#include "weft/ir/verify.hpp"
#include "weft/plan/fusion.hpp"

namespace weft::inline WEFT_ABI::detail {

struct CountDigitsView : ArrayView {
  explicit CountDigitsView(Operands in) : ArrayView(in.of(Op::count_digits)), keys(in.next()), zeros(in.next()) {}

  Id keys, zeros;
};

class CountDigits : public Collective {
 public:
  [[nodiscard]] bool is_well_formed(const Verifier& verifier, const GraphNode& node) const override {
    return node.operands.size() == 4 && verifier.is_array_of(CountDigitsView(node).zeros, {ScalarType::i64}) &&
           verifier.is_array_of_keys(CountDigitsView(node).keys) &&
           verifier.graph.rank(CountDigitsView(node).keys) == 1;
  }

  void interpret(Interpreter& run, const GraphNode& node, DeviceArray& result) const override {
    const DeviceArray& keys = run.computed(CountDigitsView(node).keys);
    SmallVector<Bits> counts(static_cast<std::size_t>(result.size()));
    for (std::int64_t i = 0; i != keys.size(); ++i) {
      Bits key = Interpreter::get(keys, i).front();
      for (std::size_t first = 0; first != counts.size(); first += digit_count, key >>= 8)
        ++counts[first + key % digit_count];
    }
    for (std::int64_t bin = 0; bin != result.size(); ++bin)
      Interpreter::put(result, bin, {counts[static_cast<std::size_t>(bin)]});
  }

  [[nodiscard]] KernelNeeds needs(const Graph& /*graph*/, const GraphNode& node) const override {
    const CountDigitsView view(node);
    return {.input = view.keys,
            .sharing = KernelNeeds::Sharing::alone,
            .defaults = view.zeros,
            .reason = "stored: it counts the digits for a radix sort"};
  }

  void lower(Fusion& fusion, const GraphNode& node) const override {
    static constexpr Candidate on_gpu[]{candidate<gpu::CountDigits>};
    static constexpr Candidate on_cpu[]{candidate<cpu::CountDigits>};
    static constexpr Schedules schedules{on_gpu, on_cpu};
    const Id keys = CountDigitsView(node).keys;
    fusion.nest.schedules = &schedules;
    fusion.nest.element = fusion.all_fields(keys, fusion.enter_cells(keys));
    fusion.nest.results = fusion.size_of_array(fusion.group.leader);
    fusion.nest.pattern = DigitCountPattern{};
    fusion.add_output(fusion.plan.first_slots.at(fusion.group.leader), Output::Kind::update);
  }
};

WEFT_API NodeRef make_count_digits(const NodeRef& keys) {
  static constexpr CountDigits definition;
  const NodeRef zeros =
      make_zeros({make_index_constant(std::int64_t{digit_count} * size_of(keys->fields.front()))}, {ScalarType::i64});
  return make_node({Op::count_digits, {}, 0, 0, zeros->fields, &definition},
                   {shape_node(zeros), make_list({}), keys, zeros});
}

}  // namespace weft::inline WEFT_ABI::detail
