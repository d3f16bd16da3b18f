// Defines the builders of updates.hpp.
#pragma once

#include "weft/builders/control.hpp"
#include "weft/builders/updates.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API NodeRef make_update(const NodeRef& array, const SliceEntries& entries, const NodeRef& values, Location where) {
  SliceBounds bounds = bounds_of_slice(array, entries, where);
  if (!shape_of(values).empty()) bounds.checks.push_back(same_shapes(bounds.shape, shape_of(values), where));
  const NodeRef indexed =
      make_generate(make_list(std::move(bounds.shape)), std::move(bounds.checks), [&](const Frame& frame) {
        return joined(frame.element(values), index_of_slice(array, entries, bounds.starts, frame));
      });
  return make_indexed_update(array, indexed);
}

/// What an extent is in the first iteration of a loop, if that is plain arithmetic on the extents of `initial`; else
/// null.
inline NodeRef before_first_iteration(const NodeRef& extent, const NodeRef& state, const NodeList& initial, int depth) {
  if (extent->op == Op::extent)
    return extent->operands.front() == state ? shape_of(initial[extent->attribute])[extent->bits]
           : extent->epoch < state->epoch    ? extent
                                             : NodeRef();
  if (extent->op == Op::counter && extent->operands.front() == state) return make_index_constant(0);
  if (extent->op == Op::alias) return before_first_iteration(extent->operands.front(), state, initial, depth);
  if (extent->op == Op::constant || extent->op == Op::host_value) return extent;
  // A check that fails matters only if there is an iteration, and that reports it.
  if (extent->op == Op::fail) return make_bool(false);
  if (depth == 0 || (extent->op != Op::primitive && extent->op != Op::convert && extent->op != Op::cond)) return {};
  NodeList operands;
  for (const NodeRef& operand : extent->operands) {
    if (!operands.push_back(before_first_iteration(operand, state, initial, depth - 1))) return {};
  }
  return make_node(*extent.get(), std::move(operands));
}

WEFT_API NodeRef make_unfold(const NodeRef& state, NodeList initial, const NodeRef& count, NodeList next,
                             const NodeList& outputs, Location where) {
  const NodeRef zero = make_index_constant(0);
  const NodeRef iterations = maximum_of(count, zero);
  const NodeRef iteration = make_node({Op::counter, ScalarType::i64}, {state});
  for (const NodeRef& output : outputs) {
    NodeList shape{iterations};
    bool is_known = true;
    for (const NodeRef& extent : shape_of(output)) {
      const NodeRef first = before_first_iteration(extent, state, initial, 12);
      is_known = is_known && first;
      shape.push_back(first ? maximum_of(first, zero) : zero);
    }
    const SmallVector<std::int64_t> unknown(shape.size(), dyn);
    NodeRef stack = make_result(state, initial.size(), output->fields, unknown);
    initial.push_back(make_zeros(shape, output->fields));
    if (!is_known) {
      const NodeRef fresh = make_zeros(joined({iterations}, shape_of(output)), output->fields);
      stack = make_result(make_branch(equals(iteration, 0), make_list({fresh}), make_list({stack})), 0, output->fields,
                          unknown);
    }
    SliceEntries entries(shape.size());
    entries.front() = {iteration};
    next.push_back(make_update(stack, entries, output, where));
  }
  return make_iterate(state, make_list(std::move(initial)), count, make_list(std::move(next)));
}

}  // namespace weft::inline WEFT_ABI::detail
