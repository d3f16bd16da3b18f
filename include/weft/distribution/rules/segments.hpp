// Shards segmented folds and scans. The elements stay where they are. A segment belongs to the rank that holds its
// start, and a rank's *head* is the elements before the first of its own segments. Only totals of heads are sent.
#pragma once

#include <utility>

#include "weft/distribution/rules/folds.hpp"
#include "weft/ir/collective_views.hpp"
#include "weft/nest/neutral.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

/// How segments fall on the shards of a vector. All three are by rank, and the cuts have one more entry.
struct SegmentCuts {
  Counts element_cuts, segment_cuts, heads;

  [[nodiscard]] std::int64_t own_segments(Rank rank) const { return segment_cuts[rank + 1] - segment_cuts[rank]; }
  [[nodiscard]] std::int64_t head_count(Rank rank) const { return heads[rank] != 0 ? 1 : 0; }

  /// A rank's head, if it has one, and then its own segments, within its shard.
  [[nodiscard]] NodeRef local_bounds(const Part& part, const NodeRef& own) const {
    const Rank rank = part.rank;
    const NodeRef start = LocalProgram::number(element_cuts[rank]);
    const NodeRef stop = LocalProgram::number(element_cuts[rank + 1]);
    return part.program.generate({head_count(rank) + own_segments(rank)}, [&](const Frame& frame) {
      const NodeRef segment = frame.index(0) - LocalProgram::number(head_count(rank));
      const NodeList range = make_read(own, {segment}, read_guarded);
      return make_cond(is_negative(segment), NodeList{make_index_constant(0), LocalProgram::number(heads[rank])},
                       NodeList{range[0] - start, minimum_of(range[1], stop) - start});
    });
  }
};

class SegmentSharder {
 public:
  /// `known` keeps the cuts of bounds that no loop changes.
  SegmentSharder(Run& run, Id id, KeyMap<SegmentCuts>& known)
      : run_(run),
        placer_(run.placer),
        operation_(run.graph[id]),
        view_(run.graph[id]),
        op_(run, run.graph.items(view_.combine), run.graph.items(view_.seed)),
        input_(run.array(view_.input)),
        bounds_(run.array(view_.bounds)),
        known_(known) {}

  ValueRef shard(const ArrayExtents& extents) {
    if (extents.front() == 0) return placer_.empty(operation_.fields, extents);
    if (input_->layout.is_whole()) {
      return op_.pending(operation_.fields, placer_.whole(extents),
                         {input_, placer_.gathered(bounds_, "gathers the bounds of a small vector's segments")},
                         [operation = operation_](const Part& part, const LocalOperator& local) {
                           return make_combining(operation, part.shape(), {}, part.input(0), local,
                                                 {make_list(local.seed()), part.input(1)});
                         });
    }
    const SegmentCuts* cuts = run_.graph[view_.bounds].loops.empty() ? known_.find(view_.bounds) : nullptr;
    if (cuts == nullptr || cuts->element_cuts != input_->layout.cuts()) cuts = &(known_[view_.bounds] = find_cuts());
    return operation_.op == Op::fold_segments ? fold(*cuts) : scan(*cuts);
  }

