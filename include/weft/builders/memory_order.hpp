// Has a scan walk its input in the order of memory, whatever transposes lie between.
//
// Scans along rows and down columns are different algorithms, so this is settled before there are nests. The scan is
// built on the input with its transposes undone, and its result is transposed back. Transposes that meet cancel.
#pragma once

#include "weft/builders/arrays.hpp"

namespace weft::inline WEFT_ABI::detail {

class MemoryOrder {
 public:
  /// It is the array's own order, unless the array is cheap, and so fused, and all that it reads lies in one other.
  WEFT_API explicit MemoryOrder(const NodeRef& array);

  /// Where an axis of the array is in this order.
  [[nodiscard]] std::size_t place_of(std::size_t axis) const {
    return order_.index_of(static_cast<std::int64_t>(axis));
  }

  /// The array in this order.
  [[nodiscard]] NodeRef arranged(const NodeRef& array) const { return make_transpose(array, order_); }
  /// The reverse.
  [[nodiscard]] WEFT_API NodeRef restored(const NodeRef& array) const;

 private:
  using Order = SmallVector<std::int64_t, max_rank>;

  Order order_;  // the array's axes, from the slowest to the fastest
};

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/builders/memory_order.ipp"
#endif
