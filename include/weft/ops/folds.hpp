// Builds folds along the innermost axis, and matrix products.
#pragma once

#include "weft/ops/combiner.hpp"

namespace weft::inline WEFT_ABI::detail {

/// An empty `seed` is none. `flags` are CombineFlags.
WEFT_API NodeRef make_fold(const NodeRef& array, const NodeList& seed, Combiner combiner, Location where,
                           Bits flags = 0);

/// The same for a vector. A program with no other folds does not compile what merges the kernels of several rows.
WEFT_API NodeRef make_vector_fold(const NodeRef& vector, const NodeList& seed, Combiner combiner, Location where,
                                  Bits flags = 0);

/// The position of the first least, or greatest, element on the innermost axis.
WEFT_API NodeRef make_arg_extreme(const NodeRef& array, bool greatest, Location where);

WEFT_API NodeRef make_matmul(const NodeRef& left, const NodeRef& right, Location where);

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/collectives/contraction.ipp"
#include "weft/collectives/fold.ipp"
#endif
