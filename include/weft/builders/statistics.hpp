// Builds the reductions whose plain formulas would overflow or underflow where their results do not. Each scales by
// powers of two, which is exact, so it has the plain formula's bits wherever that stays in range.
#pragma once

#include "weft/builders/broadcast.hpp"
#include "weft/builders/combiner.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Some axes of arrays of one rank, and the fold that takes them away. An empty seed is none.
struct Reduction {
  AxisSet axes;
  NodeRef (*fold)(const NodeRef& array, const NodeList& seed, Combiner combiner, Location where);
  Location where;
};

// The elements are numbers, or complex ones, and `real` is the type of the result's scalars.
WEFT_API NodeRef make_mean(const NodeRef& array, ScalarType real, const Reduction& reduction);

enum class Dispersion : std::uint8_t { variance, deviation };
WEFT_API NodeRef make_dispersion(Dispersion kind, const NodeRef& array, ScalarType real, const Reduction& reduction);

/// The product of floats or complex numbers, which `multiply` multiplies, and whose neutral element is `one`.
WEFT_API NodeRef make_float_product(const NodeRef& array, const NodeList& one, Combiner multiply,
                                    const Reduction& reduction);

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/builders/statistics.ipp"
#endif