 private:
  /// Each rank searches its share of the bounds for every cut of the vector.
  [[nodiscard]] SegmentCuts find_cuts() const {
    const std::size_t ranks = placer_.ranks;
    const std::int64_t length = input_->size();
    SegmentCuts cuts{input_->layout.cuts(), Counts(ranks + 1), Counts(ranks)};
    const ValueRef shares =
        bounds_->layout.is_whole() ? placer_.moved(bounds_, Layout::even(bounds_->extents(), 0, ranks), "") : bounds_;
    const Layout layout = Layout::joined({0, static_cast<std::int64_t>(ranks)}, 0, shares->layout.holders());
    const ValueRef found = placer_.pending(
        Fields(2, ScalarType::i64), layout, {shares}, [starts = cuts.element_cuts, length](const Part& part) {
          // Storing the bounds checks all of them, before the host relies on any.
          const NodeRef own = make_store(part.input());
          const NodeRef& count = shape_of(own).front();
          const NodeRef table = part.program.table(starts);
          const auto begin_of = [&](const NodeRef& k) { return make_read(own, {k}, read_guarded | read_repeated)[0]; };
          return part.generate([&](const Frame& frame) {
            const NodeRef cut = make_read(table, {frame.index(1)})[0];
            const NodeRef before =
                bisect(make_index_constant(0), count, [&](const NodeRef& k) { return begin_of(k) < cut; });
            return NodeList{before, make_cond(before < count, begin_of(before), LocalProgram::number(length))};
          });
        });
    placer_.realise({found});
    if (Account* const account = placer_.cluster.account) {
      account->guess();
      return guessed(std::move(cuts));
    }
    const SmallVector<Counts> numbers = placer_.cluster.collect_numbers(*found);
    for (Rank rank = 0; rank != ranks; ++rank) {
      std::int64_t first_begin = cuts.element_cuts[rank + 1];
      for (std::size_t k = rank; k < numbers[0].size(); k += ranks) {
        cuts.segment_cuts[rank] += numbers[0][k];
        first_begin = std::min(first_begin, numbers[1][k]);
      }
      cuts.heads[rank] = first_begin - cuts.element_cuts[rank];
    }
    cuts.segment_cuts.back() = bounds_->size();
    return cuts;
  }

  /// `explain` takes the segments to be spread evenly, with one across each cut.
  [[nodiscard]] SegmentCuts guessed(SegmentCuts cuts) const {
    cuts.segment_cuts = Layout::even_cuts(bounds_->size(), placer_.ranks);
    cuts.heads = input_->layout.holders();
    cuts.heads.front() = 0;
    return cuts;
  }

  [[nodiscard]] ValueRef own_bounds(const SegmentCuts& cuts) const {
    return placer_.moved(bounds_, Layout::split(bounds_->extents(), 0, cuts.segment_cuts),
                         "the bounds of segments go to the ranks that hold their elements");
  }

  /// Whether combining the seed into a total twice is the same as once.
  [[nodiscard]] bool may_repeat_seed() const {
    const Graph& graph = run_.graph;
    const Ids& combine = graph.items(view_.combine);
    const Ids& seed = graph.items(view_.seed);
    if (!seed.empty() && neutral_element(graph, {combine}).empty()) return false;
    for (std::size_t k = 0; k != seed.size(); ++k) {
      const GraphNode& step = graph[combine[k]];
      if (step.op == Op::primitive && is_extreme(step.primitive())) continue;
      const bool is_number = graph[seed[k]].op == Op::constant || graph[seed[k]].op == Op::host_value;
      if (!step.is(Primitive::add) || !is_number || run_.value(seed[k]) != 0) return false;
    }
    return true;
  }

  [[nodiscard]] ValueRef fold(const SegmentCuts& cuts) const {
    const Fields& fields = operation_.fields;
    Counts lengths;
    Counts head_counts;
    for (Rank rank = 0; rank != placer_.ranks; ++rank)
      lengths.push_back(head_counts.push_back(cuts.head_count(rank)) + cuts.own_segments(rank));
    ValueRef totals =
        op_.pending(fields, Layout::vector_of(lengths), {input_, own_bounds(cuts)},
                    [operation = operation_, cuts](const Part& part, const LocalOperator& local) {
                      return make_combining(operation, part.shape(), {}, part.input(0), local,
                                            {make_list(local.seed()), cuts.local_bounds(part, part.input(1))});
                    });
    if (!head_counts.contains(1)) return totals;

    const auto first_of = [](const Part& part, std::int64_t count) {
      const std::int64_t begin = part.inputs[0].box.spans[0].begin;
      return part.program.part(part.inputs[0], {{{begin, begin + count}}});
    };
    const Layout of_heads = Layout::vector_of(head_counts);
    const ValueRef heads =
        may_repeat_seed() ? placer_.view(of_heads, totals, [=](const Part& part) { return first_of(part, 1); })
                          : op_.pending(fields, of_heads, {input_}, [=](const Part& part, const LocalOperator& local) {
                              return part.reshape(
                                  make_vector_fold(first_of(part, cuts.heads[part.rank]), {}, local, unknown_location));
                            });
    const Counts places = Layout::cuts_after(head_counts);
    return op_.pending(fields, Layout::split(bounds_->extents(), 0, cuts.segment_cuts),
                       {std::move(totals), placer_.gathered(heads, "the totals of segments that cross a shard's end")},
                       [cuts, places](const Part& part, const LocalOperator& local) {
                         return with_later_heads(part, local, cuts, places);
                       });
  }

