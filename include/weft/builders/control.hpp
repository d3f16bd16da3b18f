// Builds the choices and the loops over arrays.
#pragma once

#include <span>

#include "weft/builders/arrays.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Array `which` of a multi-result operation or a state. Extents other than `dyn` in `known` are put into the text.
WEFT_API NodeRef make_result(const NodeRef& producer, std::size_t which, Fields fields,
                             std::span<const std::int64_t> known);

/// The arrays of a `call`, which keep the shapes of those that it was given to write.
WEFT_API NodeList results_of_call(const NodeRef& call);

/// A multi-result operation of the arrays in the list `if_true` or in the list `if_false`. `flags` are BranchFlags.
WEFT_API NodeRef make_branch(const NodeRef& test, const NodeRef& if_true, const NodeRef& if_false, Bits flags = 0);

/// A multi-result operation of the arrays that `state` ends as. It starts as the list `initial`, and becomes the list
/// `next` for as long as `test` holds.
WEFT_API NodeRef make_repeat(const NodeRef& state, const NodeRef& initial, const NodeRef& test, const NodeRef& next,
                             Bits flags = 0);

/// The same for `count` iterations.
WEFT_API NodeRef make_iterate(const NodeRef& state, const NodeRef& initial, const NodeRef& count, const NodeRef& next);

/// `value`, evaluated after its deferred assertions. A multi-result operation has no checks, so that is how its test
/// meets them.
WEFT_API NodeRef after_assertions(const NodeRef& value);

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/builders/control.ipp"
#endif
