// The loops that an adjoint makes, and the stacks in which it keeps an array for each of their iterations.
#pragma once

#include "weft/builders/updates.hpp"
#include "weft/transforms/autodiff/replica.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Whether the arrays of a loop's state keep their extents.
enum class StateExtents : std::uint8_t { steady, changing };

inline NodeList held_as(StateExtents extents, const NodeRef& holder, const NodeList& like) {
  return extents == StateExtents::steady ? held_like(holder, like) : held_with_any_extents(holder, like);
}

using IterationStep = FunctionRef<NodeList(const NodeRef& iteration, const NodeList& state)>;

/// Runs `step` for `count` iterations. There must be one, unless `flags` say less.
inline NodeList iterate_arrays(const NodeRef& count, const NodeList& first, StateExtents extents, IterationStep step,
                               Bits flags = repeat_is_entered) {
  const NodeRef state = make_node({Op::state}, {});
  const NodeList next = step(make_node({Op::counter, ScalarType::i64}, {state}), held_as(extents, state, first));
  const NodeRef loop = make_iterate(state, make_list(first), count, make_list(next));
  Operation operation = *loop.get();
  operation.bits = flags;
  return held_as(extents, make_node(std::move(operation), loop->operands), first);
}

/// Room for `height` arrays of up to these extents. Stacks with one `number` that look alike are one array, and so
/// would be copied.
inline NodeRef empty_stack(const NodeRef& height, const NodeList& shape, const Fields& fields, Id number) {
  if (shape.size() == max_rank)
    throw_error<LimitError>("the gradient of a loop needs an array of rank {}, which is past the limit of {}",
                            max_rank + 1, max_rank);
  const NodeRef stack = make_undefined(make_list(joined({height}, shape)), fields);
  return make_node({Op::generate, {}, number, stack->bits, stack->fields}, stack->operands);
}

inline NodeRef with_layer(const NodeRef& stack, const NodeRef& level, const NodeRef& array) {
  return make_indexed_update(stack, make_generate(shape_node(array), {}, [&](const Frame& frame) {
                               return joined(joined(frame.element(array), {level}), frame.indices());
                             }));
}

/// `shape` is a list.
inline NodeRef layer_of(const NodeRef& stack, const NodeRef& level, const NodeRef& shape) {
  return make_generate(shape, {},
                       [&](const Frame& frame) { return make_read(stack, joined({level}, frame.indices())); });
}

}  // namespace weft::inline WEFT_ABI::detail