  /// A rank's own totals, of which the last goes on through the heads of the next ranks.
  static NodeRef with_later_heads(const Part& part, const LocalOperator& local, const SegmentCuts& cuts,
                                  const Counts& places) {
    Rank end = part.rank + 1;
    while (end != cuts.heads.size() && cuts.own_segments(end++) == 0) {
    }
    const Span later{places[part.rank + 1], places[end]};
    LocalArray totals = part.inputs[0];
    const Span all = totals.box.spans[0];
    if (later.size() != 0) {
      const Box last{{{all.end - 1, all.end}}};
      const NodeRef rest = make_vector_fold(part.program.part(part.inputs[1], {{later}}), {}, local, unknown_location);
      const NodeRef own = part.program.part(totals, last);
      const NodeRef total = part.program.generate(
          {1}, [&](const Frame& frame) { return local(frame.element(own), make_read(rest, {})); });
      totals.node = part.program.patched(totals, {total, last});
    }
    return part.program.part(totals, {{{all.begin + cuts.head_count(part.rank), all.end}}});
  }

  [[nodiscard]] ValueRef scan(const SegmentCuts& cuts) const {
    const Fields& fields = operation_.fields;
    ValueRef own = op_.pending(fields, input_->layout, {input_, own_bounds(cuts)},
                               [operation = operation_, cuts](const Part& part, const LocalOperator& local) {
                                 return make_combining(operation, part.shape(), {}, part.input(0), local,
                                                       {make_list({}), cuts.local_bounds(part, part.input(1))});
                               });
    if (cuts.heads.all([](std::int64_t head) { return head == 0; })) return own;

    const Counts holders = input_->layout.holders();
    const ValueRef lasts = placer_.view(Layout::vector_of(holders), own, [](const Part& part) {
      const std::int64_t end = part.inputs[0].box.spans[0].end;
      return part.program.part(part.inputs[0], {{{end - 1, end}}});
    });
    const Counts places = Layout::cuts_after(holders);
    return op_.pending(
        fields, input_->layout,
        {std::move(own), placer_.gathered(lasts, "the totals of segments that cross a shard's end")},
        [cuts, places](const Part& part, const LocalOperator& local) {
          if (cuts.heads[part.rank] == 0) return part.input(0);
          Rank owner = part.rank - 1;
          while (owner != 0 && cuts.own_segments(owner) == 0) --owner;
          const NodeRef running =
              scan_in_order(part.program.part(part.inputs[1], {{{places[owner], places[part.rank]}}}), 0, false, local);
          const NodeList carried = make_read(running, {shape_of(running).front() + -1}, read_repeated);
          const std::int64_t begin = part.box.spans[0].begin;
          const Box head{{{begin, begin + cuts.heads[part.rank]}}};
          const NodeRef continued = make_map(part.program.part(part.inputs[0], head),
                                             [&](const NodeList& element) { return local(carried, element); });
          return part.program.patched(part.inputs[0], {continued, head});
        });
  }

  Run& run_;
  Placer& placer_;
  Operation operation_;
  SegmentedView view_;
  BoundOperator op_;
  ValueRef input_, bounds_;
  KeyMap<SegmentCuts>& known_;
};

}  // namespace weft::inline WEFT_ABI::detail::distribution
