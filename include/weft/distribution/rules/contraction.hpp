// Shards a contraction along the one of its axes for which the least is sent.
#pragma once

#include <array>
#include <optional>
#include <utility>

#include "weft/distribution/rules/folds.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

class ContractionSharder {
 public:
  ContractionSharder(Run& run, Id id, ArrayExtents extents)
      : placer_(run.placer),
        operation_(run.graph[id]),
        view_(run.graph[id]),
        extents_(std::move(extents)),
        operands_{run.array(view_.left), run.array(view_.right)},
        are_stored_{run.graph[view_.left].op == Op::store, run.graph[view_.right].op == Op::store} {}

  [[nodiscard]] ValueRef shard() const {
    const std::int64_t size = size_of_extents(extents_);
    if (size == 0) return placer_.empty(operation_.fields, extents_);
    std::optional<Choice> best;
    if (placer_.is_large(size) || !operands_[0]->layout.is_whole() || !operands_[1]->layout.is_whole()) {
      for (const Label& label : labels()) {
        Choice choice = split_on(label);
        if (!best || choice.cost < best->cost) best = std::move(choice);
      }
    }
    ValueRefs inputs;
    for (std::size_t side = 0; side != 2; ++side) {
      const ValueRef& operand = operands_[side];
      const std::optional<std::size_t> axis = best ? best->label.in_operand[side] : std::nullopt;
      inputs.push_back(axis ? placer_.moved(operand, Layout::split(operand->extents(), *axis, best->cuts),
                                            "an operand of a product is split as the other is")
                            : placer_.gathered(operand, "gathers a whole array, which a product needs on each rank"));
    }
    const bool is_summed = best && !best->label.in_result;
    const auto recipe = [operation = operation_, are_stored = are_stored_, is_summed,
                         all = extents_](const Part& part) {
      NodeList operands{make_list(is_summed ? part.program.shape(all) : part.shape()), make_list({})};
      for (std::size_t side = 0; side != 2; ++side)
        operands.push_back(are_stored[side] ? make_store(part.input(side), store_for_library) : part.input(side));
      return part.reshape(make_node(operation, std::move(operands)));
    };
    if (!is_summed) {
      return placer_.pending(
          operation_.fields,
          best ? Layout::split(extents_, *best->label.in_result, best->cuts) : placer_.whole(extents_),
          std::move(inputs), recipe);
    }
    const Layout of_partials = layout_of_partials(inputs.front()->layout.holders(), size);
    const ValueRef partials = placer_.pending(operation_.fields, of_partials, std::move(inputs), recipe);
    const Layout totals = layout_of_totals(placer_, of_partials, extents_);
    return placer_.pending(operation_.fields, totals,
                           {partials_for(placer_, partials, totals, "the ranks' partial sums of a product")},
                           [](const Part& part) { return fold_partials(part, {}, Fieldwise{Primitive::add}); });
  }

 private:
  /// One index of the product, by the axis that it has in each array. A summed one has none in the result.
  struct Label {
    std::array<std::optional<std::size_t>, 2> in_operand;
    std::optional<std::size_t> in_result;
  };

  struct Choice {
    Label label;
    Counts cuts;
    double cost;  // in elements sent
  };

  [[nodiscard]] SmallVector<Label> labels() const {
    const std::size_t batch = view_.batch_axes;
    const std::size_t left_end = operands_[0]->extents().size() - view_.summed_axes;
    const std::size_t right_end = operands_[1]->extents().size() - view_.summed_axes;
    SmallVector<Label> all;
    for (std::size_t k = 0; k != batch; ++k) all.push_back({{k, k}, k});
    for (std::size_t k = batch; k != left_end; ++k) all.push_back({{k, std::nullopt}, k});
    for (std::size_t k = batch; k != right_end; ++k) all.push_back({{std::nullopt, k}, left_end + k - batch});
    for (std::size_t k = 0; k != view_.summed_axes && operands_[0]->size() != 0 && placer_.ranks != 1; ++k)
      all.push_back({{left_end + k, right_end + k}, std::nullopt});
    return all;
  }

  [[nodiscard]] Choice split_on(const Label& label) const {
    const std::size_t larger = operands_[1]->size() > operands_[0]->size() ? 1 : 0;
    std::int64_t extent = 0;
    Counts cuts;
    for (const std::size_t side : {1 - larger, larger}) {
      const std::optional<std::size_t> axis = label.in_operand[side];
      if (axis) extent = operands_[side]->extents()[*axis];
      if (axis && operands_[side]->layout.is_split_on(*axis)) cuts = operands_[side]->layout.cuts();
    }
    if (cuts.empty()) cuts = Layout::even_cuts(extent, placer_.ranks);

    const auto others = static_cast<double>(placer_.ranks - 1);
    const auto size = static_cast<double>(size_of_extents(extents_));
    double cost = label.in_result ? 0 : size * others;
    double all_sizes = size;
    for (std::size_t side = 0; side != 2; ++side) {
      const Value& operand = *operands_[side];
      const std::optional<std::size_t> axis = label.in_operand[side];
      all_sizes += static_cast<double>(operand.size());
      // Host data is not sent, but a copy of it on every rank takes memory.
      if (!axis && !operand.layout.is_whole()) cost += static_cast<double>(operand.size()) * others;
      if (axis && !(operand.layout.is_split_on(*axis) && operand.layout.cuts() == cuts))
        cost += static_cast<double>(operand.cost_of_copy());
    }
    // An axis that leaves ranks idle is the last resort.
    const std::int64_t idle = std::max<std::int64_t>(static_cast<std::int64_t>(placer_.ranks) - extent, 0);
    return {label, std::move(cuts), cost + static_cast<double>(idle) * all_sizes};
  }

  Placer& placer_;
  Operation operation_;
  ContractionView view_;
  ArrayExtents extents_;
  std::array<ValueRef, 2> operands_;
  std::array<bool, 2> are_stored_;
};

}  // namespace weft::inline WEFT_ABI::detail::distribution
