// Builds the operations that keep some elements of a vector.
#pragma once

#include <array>

#include "weft/builders/control.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The elements of a vector whose last field is true, without that field.
WEFT_API NodeRef make_filter(const NodeRef& flagged);

/// Whether the current element of a vector differs from the one before it.
WEFT_API NodeRef starts_run(const Frame& frame, const NodeRef& array);

WEFT_API NodeRef make_unique(const NodeRef& array);

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/builders/selection.ipp"
#endif
