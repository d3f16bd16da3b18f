// Defines the builders of broadcast.hpp.
#pragma once

#include "weft/builders/broadcast.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API NodeList select_axes(const NodeList& items, AxisSet axes) {
  NodeList selected;
  for (std::size_t axis = 0; axis != items.size(); ++axis) {
    if (has_axis(axes, axis)) selected.push_back(items[axis]);
  }
  return selected;
}

WEFT_API NodeRef drop_unit_axes(const NodeRef& array, AxisSet axes) {
  return make_reshape(array, select_axes(shape_of(array), ~axes));
}

WEFT_API NodeRef add_unit_axes(const NodeRef& array, AxisSet axes) {
  NodeList shape = shape_of(array);
  for (std::size_t axis = 0; axes >> axis != 0; ++axis) {
    if (has_axis(axes, axis)) shape.insert(axis, make_index_constant(1));
  }
  return make_reshape(array, std::move(shape));
}

WEFT_API NodeRef merge_axes_last(const NodeRef& array, AxisSet axes) {
  const NodeList& shape = shape_of(array);
  SmallVector<std::int64_t> order;
  for (const AxisSet group : {~axes, axes}) {
    for (std::size_t axis = 0; axis != shape.size(); ++axis) {
      if (has_axis(group, axis)) order.push_back(static_cast<std::int64_t>(axis));
    }
  }
  return make_reshape(make_transpose(array, order),
                      joined(select_axes(shape, ~axes), {product_of(select_axes(shape, axes))}));
}

WEFT_API NodeList common_shape(const SmallVector<Stretchable>& operands) {
  NodeList shape;
  for (const auto& [array, unit_axes] : operands) {
    const NodeList& own = shape_of(array);
    while (shape.size() < own.size()) shape.insert(0, {});
    for (std::size_t axis = 0; axis != own.size(); ++axis) {
      NodeRef& extent = shape[shape.size() - own.size() + axis];
      if (!extent && !has_axis(unit_axes, axis)) extent = own[axis];
    }
  }
  for (NodeRef& extent : shape) extent = extent ? extent : make_index_constant(1);
  return shape;
}

/// The axes of a result of `rank` that the operand's own elements vary along.
inline AxisSet spanned_axes(const Stretchable& operand, std::size_t rank) {
  const std::size_t own_rank = shape_of(operand.array).size();
  return (~operand.unit_axes & first_axes(own_rank)) << (rank - own_rank);
}

// The stretched axes are dropped first. The planner then sees a read of an array of lower rank, as for `replicate`.
WEFT_API NodeRef make_stretched(const Stretchable& operand, const NodeList& shape, Location where) {
  const AxisSet spanned = spanned_axes(operand, shape.size());
  if (spanned == first_axes(shape.size()) || shape_of(operand.array).empty()) return operand.array;
  const NodeRef core = drop_unit_axes(operand.array, operand.unit_axes);
  const NodeRef fits = requirement(all_equal(select_axes(shape, spanned), shape_of(core)),
                                   make_fail(FaultKind::no_broadcast, where, shape, shape_of(operand.array)));
  return make_generate(make_list(shape), {fits},
                       [&](const Frame& frame) { return make_read(core, select_axes(frame.indices(), spanned)); });
}

WEFT_API NodeRef make_broadcast(const Stretchable& operand, const NodeList& shape, Location where) {
  const NodeList& own = shape_of(operand.array);
  Stretchable known = operand;
  for (std::size_t axis = 0; axis != own.size(); ++axis) {
    if (fixed_value(*own[axis].get()) == Bits{1}) known.unit_axes |= AxisSet{1} << axis;
  }
  const NodeRef core = drop_unit_axes(known.array, known.unit_axes);
  const AxisSet spanned = spanned_axes(known, shape.size());
  const NodeList wanted = select_axes(shape, spanned);
  NodeRef fits = make_bool(true);
  for (std::size_t k = 0; k != wanted.size(); ++k)
    fits = fits & (equals(shape_of(core)[k], wanted[k]) | equals(shape_of(core)[k], 1));
  const NodeRef check = requirement(fits, make_fail(FaultKind::no_broadcast, where, shape, own));
  return make_generate(make_list(shape), {check}, [&](const Frame& frame) {
    NodeList index = select_axes(frame.indices(), spanned);
    Bits flags = 0;
    for (std::size_t k = 0; k != index.size(); ++k) {
      const NodeRef& extent = shape_of(core)[k];
      if (extent == wanted[k] || fixed_value(*extent.get())) continue;
      index[k] = index[k] * make_convert(ScalarType::i64, ~equals(extent, 1));
      flags = read_repeated;
    }
    return make_read(core, index, flags);
  });
}

}  // namespace weft::inline WEFT_ABI::detail
