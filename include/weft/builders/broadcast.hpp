// Builds the arrays that add, drop, merge or stretch axes.
#pragma once

#include "weft/builders/arrays.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The items whose positions are in `axes`.
WEFT_API NodeList select_axes(const NodeList& items, AxisSet axes);

/// Each of `axes` must have extent 1.
WEFT_API NodeRef drop_unit_axes(const NodeRef& array, AxisSet axes);
/// `axes` are numbered as in the result.
WEFT_API NodeRef add_unit_axes(const NodeRef& array, AxisSet axes);
/// The other axes, followed by one in the place of all of `axes`.
WEFT_API NodeRef merge_axes_last(const NodeRef& array, AxisSet axes);

/// An operand of a whole-array function, and those of its axes that its type lets stretch.
struct Stretchable {
  NodeRef array;
  AxisSet unit_axes;
};

/// The extents of the operands, lined up at their ends. Each comes from the first operand that does not stretch there.
WEFT_API NodeList common_shape(const SmallVector<Stretchable>& operands);

/// The operand under `shape`, whose trailing extents it is checked to have wherever it does not stretch.
WEFT_API NodeRef make_stretched(const Stretchable& operand, const NodeList& shape, Location where);

/// The same, but an extent that is 1 at run time stretches too.
WEFT_API NodeRef make_broadcast(const Stretchable& operand, const NodeList& shape, Location where);

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/builders/broadcast.ipp"
#endif
