// Shards folds and scans. Along the split axis the ranks send only their totals, which are combined in rank order, so
// the operator need not commute.
#pragma once

#include <utility>

#include "weft/builders/folds.hpp"
#include "weft/builders/sweeps.hpp"
#include "weft/distribution/run.hpp"
#include "weft/ir/collective_views.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

/// The layout in which each of the ranks that `holders` marks has one row of `size` partial results.
inline Layout layout_of_partials(const Counts& holders, std::int64_t size) {
  return Layout::joined({0, size}, 0, holders);
}

/// Where the partial results for an array of `extents` are combined: on all ranks if they are few, and otherwise each
/// rank takes a share.
inline Layout layout_of_totals(const Placer& placer, const Layout& partials, const ArrayExtents& extents) {
  if (extents.empty() || !placer.is_large(partials.size())) return placer.whole(extents);
  return Layout::even(extents, first_long_axis(extents), placer.ranks);
}

/// Gives each rank all the partial results for its box of `totals`, which is one run of the array.
inline ValueRef partials_for(Placer& placer, const ValueRef& partials, const Layout& totals, const char* reason) {
  if (totals.is_whole()) return placer.gathered(partials, reason);
  return placer.moved(partials, Layout::split(partials->extents(), 1, Layout::cuts_after(totals.sizes())), reason);
}

/// Folds the rows that `partials_for` gave a rank into its box.
inline NodeRef fold_partials(const Part& part, const NodeList& seed, Combiner combiner) {
  return part.reshape(make_fold(make_innermost(part.input(), 0), seed, combiner, unknown_location));
}

inline ValueRef shard_fold(Run& run, Id id, const ArrayExtents& extents) {
  const Operation& operation = run.graph[id];
  const SeededView fold(run.graph[id]);
  const BoundOperator op(run, run.graph.items(fold.combine), run.graph.items(fold.seed));
  const ValueRef input = run.array(fold.input);
  if (!input->layout.is_split_on(extents.size())) {
    return op.pending(operation.fields, input->layout.carried_to(extents, input->layout.axis), {input},
                      [operation](const Part& part, const LocalOperator& local) {
                        return make_combining(operation, part.shape(), {}, part.input(), local,
                                              {make_list(local.seed())});
                      });
  }
  const ValueRef partials =
      op.pending(operation.fields, layout_of_partials(input->layout.holders(), size_of_extents(extents)), {input},
                 [operation, extents](const Part& part, const LocalOperator& local) {
                   return part.reshape(make_combining(operation, part.program.shape(extents), {}, part.input(), local,
                                                      {make_list({})}));
                 });
  const Layout totals = layout_of_totals(run.placer, partials->layout, extents);
  return op.pending(
      operation.fields, totals, {partials_for(run.placer, partials, totals, "the ranks' totals of a fold")},
      [](const Part& part, const LocalOperator& local) { return fold_partials(part, local.seed(), local); });
}

/// The running totals of the ranks' totals along an axis. They are taken in order, so that each is the very last result
/// of its rank, and a running sum of floats does not step between ranks.
inline NodeRef scan_in_order(const NodeRef& totals, std::size_t axis, bool from_right, Combiner combiner) {
  const std::size_t width = totals->fields.size();
  const auto step = [&](const NodeList& operands) {
    const NodeList so_far(operands.begin(), operands.begin() + width);
    const NodeList next(operands.end() - width, operands.end());
    return joined(make_cond(operands[width], from_right ? combiner(next, so_far) : combiner(so_far, next), next),
                  {make_bool(true)});
  };
  Fields with_flag = totals->fields;
  with_flag.push_back(ScalarType::boolean);
  NodeList lines = shape_of(totals);
  lines.erase(axis);
  return select_fields(make_sweep(totals, axis, from_right, make_zeros(lines, with_flag), step, {}), 0, width);
}

/// Each rank scans its own shard, and then joins to each result the total of the shards before it.
inline ValueRef shard_scan(Run& run, Id id, const ArrayExtents& extents) {
  const Operation& operation = run.graph[id];
  const SeededView scan(run.graph[id]);
  const BoundOperator op(run, run.graph.items(scan.combine), run.graph.items(scan.seed));
  const ValueRef input = run.array(scan.input);
  const std::size_t axis = operation.attribute;
  const bool is_across = input->layout.is_split_on(axis);
  const bool from_right = scan.is_from_right;

  // The seed goes to the rank at which the scan starts, whose shard it makes one longer.
  const Rank first_rank = from_right ? run.placer.ranks - 1 : 0;
  Layout layout = input->layout.carried_to(extents, input->layout.axis);
  if (is_across && op.has_seed()) {
    Counts lengths = input->layout.sizes();
    ++lengths[first_rank];
    layout = Layout::vector_of(lengths);
  }
  ValueRef own = op.pending(operation.fields, layout, {input}, [=](const Part& part, const LocalOperator& local) {
    const NodeList seed = !is_across || part.rank == first_rank ? local.seed() : NodeList();
    return make_combining(operation, part.shape(), {}, part.input(), local, {make_list(seed)});
  });
  if (!is_across) return own;

  const Counts holders = layout.holders();
  const ValueRef totals = run.placer.view(Layout::joined(extents, axis, holders), own, [=](const Part& part) {
    const Box& held = part.inputs[0].box;
    const std::int64_t last = from_right ? held.spans[axis].begin : held.spans[axis].end - 1;
    return part.program.part(part.inputs[0], held.with(axis, {last, last + 1}));
  });
  const ValueRef running = op.pending(operation.fields, run.placer.whole(totals->extents()),
                                      {run.placer.gathered(totals, "the ranks' totals of a scan")},
                                      [axis, from_right](const Part& part, const LocalOperator& local) {
                                        return scan_in_order(part.input(), axis, from_right, local);
                                      });
  const Counts places = Layout::cuts_after(holders);
  return op.pending(operation.fields, layout, {own, running}, [=](const Part& part, const LocalOperator& local) {
    const std::int64_t earlier = places[part.rank] + (from_right ? 1 : -1);
    if (earlier < 0 || earlier == places.back()) return part.input(0);
    return part.generate([&](const Frame& frame) {
      NodeList index = frame.indices();
      index[axis] = LocalProgram::number(earlier);
      const NodeList carried = make_read(part.input(1), index, read_repeated);
      return from_right ? local(frame.element(part.input(0)), carried) : local(carried, frame.element(part.input(0)));
    });
  });
}

}  // namespace weft::inline WEFT_ABI::detail::distribution
