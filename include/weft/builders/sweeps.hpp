// Builds sweeps: recurrences along one axis, whose steps are taken in order.
#pragma once

#include "weft/builders/arrays.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The primitive. `first_states` has the shape of `array` without `axis`. `step` takes a state followed by an element.
WEFT_API NodeRef make_sweep(const NodeRef& array, std::size_t axis, bool from_right, const NodeRef& first_states,
                            ScalarFunction step, NodeList checks);

/// The same, where `first_states` may have rank 0, and its shape is checked otherwise.
WEFT_API NodeRef make_checked_sweep(const NodeRef& array, std::size_t axis, bool from_right,
                                    const NodeRef& first_states, ScalarFunction step, Location where);

}  // namespace weft::inline WEFT_ABI::detail
