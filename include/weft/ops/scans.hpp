// Builds scans along the innermost axis.
#pragma once

#include <utility>

#include "weft/ops/combiner.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The primitive, which scans a vector. An empty `seed` is none.
WEFT_API NodeRef make_vector_scan(const NodeRef& vector, const NodeList& seed, Combiner combiner, bool from_right);

WEFT_API NodeRef make_scan(const NodeRef& array, const NodeList& seed, Combiner combiner, bool from_right);

/// The two parts of a seeded scan: all but the total, and the total.
WEFT_API std::pair<NodeRef, NodeRef> split_total(const NodeRef& scanned, const NodeList& shape, std::size_t axis,
                                                 bool from_right);

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/collectives/scan.ipp"
#include "weft/ops/scans.ipp"
#endif
