// Rewrites a program for the ranks as it runs: each array becomes a Value, by the rule for its operation. All ranks
// follow the same control flow, since every number that the host reads comes from one of them.
#pragma once

#include <optional>
#include <span>
#include <utility>

#include "weft/distribution/rules/contraction.hpp"
#include "weft/distribution/rules/multi_results.hpp"
#include "weft/distribution/rules/scatters.hpp"
#include "weft/distribution/rules/segments.hpp"
#include "weft/distribution/rules/stencil_loop.hpp"
#include "weft/distribution/walk.hpp"
#include "weft/ir/counted_loop.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

/// A source of a run: a Buffer's shards, or else each field of host data.
struct SourceData {
  std::optional<Shards> shards;
  SmallVector<const std::byte*> on_host;
};

class Sharder final : Walk {
 public:
  Sharder(const Program& program, std::span<const Bits> host_values, SmallVector<SourceData> sources, Placer& places)
      : Walk(program, host_values, places), sources_(std::move(sources)) {}

  /// The results, stored, and each whole or split on its first axis.
  ValueRefs run() && {
    ValueRefs results = evaluate(program_.code.results);
    for (ValueRef& result : results) {
      const ArrayExtents& extents = result->extents();
      const bool is_small = extents.empty() || !placer.is_large(result->size());
      if (result->layout.is_split_on(0)) continue;
      result =
          placer.moved(result, is_small ? placer.whole(extents) : Layout::even(extents, 0, placer.ranks),
                       is_small ? "a small result is held by all" : "a transposed result is split by its own rows");
    }
    placer.realise(results);
    return results;
  }

 private:
  /// Pending values hold their inputs, so a longer chain would end in as deep a recursion.
  static constexpr int deepest_pending = 256;

  /// What both sides give is stored, as it is on one device. Else a chain of branches would fuse into one function.
  ValueRefs branch(const GraphNode& node) {
    ValueRefs common;
    for (const Id id : given_by_both_sides(node)) common.push_back(array(id));
    if (!common.empty()) placer.realise(common);
    const ChoiceView choice(node);
    return evaluate(graph.items(choice.side(value(choice.test) != 0)));
  }

  ValueRefs compute(Id id) override {
    switch (graph[id].op) {
      case Op::branch: return branch(graph[id]);
      case Op::repeat: return repeat(id);
      case Op::call: return shard_call(*this, id, program_.code.kernels.at(graph[id].bits));
      case Op::filter: return {shard_filter(*this, id)};
      default: break;
    }
    ValueRefs one{make_array(id, checked_extents_of(id))};
    if (one.front()->depth > deepest_pending) placer.realise(one);
    return one;
  }

  ValueRef make_array(Id id, const ArrayExtents& extents) {
    const GraphNode& node = graph[id];
    if (const Program::Sort* const sort = program_.sorts.find(id))
      return Sorter(placer, sort->order, BoundOperator(*this, {})).sorted(take(sort->elements));
    switch (node.op) {
      case Op::source: return source(node, extents);
      case Op::result: return arrays_of(ResultView(node).producer)[ResultView(node).which];
      case Op::generate: return shard_generate(*this, id, extents);
      case Op::store: return store(node);
      case Op::fold: return shard_fold(*this, id, extents);
      case Op::scan: return shard_scan(*this, id, extents);
      case Op::fold_segments:
      case Op::scan_segments: return SegmentSharder(*this, id, segment_cuts_).shard(extents);
      case Op::permute: return PermuteSharder(*this, id).shard();
      case Op::update: return shard_update(*this, id);
      case Op::sweep: return shard_sweep(*this, id);
      case Op::contraction: return ContractionSharder(*this, id, extents).shard();
      case Op::fourier: return shard_lines(*this, id, extents, FourierView(node).input, FourierView(node).axis);
      case Op::least_of_rows: return shard_lines(*this, id, extents, LeastOfRowsView(node).keys, extents.size() - 1);
      case Op::order_rows: return shard_lines(*this, id, extents, OrderRowsView(node).keys, extents.size() - 1);
      case Op::count_digits:
      case Op::radix_partition: return on_whole_arrays(node, extents);
      case Op::branch:
      case Op::repeat:
      case Op::call:
      case Op::spread:
      case Op::filter: WEFT_SCALAR_LEVEL_CASES break;
    }
    throw_internal("the sharder met a node that is no array");
  }

