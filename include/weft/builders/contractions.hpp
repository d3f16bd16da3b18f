// Builds sums of products over labelled axes: `matmul`, `einsum`, and the sums that are one of them in disguise.
#pragma once

#include <string>

#include "weft/builders/folds.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The primitive, whose operands are as ContractionView says. Their extents must agree, and their type is a number of
/// 32 or 64 bits. `flags` are ContractionFlags.
WEFT_API NodeRef make_contraction(const NodeRef& left, const NodeRef& right, std::size_t batch_axes,
                                  std::size_t summed_axes, Bits flags);

/// An array of real or complex numbers, and a letter for each of its axes.
struct Labelled {
  NodeRef array;
  std::string labels;
};

/// Multiplies two arrays whose letters are distinct and whose extents agree, and sums over the letters that `output`
/// lacks. Both arrays must have each of those.
WEFT_API NodeRef contract_pair(const Labelled& a, const Labelled& b, const std::string& output, Bits flags);

/// `subscripts` has the letters of each operand with commas between them, and `output` those of the result.
WEFT_API NodeRef make_einsum(std::string_view subscripts, std::string_view output, const NodeList& operands,
                             Location where);

WEFT_API NodeRef make_matmul(const Stretchable& left, const Stretchable& right, Location where);

/// The sum of `array` over `axes` as a contraction; or null unless it is a product whose factors each leave out an
/// axis.
WEFT_API NodeRef as_contraction(const NodeRef& array, AxisSet axes);

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/builders/contractions.ipp"
#include "weft/builders/factoring.ipp"
#endif
