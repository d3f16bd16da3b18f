// Order rows: for each short row of unsigned keys, the positions that its elements have, in their stable order.
#pragma once

#include "weft/algorithms/sort/order_rows_schedules.hpp"
#include "weft/backends/reference/interpreter.hpp"
#include "weft/builders/sorts.hpp"
#include "weft/ir/collective_views.hpp"
#include "weft/ir/verify.hpp"
#include "weft/plan/fusion.hpp"

namespace weft::inline WEFT_ABI::detail {

class OrderRows : public Collective {
 public:
  [[nodiscard]] bool is_well_formed(const Verifier& verifier, const GraphNode& node) const override {
    return node.operands.size() == 3 && node.fields == Fields{ScalarType::i64} &&
           verifier.is_array_of_keys(OrderRowsView(node).keys) &&
           verifier.graph.rank(OrderRowsView(node).keys) == verifier.graph.items(ArrayView(node).shape).size();
  }

  void interpret(Interpreter& run, const GraphNode& node, DeviceArray& result) const override {
    const std::int64_t length = result.extents.back();
    for (std::int64_t start = 0; start != result.size(); start += length) {
      SmallVector<std::pair<Bits, Bits>> row;
      for (std::int64_t k = 0; k != length; ++k)
        row.push_back({run.element(OrderRowsView(node).keys, start + k).front(), to_bits(k)});
      std::sort(row.begin(), row.end());
      for (std::int64_t k = 0; k != length; ++k)
        Interpreter::put(result, start + k, {row[static_cast<std::size_t>(k)].second});
    }
  }

  [[nodiscard]] KernelNeeds needs(const Graph& /*graph*/, const GraphNode& node) const override {
    return {OrderRowsView(node).keys, KernelNeeds::Sharing::epilogue};
  }

  void lower(Fusion& fusion, const GraphNode& node) const override {
    static constexpr Candidate on_gpu[]{candidate<gpu::OrderRows>};
    static constexpr Candidate on_cpu[]{candidate<cpu::OrderRows>};
    static constexpr Schedules schedules{on_gpu, on_cpu};
    const Id id = fusion.group.collectives.front();
    const Fusion::Context cell = fusion.enter_cells(id);
    fusion.nest.schedules = &schedules;
    fusion.nest.element = fusion.all_fields(OrderRowsView(node).keys, cell);
    fusion.nest.results = fusion.size_of_array(id);
    fusion.inliner.provide(id, {fusion.nest.graph.add({Op::operand, ScalarType::i64, 0})});
    fusion.nest.pattern = RowOrderPattern{fusion.epilogue_in(cell, id)};
  }
};

WEFT_API NodeRef make_order_rows(const NodeRef& keys) {
  static constexpr OrderRows definition;
  return make_node({Op::order_rows, {}, 0, 0, {ScalarType::i64}, &definition}, {shape_node(keys), make_list({}), keys});
}

}  // namespace weft::inline WEFT_ABI::detail
