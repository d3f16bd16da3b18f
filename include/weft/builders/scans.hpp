// Builds scans.
#pragma once

#include <utility>

#include "weft/builders/combiner.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The primitive, which scans a vector. An empty `seed` is none.
WEFT_API NodeRef make_vector_scan(const NodeRef& vector, const NodeList& seed, Combiner combiner, bool from_right);

/// The same, with the sums of 16-bit floats kept wider.
WEFT_API NodeRef make_scan(const NodeRef& vector, const NodeList& seed, Combiner combiner, bool from_right);
/// The same for an array of rank 2 or more.
WEFT_API NodeRef make_axis_scan(const NodeRef& array, std::size_t axis, const NodeList& seed, Combiner combiner,
                                bool from_right);

/// The two parts of a seeded scan: all but the total, and the total.
WEFT_API std::pair<NodeRef, NodeRef> split_total(const NodeRef& scanned, const NodeList& shape, std::size_t axis,
                                                 bool from_right);

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/builders/scans.ipp"
#endif
