// Thrust's vectors and weft's buffers, so that a program can move over one step at a time.
#pragma once

#include <thrust/device_vector.h>

#include "weft/weft.hpp"

namespace weft::inline WEFT_ABI {

/// A Buffer over a vector's elements, with no copy. The vector must stay as it is until the Buffer has ended. Thrust's
/// work on it must have finished, as it has by default, or be queued on `on`.
template <detail::Destination W, detail::Scalar T, class Allocator>
[[nodiscard]] Buffer<T> wrap_memory(const W& on, const thrust::device_vector<T, Allocator>& vector) {
  return weft::wrap_memory(on, const_cast<T*>(thrust::raw_pointer_cast(vector.data())), weft::extents(vector.size()));
}

/// A temporary would be gone before its Buffer.
template <detail::Destination W, detail::Scalar T, class Allocator>
void wrap_memory(const W& on, const thrust::device_vector<T, Allocator>&& vector) = delete;

/// The elements under a ReadAccess or a WriteAccess, as an iterator for Thrust's algorithms on the access's stream.
template <class T>
[[nodiscard]] thrust::device_ptr<T> thrust_begin(const detail::Access<T>& access) {
  return thrust::device_pointer_cast(access.data());
}

template <class T>
[[nodiscard]] thrust::device_ptr<T> thrust_end(const detail::Access<T>& access) {
  return thrust_begin(access) + access.size();
}

/// A copy of a buffer's elements, made on the device.
template <detail::Scalar T, class E, class Limit>
[[nodiscard]] thrust::device_vector<T> to_thrust(const Buffer<T, E, Limit>& buffer) {
  const Stream stream = default_stream(buffer.device());
  const ReadAccess<T> access(stream, buffer);
  stream.synchronize();
  return thrust::device_vector<T>(thrust_begin(access), thrust_end(access));
}

}  // namespace weft::inline WEFT_ABI
