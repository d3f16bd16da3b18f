// The host's own copies into and out of the caller's memory.
#pragma once

#include <algorithm>
#include <cstring>

#include "weft/engine/host_view.hpp"
#include "weft/engine/invocation.hpp"

namespace weft::inline WEFT_ABI::detail {

inline std::int64_t count_of(const HostView& view) { return checked_size(view.extents); }

/// From the first byte of its first element to the last of its last.
inline ByteRange range_of(const HostView& view) {
  const auto element = static_cast<std::int64_t>(view.element->bytes);
  std::int64_t bytes = view.spacing == Spacing::dense ? count_of(view) * element : element;
  for (std::size_t axis = 0; axis != view.strides.size(); ++axis)
    bytes += (view.extents[axis] - 1) * view.strides[axis];
  return {host_address(view.data), view.extents.contains(0) ? 0 : static_cast<std::size_t>(bytes)};
}

/// Cells that are equally far apart.
template <class Byte>
struct Stripe {
  Byte* first;
  std::size_t stride;
};

template <std::size_t Bytes>
void copy_cells_of(Stripe<std::byte> to, Stripe<const std::byte> from, std::size_t count) {
  for (; count != 0; --count, to.first += to.stride, from.first += from.stride)
    std::memcpy(to.first, from.first, Bytes);
}

inline void copy_cells(Stripe<std::byte> to, Stripe<const std::byte> from, std::size_t count, std::size_t bytes) {
  if (to.stride == bytes && from.stride == bytes)
    return static_cast<void>(std::memcpy(to.first, from.first, count * bytes));
  if (bytes == 1) return copy_cells_of<1>(to, from, count);
  if (bytes == 2) return copy_cells_of<2>(to, from, count);
  if (bytes == 4) return copy_cells_of<4>(to, from, count);
  if (bytes == 8) return copy_cells_of<8>(to, from, count);
  for (std::size_t k = 0; k != count; ++k) std::memcpy(to.first + k * to.stride, from.first + k * from.stride, bytes);
}

/// It is given some consecutive elements, the row-major position of the first, and their count.
using RunVisitor = FunctionRef<void(Stripe<std::byte>, std::size_t, std::size_t)>;

/// A run of compound elements is short enough to stay in the first-level cache while each field is copied.
inline void for_each_run(const HostView& view, RunVisitor visit) {
  const bool is_dense = view.spacing == Spacing::dense;
  const auto count = static_cast<std::size_t>(count_of(view));
  const std::size_t length = is_dense ? count : static_cast<std::size_t>(view.extents.back());
  const std::size_t stride = is_dense ? view.element->bytes : static_cast<std::size_t>(view.strides.back());
  const std::size_t longest = view.element->is_scalar() ? length : 1 + (std::size_t{16} << 10) / view.element->bytes;
  for (std::size_t position = 0; position != count; position += length) {
    std::byte* row = view.data;
    auto rest = static_cast<std::int64_t>(position / length);
    for (std::size_t axis = is_dense ? 0 : view.extents.size() - 1; axis-- > 0; rest /= view.extents[axis])
      row += rest % view.extents[axis] * view.strides[axis];
    for (std::size_t done = 0; done < length; done += longest)
      visit({row + done * stride, stride}, position + done, std::min(longest, length - done));
  }
}

/// The elements of a view, one after another.
inline std::shared_ptr<const void> dense_copy(const HostView& view) {
  const std::size_t bytes = view.element->bytes;
  const std::shared_ptr<std::byte> copy(new std::byte[static_cast<std::size_t>(count_of(view)) * bytes],
                                        std::default_delete<std::byte[]>());
  for_each_run(view, [&](Stripe<std::byte> run, std::size_t position, std::size_t count) {
    copy_cells({copy.get() + position * bytes, bytes}, {run.first, run.stride}, count, bytes);
  });
  return copy;
}

}  // namespace weft::inline WEFT_ABI::detail
