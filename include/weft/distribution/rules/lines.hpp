// Shards the operations that need each line along one axis whole: sweeps, Fourier transforms and sorts of rows.
#pragma once

#include <utility>

#include "weft/builders/sweeps.hpp"
#include "weft/distribution/run.hpp"
#include "weft/ir/collective_views.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

/// The longest axis beside `axis`, or `axis` itself if all others have one element.
inline std::size_t longest_other_axis(const ArrayExtents& extents, std::size_t axis) {
  std::size_t longest = axis;
  for (std::size_t other = 0; other != extents.size(); ++other) {
    if (other != axis && extents[other] > (longest == axis ? 1 : extents[longest])) longest = other;
  }
  return longest;
}

/// `value` in a layout in which no line along `axis` is on two ranks.
inline ValueRef with_whole_lines(Placer& placer, const ValueRef& value, std::size_t axis) {
  if (!value->layout.is_split_on(axis)) return value;
  const std::size_t other = longest_other_axis(value->extents(), axis);
  if (other == axis)
    return placer.gathered(value, "gathers a whole array, which is one line that no rank can take a part of");
  return placer.moved(value, Layout::even(value->extents(), other, placer.ranks),
                      "an all-to-all gives each rank whole lines to work along");
}

/// For a `fourier`, an `order_rows` or a `least_of_rows`, whose one operand is `input`.
inline ValueRef shard_lines(Run& run, Id id, const ArrayExtents& extents, Id input, std::size_t axis) {
  const Operation& operation = run.graph[id];
  const ValueRef lines = with_whole_lines(run.placer, run.array(input), axis);
  return run.placer.pending(
      operation.fields, lines->layout.carried_to(extents, lines->layout.axis), {lines}, [operation](const Part& part) {
        const bool is_for_library = operation.op == Op::fourier;
        return make_node(operation, {make_list(part.shape()), make_list({}),
                                     is_for_library ? make_store(part.input(), store_for_library) : part.input()});
      });
}

/// Where there are too few lines to share out, the ranks take turns, and each passes its last states to the next.
inline ValueRef shard_sweep(Run& run, Id id) {
  const Operation& operation = run.graph[id];
  const SweepView sweep(run.graph[id]);
  Placer& placer = run.placer;
  const BoundOperator op(run, run.graph.items(sweep.step));
  ValueRef input = run.array(sweep.input);
  ValueRef states = run.array(sweep.first_states);
  const std::size_t axis = sweep.axis;
  if (input->size() == 0) return placer.empty(operation.fields, input->extents());
  const auto recipe = [axis, from_right = sweep.is_from_right](const Part& part, const LocalOperator& local) {
    NodeList lines = part.shape();
    lines.erase(axis);
    return make_sweep(part.input(0), axis, from_right, make_reshape(part.input(1), lines),
                      [&](const NodeList& operands) { return local(operands, {}); }, {});
  };
  const std::size_t other = longest_other_axis(input->extents(), axis);
  const bool has_many_lines = other != axis && input->extents()[other] >= static_cast<std::int64_t>(placer.ranks);
  if (!input->layout.is_split_on(axis) || has_many_lines) {
    input = with_whole_lines(placer, input, axis);
    const Layout& layout = input->layout;
    states = placer.moved(states, layout.carried_to(states->extents(), layout.axis - (layout.axis > axis ? 1 : 0)),
                          "the first states of a sweep go to the ranks with their lines");
    return op.pending(operation.fields, layout, {input, states}, recipe);
  }

  const Layout& layout = input->layout;
  const std::int64_t lines = states->size();
  states = placer.reshaped(states, {lines});
  ValueRefs turns(placer.ranks, input);
  for (Rank turn = 0; turn != placer.ranks; ++turn) {
    const Rank rank = sweep.is_from_right ? placer.ranks - 1 - turn : turn;
    if (layout.boxes[rank].is_empty()) continue;
    SmallVector<Box> boxes(placer.ranks, layout.boxes[rank].with(axis, {}));
    boxes[rank] = layout.boxes[rank];
    const Layout on_rank = Layout::held_by(rank, lines, placer.ranks);
    turns[rank] =
        op.pending(operation.fields, {Layout::Kind::windows, layout.extents, Boxes(boxes)},
                   {input, placer.moved(states, on_rank, "a sweep passes its states to the next rank")}, recipe);
    states = placer.view(on_rank, turns[rank], [axis, from_right = sweep.is_from_right](const Part& part) {
      const Box& held = part.inputs[0].box;
      const std::int64_t last = from_right ? held.spans[axis].begin : held.spans[axis].end - 1;
      return part.reshape(part.program.part(part.inputs[0], held.with(axis, {last, last + 1})));
    });
  }
  return placer.pending(operation.fields, layout, std::move(turns),
                        [](const Part& part) { return part.input(part.rank); });
}

}  // namespace weft::inline WEFT_ABI::detail::distribution
