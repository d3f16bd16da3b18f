// Builds the largest elements and the quantiles of each row.
#pragma once

#include "weft/ops/arrays.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The `count` largest elements of each row, largest first, each followed by its position.
WEFT_API NodeRef make_top_k(const NodeRef& rows, const NodeRef& count, Location where);

/// `fraction` is a double. The result has the floating `type`.
WEFT_API NodeRef make_quantile(const NodeRef& rows, const NodeRef& fraction, ScalarType type, Location where);

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/ops/order_statistics.ipp"
#endif
