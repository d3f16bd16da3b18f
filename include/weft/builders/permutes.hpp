// Builds permutes, which send each element to a target that others may be sent to as well.
#pragma once

#include "weft/builders/combiner.hpp"
#include "weft/core/key_map.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The primitive. `sent` is a vector of values, each followed by its target position or -1. A null `combiner`
/// overwrites, and then elements of several scalars must have distinct targets.
WEFT_API NodeRef make_vector_permute(const NodeRef& sent, const NodeRef& defaults, Combiner combiner);

/// The row-major position that `target` names in `shape`. If its first value is a bool, false there gives -1.
WEFT_API NodeRef target_position(NodeList target, const NodeList& shape, Location where);

/// Whether several fields together are no wider than the widest compare-and-swap.
inline bool fits_one_word(const Fields& fields) { return fields.size() > 1 && bytes_of(fields) <= 8; }

/// `sent` holds each value followed by its target position. A null `combiner` overwrites.
WEFT_API NodeRef make_permute(const NodeRef& sent, const NodeRef& defaults, Combiner combiner);

WEFT_API NodeRef make_histogram(const NodeRef& keys, const NodeRef& bins);

/// The bins are equal, and are found in doubles.
WEFT_API NodeRef make_binned_histogram(const NodeRef& values, const NodeRef& bins, const NodeRef& low,
                                       const NodeRef& high, Location where);

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/builders/permutes.ipp"
#endif
