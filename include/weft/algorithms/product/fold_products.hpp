// The pass that merges a fold over pairs, or a shallow contraction, into a fold along its rows that alone reads it. The
// nearest of some centres is then found with no array of distances.
//
// It needs steps with no releases yet. It guarantees that the separate steps remain as the alternative, for sizes that
// the merged kernel does not take.
#pragma once

#include "weft/algorithms/product/folded_pairs_gpu.hpp"
#include "weft/algorithms/product/product_steps.hpp"

namespace weft::inline WEFT_ABI::detail {

class ProductFolding {
 public:
  ProductFolding(Plan& plan, const KernelStep& product, const KernelStep& fold)
      : plan_(plan),
        program_(plan.program.graph),
        product_(*product.nest),
        fold_(*fold.nest),
        passed_(product.output_slots()),
        outputs_(fold.output_slots()) {}

  bool applies() {
    const FoldPattern* const fold = fold_.as<FoldPattern>();
    if (fold == nullptr || fold->cells.count != 0 || fold_.one_row() || !fold->op.commutes) return false;
    const Epilogue& totals = *product_.parts().epilogue;
    const Graph& graph = fold_.graph;
    const auto is_passed = [&](Id id) {
      return graph[id].op == Op::load && passed_.contains(static_cast<Slot>(graph[id].attribute));
    };
    Ids others = fold->epilogue.values;
    others.append(fold->op.combine);
    const int shared_bytes = gpu::FoldedPairs::shared_bytes_for(product_.graph.types(product_.element),
                                                                type_of_totals(product_), graph.types(fold_.element));
    return graph.size() + product_.graph.size() <= Tunings::chained_nodes && shared_bytes <= plan_.private_bytes &&
           !graph.has(Op::loop) && !product_.graph.has(Op::loop) && !graph.has(Op::neighbour) && !is_narrow_product() &&
           !fold->op.combine.any([&](Id id) { return graph[id].effects; }) &&
           !totals.values.any([this](Id id) { return product_.graph[id].effects; }) &&
           !graph.reachable(others).any(is_passed) &&
           is_own_position(plan_, product_, totals.position, {at_batch, at_row, at_column}) &&
           graph.reachable(fold_.element).all([&](Id id) {
             return !is_passed(id) || loads_at(plan_, fold_, LoadView(graph[id]), {at_row, at_column});
           });
  }

  Step merge(Block separate) {
    static constexpr Candidate on_gpu[]{candidate<gpu::FoldedPairs>};
    static constexpr Schedules schedules{on_gpu, {}};
    Splice splice(plan_, product_, &schedules);
    Nest& nest = splice.nest;
    Graph& graph = nest.graph;
    Indexer indexer(program_, graph);
    KeyMap<Id> indices;
    Ids totals;
    const auto copy = [&](const Nest& from, const Ids& roots, const Ids& operands = {}) {
      return rewrite(from.graph, roots, [&](Rewritten& node) {
        const Operation& operation = node.operation;
        if (operation.op == Op::operand && !operands.empty()) return operands[operation.attribute];
        const std::size_t field = passed_.index_of(static_cast<Slot>(operation.attribute));
        return operation.op == Op::load && field != passed_.size() ? totals[field] : indexer.add(node, indices);
      });
    };

    nest.element = copy(product_, product_.element);
    const ScalarType type = graph[nest.element.front()].type;
    PairedFoldPattern pattern{};
    Id total = no_id;
    if (const PairedFoldPattern* const paired = product_.as<PairedFoldPattern>()) {
      pattern.op = {copy(product_, paired->op.combine), paired->op.commutes};
      pattern.term = copy(product_, {paired->term}).front();
      pattern.left_fields = paired->left_fields;
      total = graph.add({Op::operand, graph[pattern.term].type, 0});
    } else {
      const Ids both{graph.add({Op::operand, type, 0}), graph.add({Op::operand, type, 1})};
      pattern.op = {{add_primitive(graph, Primitive::add, both)}, true};
      pattern.term = add_primitive(graph, Primitive::multiply, both);
      pattern.left_fields = 1;
      // A sum starts from +0, even if all its terms are -0.
      total = add_primitive(graph, Primitive::add, {add_constant(graph, type, 0), both.front()});
    }
    pattern.terms.count = indexer.host(count_of(at_segment));
    totals = copy(product_, product_.parts().epilogue->values, {total});

    const FoldPattern& fold = *fold_.as<FoldPattern>();
    indexer.bind(fold_, at_row, indexer.position_in(nest, {at_batch, at_row}), fold_.extents_of(at_row), indices);
    indexer.bind(fold_, at_column, splice.own.column, fold_.extents_of(at_column), indices);
    const Ids values = copy(fold_, fold_.element);
    pattern.across.push_back({Phase::Kind::fold, values, {copy(fold_, fold.op.combine), true}});
    Ids operands;
    for (const ScalarType field : graph.types(values))
      operands.push_back(graph.add({Op::operand, field, static_cast<Id>(operands.size())}));
    operands.push_back(add_constant(graph, ScalarType::boolean, 1));
    pattern.epilogue = {copy(fold_, {fold.epilogue.position}).front(), copy(fold_, fold.epilogue.values, operands)};
    nest.results = copy(fold_, {fold_.results}).front();
    nest.pattern = std::move(pattern);
    require_sizes(splice);
    for (const Slot slot : outputs_) splice.add_output(slot);
    return splice.finish_in_place_of(std::move(separate));
  }

