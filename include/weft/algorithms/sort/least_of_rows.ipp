// Least of rows: for each row of unsigned keys, the positions of its few least, from left to right.
#pragma once

#include <algorithm>
#include <utility>

#include "weft/algorithms/sort/least_of_rows_schedules.hpp"
#include "weft/backends/reference/interpreter.hpp"
#include "weft/builders/order_statistics.hpp"
#include "weft/ir/collective_views.hpp"
#include "weft/ir/verify.hpp"
#include "weft/plan/fusion.hpp"

namespace weft::inline WEFT_ABI::detail {

class LeastOfRows : public Collective {
 public:
  [[nodiscard]] bool is_well_formed(const Verifier& verifier, const GraphNode& node) const override {
    return node.operands.size() == 3 && node.fields == Fields{ScalarType::i64} &&
           verifier.is_array_of_keys(LeastOfRowsView(node).keys) &&
           verifier.graph.rank(LeastOfRowsView(node).keys) == verifier.graph.items(ArrayView(node).shape).size();
  }

  void interpret(Interpreter& run, const GraphNode& node, DeviceArray& result) const override {
    const Id keys = LeastOfRowsView(node).keys;
    const std::int64_t length = run.computed(keys).extents.back();
    const std::int64_t kept = result.extents.back();
    for (std::int64_t row = 0; row * kept != result.size(); ++row) {
      SmallVector<std::pair<Bits, Bits>> all;
      for (std::int64_t k = 0; k != length; ++k)
        all.push_back({run.element(keys, row * length + k).front(), to_bits(k)});
      std::sort(all.begin(), all.end());
      std::sort(all.begin(), all.begin() + kept, [](const auto& a, const auto& b) { return a.second < b.second; });
      for (std::int64_t k = 0; k != kept; ++k)
        Interpreter::put(result, row * kept + k, {all[static_cast<std::size_t>(k)].second});
    }
  }

  [[nodiscard]] KernelNeeds needs(const Graph& /*graph*/, const GraphNode& node) const override {
    return {LeastOfRowsView(node).keys, KernelNeeds::Sharing::epilogue};
  }

  void lower(Fusion& fusion, const GraphNode& node) const override {
    static constexpr Candidate on_gpu[]{candidate<gpu::LeastOfRows>};
    static constexpr Candidate on_cpu[]{candidate<cpu::LeastOfRows>};
    static constexpr Schedules schedules{on_gpu, on_cpu};
    const Id id = fusion.group.collectives.front();
    const Id keys = LeastOfRowsView(node).keys;
    const Ids shape = fusion.program.shape(id);
    fusion.nest.schedules = &schedules;
    const Fusion::Context cell = fusion.enter_cells(keys);
    fusion.nest.element = fusion.all_fields(keys, cell);
    fusion.nest.results = fusion.size_of_array(id);
    fusion.inliner.provide(id, {fusion.nest.graph.add({Op::operand, ScalarType::i64, 0})});
    Ids index = fusion.inliner.index(cell);
    index.back() = fusion.add_axes(at_segment, {shape.back()}).front();
    const Fusion::Context result = fusion.cell_of(id, index);
    fusion.nest.pattern = LeastOfRowsPattern{fusion.epilogue_in(result, id), {fusion.inliner.host(shape.back()), {}}};
  }
};

WEFT_API NodeRef make_least_of_rows(const NodeRef& keys, const NodeRef& count) {
  static constexpr LeastOfRows definition;
  return make_node({Op::least_of_rows, {}, 0, 0, {ScalarType::i64}, &definition},
                   {make_list(with_last(shape_of(keys), count)), make_list({}), keys});
}

}  // namespace weft::inline WEFT_ABI::detail
