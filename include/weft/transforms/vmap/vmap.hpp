// `vmap`: turns a function of one row into the same function of all rows.
#pragma once

#include "weft/builders/arrays.hpp"

namespace weft::inline WEFT_ABI::detail {

/// One application of a function to the rows of some arrays.
struct Batch {
  NodeList arrays;
  NodeRef state;  // The rows that the function is given are its arrays, and must not be used elsewhere.
  NodeList rows;
};

WEFT_API Batch begin_batch(NodeList arrays);

/// What `results`, which the function has made from the batch's rows, are for all rows, along a new leading axis.
WEFT_API NodeList finish_batch(const Batch& batch, const NodeList& results, Location where);

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/transforms/vmap/vmap.ipp"
#endif
