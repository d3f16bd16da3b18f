// Builds the arrays that join, extend or pick from others along one axis.
#pragma once

#include "weft/builders/arrays.hpp"

namespace weft::inline WEFT_ABI::detail {

/// There must be at least one piece.
WEFT_API NodeRef make_concat_of_all(const NodeList& pieces, std::size_t axis, Location where);
/// `axis` is new, and is numbered as in the result.
WEFT_API NodeRef make_stack(NodeList pieces, std::size_t axis, Location where);

WEFT_API NodeRef make_roll(const NodeRef& array, const NodeRef& shift, std::size_t axis);
WEFT_API NodeRef make_pad(const NodeRef& array, const NodeRef& before, const NodeRef& after,
                          const AxisBoundary& boundary, std::size_t axis, Location where);
/// The axes of `indices` take the place of `axis`.
WEFT_API NodeRef make_take(const NodeRef& array, const NodeRef& indices, std::size_t axis, Location where);

/// The ends have one floating type.
WEFT_API NodeRef make_linspace(const NodeRef& first, const NodeRef& last, const NodeRef& count);

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/builders/assembly.ipp"
#endif