  /// A Buffer that nothing else holds may be overwritten, unless a branch or a loop could come to it a second time.
  ValueRef source(const GraphNode& node, const ArrayExtents& extents) {
    SourceData& data = sources_[node.bits];
    if (extents.contains(0)) return placer.empty(node.fields, extents);
    if (!data.shards) return placer.host_data(node.fields, extents, data.on_host);
    return placer.stored(node.fields, data.shards->layout,
                         is_in_outermost_block() ? std::move(data.shards->parts) : data.shards->parts);
  }

  /// What a library needs stored, the rule of its operation stores on each rank.
  ValueRef store(const GraphNode& node) {
    ValueRef input = array(StoreView(node).input);
    if (node.bits == store_for_library || input->is_stored()) return input;
    return placer.pending(node.fields, input->layout, {input},
                          [](const Part& part) { return make_store(part.input()); });
  }

  /// For a collective with no rule, all of whose other operands are arrays.
  ValueRef on_whole_arrays(const GraphNode& node, const ArrayExtents& extents) {
    ValueRefs inputs;
    for (std::size_t k = ArrayView::checks_position + 1; k != node.operands.size(); ++k)
      inputs.push_back(
          placer.gathered(array(node.operands[k]), "gathers a whole array, for an operation that cannot be split"));
    return placer.pending(node.fields, placer.whole(extents), std::move(inputs),
                          [operation = Operation(node)](const Part& part) {
                            NodeList operands{make_list(part.shape()), make_list({})};
                            for (const LocalArray& input : part.inputs) operands.push_back(input.node);
                            return make_node(operation, std::move(operands));
                          });
  }

  /// How many iterations an `iterate` makes; nothing for another loop.
  std::optional<std::int64_t> count_of(const LoopView& loop) {
    const std::optional<CountedLoop> counted = CountedLoop::over_arrays(graph, loop.state, loop.test);
    return counted ? std::optional(integer(counted->end)) : std::nullopt;
  }

  ValueRefs repeat(Id id) {
    const LoopView loop(graph[id]);
    ValueRefs state;
    for (const Id array_id : graph.items(loop.initial)) state.push_back(array(array_id));
    for (std::size_t k = 0; k != state.size(); ++k) {
      if (graph.items(loop.initial).index_of(graph.items(loop.initial)[k]) == k) take(graph.items(loop.initial)[k]);
    }
    if (const std::optional<MergeSortView> sort = MergeSortView::of(graph, id); sort && state.front()->size() > 1) {
      const Sorter sorter(placer, {state.front()->fields.size(), std::nullopt},
                          BoundOperator(*this, {sort->comparison}, {}, sort->parameters));
      return {sorter.sorted(std::move(state.front()))};
    }
    LoopScope scope(*this, loop.state);
    const std::optional<std::int64_t> count = count_of(loop);
    if (count > 0) {
      SmallVector<ArrayExtents> extents;
      for (const ValueRef& array : state) extents.push_back(array->extents());
      scope.begin_iteration(0, std::move(state));
      const std::shared_ptr<const StencilStep> step = StencilStep::of(*this, loop, extents);
      state = scope.end_iteration();
      if (const std::optional<Layout> rows = step ? StencilLoop::layout_for(placer, *step, state) : std::nullopt)
        return StencilLoop(*this, step, *rows, std::move(state)).run(*count, scope.versions);
    }
    if (Account* const account = placer.cluster.account) {
      const auto take_iteration_at = [&](std::int64_t iteration) {
        return [&, iteration] { take_iteration(loop, scope, iteration, state); };
      };
      account->frame(count ? format_text("{} rounds, each", *count) : "while the test holds", take_iteration_at(0));
      if (count > 1) account->repeat(*count - 1, take_iteration_at(1));
      return state;
    }
    for (std::int64_t iteration = 0; take_iteration(loop, scope, iteration, state); ++iteration) {
    }
    return state;
  }

  /// Returns whether the loop's test held.
  bool take_iteration(const LoopView& loop, LoopScope& scope, std::int64_t iteration, ValueRefs& state) {
    scope.begin_iteration(iteration, std::move(state));
    // The test of a loop that is being explained may rest on a guess, and its body is shown anyway.
    const bool holds =
        value(loop.test) != 0 || (placer.cluster.account != nullptr && placer.cluster.account->has_guessed());
    if (!holds) {
      state = scope.end_iteration();
      return false;
    }
    scope.versions.next_iteration();
    state = evaluate(graph.items(loop.next));
    scope.end_iteration();
    placer.realise(state);
    return true;
  }

  SmallVector<SourceData> sources_;
  KeyMap<SegmentCuts> segment_cuts_;
};

}  // namespace weft::inline WEFT_ABI::detail::distribution
