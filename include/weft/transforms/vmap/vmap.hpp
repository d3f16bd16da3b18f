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

/// It lives while a function is called whose adjoint will be made. A `vmap` in that function then keeps rows whose
/// loops are of very different lengths apart, which it is too late to do once they have been lifted.
struct ReversedCall {
  ReversedCall() { ++open; }
  ReversedCall(const ReversedCall&) = delete;
  ReversedCall& operator=(const ReversedCall&) = delete;
  ~ReversedCall() { --open; }

  WEFT_PROCESS_WIDE static inline thread_local int open = 0;
};

WEFT_API Batch begin_batch(NodeList arrays);

/// What `results`, which the function has made from the batch's rows, are for all rows, along a new leading axis.
WEFT_API NodeList finish_batch(const Batch& batch, const NodeList& results, Location where);

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/transforms/vmap/vmap.ipp"
#endif
