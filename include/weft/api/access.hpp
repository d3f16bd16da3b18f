// Where weft meets foreign code: its buffers in their hands, and their streams and memory in its.
#pragma once

#include <memory>
#include <type_traits>
#include <utility>

#include "weft/api/buffer.hpp"

namespace weft::inline WEFT_ABI {
namespace detail {

/// `T` is const for a reader.
template <class T>
class Access {
  using Void = std::conditional_t<std::is_const_v<T>, const void, void>;

 public:
  Access(Access&&) noexcept = default;
  Access& operator=(Access&&) noexcept = default;
  ~Access() = default;

  /// The device's pointer to the elements.
  [[nodiscard]] T* data() const {
    static_assert(Scalar<std::remove_const_t<T>>,
                  "weft: a compound element is stored one array a field; use field(k).");
    return static_cast<T*>(field(0));
  }

  /// The device's pointer to the array of each element's `k`th scalar.
  [[nodiscard]] Void* field(std::size_t k) const {
    if (!fields_) detail::throw_error<LifetimeError>("an access was used after it was moved from");
    if (k >= fields_->size())
      detail::throw_error<IndexError>("an element of {} scalars has no field {}", fields_->size(), k);
    return (*fields_)[k];
  }

  [[nodiscard]] std::int64_t size() const { return size_; }

 protected:
  Access(const Stream& on, const Handle& buffer)
      : fields_(open_access(on.weft_place(), buffer.weft_array(), !std::is_const_v<T>)),
        size_(buffer.weft_array()->size()) {}

 private:
  std::shared_ptr<const SmallVector<void*>> fields_;
  std::int64_t size_;
};

/// weft's streams do not wait for CUDA's default stream by themselves. A caller who names no stream may have used it.
template <Destination W, Scalar T, ExtentsType E>
Buffer<T, E> wrap(const W& on, T* memory, const E& shape, std::shared_ptr<const void> owner, Mutability mutability) {
  constexpr auto producer =
      std::same_as<W, Device> ? ForeignMemory::Producer::cuda_default_stream : ForeignMemory::Producer::given_stream;
  return {Adopt{}, wrap_array(place_of(on), {memory, std::move(owner), producer, mutability}, scalar_type_of<T>,
                              shape.values())};
}

}  // namespace detail

/// While it lives, work that foreign code queues on `on` may read the buffer. It is ordered after the buffer's last
/// write, and later writes after it. A buffer may have many readers or one writer; a conflict is a LifetimeError.
template <class T>
class [[nodiscard]] ReadAccess : public detail::Access<const T> {
 public:
  template <class E, class Limit>
  ReadAccess(const Stream& on, const Buffer<T, E, Limit>& buffer) : detail::Access<const T>(on, buffer) {}
};

/// The same for writing: it is ordered after every earlier use.
template <class T>
class [[nodiscard]] WriteAccess : public detail::Access<T> {
 public:
  template <class E, class Limit>
  WriteAccess(const Stream& on, Buffer<T, E, Limit>& buffer WEFT_MAKES_LIVE) : detail::Access<T>(on, buffer) {}
};

/// A Stream on the caller's `CUstream` or `cudaStream_t`, of the device's primary context. That must live until the
/// last copy of the Stream has ended, which waits for weft's work on it. `cudaStreamPerThread` is refused.
inline Stream wrap_stream(const Device& on, void* native) {
  return Stream(detail::wrap_place(on.weft_state(), native));
}

/// A Buffer over the caller's memory, as the work queued on `on` so far leaves it. For a Device, that includes the work
/// on CUDA's default stream. No program writes or frees it. When the Buffer has ended and the work that reads it has
/// finished, for which the host waits, `owner` is dropped. Memory that the device cannot reach is a DeviceError.
template <detail::Destination W, detail::Scalar T, ExtentsType E>
[[nodiscard]] Buffer<T, E> wrap_memory(const W& on, T* memory, const E& shape, std::shared_ptr<const void> owner = {}) {
  return detail::wrap(on, memory, shape, std::move(owner), detail::Mutability::writable);
}

/// The same over constant memory, for which a WriteAccess is an error.
template <detail::Destination W, detail::Scalar T, ExtentsType E>
[[nodiscard]] Buffer<T, E> wrap_memory(const W& on, const T* memory, const E& shape,
                                       std::shared_ptr<const void> owner = {}) {
  return detail::wrap(on, const_cast<T*>(memory), shape, std::move(owner), detail::Mutability::read_only);
}

}  // namespace weft::inline WEFT_ABI
