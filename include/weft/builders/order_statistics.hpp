// Builds the largest elements and the quantiles of each row.
#pragma once

#include "weft/builders/arrays.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The primitive that gives the positions of the `count` least unsigned keys of each row, in rising order of position.
/// Of equal keys the earlier are taken. `count` is at most the length of a row, and at most `most_least_keys`.
WEFT_API NodeRef make_least_of_rows(const NodeRef& keys, const NodeRef& count);

/// The `count` largest elements of each row, largest first, each followed by its position.
WEFT_API NodeRef make_top_k(const NodeRef& rows, const NodeRef& count, Location where);

/// `fraction` is a double. The result has the floating `type`.
WEFT_API NodeRef make_quantile(const NodeRef& rows, const NodeRef& fraction, ScalarType type, Location where);

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/builders/order_statistics.ipp"
#endif
