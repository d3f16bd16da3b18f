// Defines the functions of extents.hpp that are not templates.
#pragma once

#include "weft/core/extents.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API std::string format_shape(std::span<const std::int64_t> extents) { return format_list(extents); }

WEFT_API std::int64_t checked_size(std::span<const std::int64_t> extents) {
  std::int64_t product = 1;  // of the extents other than 0, so that every partial product is in range too
  bool empty = false;
  for (const std::int64_t extent : extents) {
    if (extent < 0)
      detail::throw_error<ShapeError>("extents cannot be negative, but they are {}", format_shape(extents));
    empty = empty || extent == 0;
    if (extent != 0 && (__builtin_mul_overflow(product, extent, &product) || product > max_elements)) {
      detail::throw_error<LimitError>("extents {} are past the limit of 2^56 elements", format_shape(extents));
    }
  }
  return empty ? 0 : product;
}

}  // namespace weft::inline WEFT_ABI::detail
