// Has a collective walk its input in the order of memory, whatever transposes lie between.
//
// The collective is built on the input with its transposes undone, and its result is transposed back. Transposes that
// meet cancel, so a program that is written with them is the one that names another axis.
#pragma once

#include "weft/builders/arrays.hpp"

namespace weft::inline WEFT_ABI::detail {

class MemoryOrder {
 public:
  /// It is the array's own order, unless the array is cheap, and so fused, and all that it reads lies in one other.
  WEFT_API explicit MemoryOrder(const NodeRef& array);

  /// Where some axes of the array are in this order.
  [[nodiscard]] WEFT_API AxisSet places_of(AxisSet axes) const;
  [[nodiscard]] std::size_t place_of(std::size_t axis) const {
    return order_.index_of(static_cast<std::int64_t>(axis));
  }

  /// The array in this order.
  [[nodiscard]] NodeRef arranged(const NodeRef& array) const { return make_transpose(array, order_); }
  /// The reverse, for a result that lacks the axes `missing` of the array.
  [[nodiscard]] WEFT_API NodeRef restored(const NodeRef& array, AxisSet missing = 0) const;

  /// Whether the axes other than `missing` lie in their own order.
  [[nodiscard]] WEFT_API bool keeps_order(AxisSet missing) const;

 private:
  using Order = SmallVector<std::int64_t, max_rank>;

  [[nodiscard]] WEFT_API Order without(AxisSet missing) const;

  Order order_;  // the array's axes, from the slowest to the fastest
};

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/builders/memory_order.ipp"
#endif
