// Builds Fourier transforms.
#pragma once

#include "weft/builders/arrays.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The elements of `array` are floats or doubles: two of them, unless `kind` takes real numbers. `points` is its extent
/// on `axis`, unless `kind` gives real numbers.
WEFT_API NodeRef make_fourier(const NodeRef& array, FourierKind kind, const NodeRef& points, std::size_t axis,
                              Location where);

}  // namespace weft::inline WEFT_ABI::detail