 private:
  Id count_of(Coordinate loop) { return product_.count_of(program_, loop); }

  /// Tensor cores make such a product faster than its results could be folded here.
  [[nodiscard]] bool is_narrow_product() const {
    const Graph& graph = product_.graph;
    return product_.as<ContractionPattern>() != nullptr && product_.element.all([&](Id id) {
      return graph[id].op == Op::convert && size_of(graph[only_operand(graph[id])].type) < 4;
    });
  }

  void require_sizes(Splice& splice) {
    const Tunings& tunings = plan_.tunings;
    const auto number = [this](std::int64_t value) { return add_index_constant(program_, value); };
    const auto require_within = [&](Id size, std::int64_t least, Id most) {
      splice.require(Primitive::less_equal, number(least), size);
      splice.require(Primitive::less_equal, size, most);
    };
    const Id all_rows = add_product(program_, {count_of(at_batch), count_of(at_row)});
    const Id pairs = add_product(program_, {all_rows, count_of(at_column)});
    splice.require(Primitive::equal, fold_.count_of(program_, at_row), all_rows);
    splice.require(Primitive::equal, fold_.count_of(program_, at_column), count_of(at_column));
    splice.require(Primitive::less_equal, number(tunings.fewest_paired_lines), count_of(at_row));
    splice.require(Primitive::less_equal, number(tunings.fewest_paired_results), pairs);
    // A library wins on a deeper or thinner contraction. The terms are never split, so few pairs must have few of them.
    const bool has_library = product_.as<ContractionPattern>() != nullptr;
    const Id are_few = add_primitive(program_, Primitive::less, {pairs, number(1 << 20)});
    require_within(count_of(at_segment), tunings.fewest_paired_terms,
                   has_library ? number(tunings.library_side / 2)
                               : add_simplified(program_, {Op::cond, ScalarType::i64},
                                                {are_few, number(256), number(tunings.longest_chain)}));
    // The splits of more columns would be too many for the manual's bound on a sum.
    require_within(count_of(at_column), std::int64_t{tunings.fewest_paired_lines} * (has_library ? 4 : 1),
                   number(std::int64_t{1} << 24));
  }

  Plan& plan_;
  Graph& program_;
  Nest &product_, &fold_;
  Slots passed_, outputs_;
};

/// The tiled kernel among the forms of a contraction or of a fold over pairs, or null if the step is neither.
inline const KernelStep* tiled_pairs(const Step& step) {
  const AlternativesStep* const either = step.as<AlternativesStep>();
  const KernelStep* const own =
      either != nullptr && either->merged.size() == 1 ? either->merged.front().as<KernelStep>() : nullptr;
  const PairedFoldPattern* const paired = own != nullptr ? own->nest->as<PairedFoldPattern>() : nullptr;
  return paired != nullptr && paired->across.empty() ? own : tiled_form(step);
}

inline void fold_products(Plan& plan) {
  SlotReads reads(plan);
  for_each_block(plan.steps, [&](Block& block) {
    SmallVector<bool> absorbed(block.size());
    for (std::size_t first = 0; first != block.size(); ++first) {
      const KernelStep* const product = tiled_pairs(block[first]);
      if (product == nullptr || product->purpose != KernelStep::Purpose::ordinary) continue;
      const Slots passed = product->output_slots();
      const std::size_t end = std::min(block.size(), first + Tunings::merged_distance);
      std::size_t next = first + 1;
      while (next != end && may_be_passed(block[next]) && reads_in(block[next], passed) == 0) ++next;
      const KernelStep* const fold = next != end ? plain_kernel(block[next]) : nullptr;
      if (fold == nullptr || reads_in(block[next], passed) == 0 ||
          reads_in(block[first], passed) + reads_in(block[next], passed) != reads.of(passed))
        continue;
      ProductFolding folding(plan, *product, *fold);
      if (!folding.applies()) continue;
      Step merged = folding.merge({block[first], block[next]});
      block[next] = std::move(merged);
      absorbed[first] = true;
    }
    drop_absorbed(block, absorbed);
  });
}

}  // namespace weft::inline WEFT_ABI::detail
