// Builds the updates of slices, and the loops that are made of them.
#pragma once

#include "weft/builders/arrays.hpp"

namespace weft::inline WEFT_ABI::detail {

class Collective;

/// For the passes that add updates.
WEFT_API const Collective& update_collective();

/// The primitive. Each element of `indexed` is followed by its index in `old_array`, which is in range and is that of
/// no other element.
WEFT_API NodeRef make_indexed_update(const NodeRef& old_array, const NodeRef& indexed);

/// `values` has the slice's shape, or rank 0.
WEFT_API NodeRef make_update(const NodeRef& array, const SliceEntries& entries, const NodeRef& values, Location where);

/// A generate, which planning turns into updates if it joins many arrays.
WEFT_API NodeRef make_concat(const NodeRef& a, const NodeRef& b, std::size_t axis, Location where);

/// As `make_iterate`, from lists of arrays. After the arrays of the state, the multi-result operation has one for each
/// of `outputs`, which holds its value in each iteration.
WEFT_API NodeRef make_unfold(const NodeRef& state, NodeList initial, const NodeRef& count, NodeList next,
                             const NodeList& outputs, Location where);

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/builders/updates.ipp"
#endif
