// Leases of streams and of cuBLAS handles, first come first served.
#pragma once

#include <memory>
#include <optional>
#include <utility>

#include "weft/api/tasks.hpp"

namespace weft::inline WEFT_ABI {

/// Lends at most `capacity` streams. A lease is a Stream, and ends with its last copy. The stream is lent again only
/// when its work has finished, so a pool also bounds the work that is in flight.
class StreamPool {
 public:
  StreamPool(const Device& on, int capacity)
      : device_(on.weft_state()), pool_(detail::make_stream_pool(device_, capacity)) {}
  StreamPool(const StreamPool&) = default;
  StreamPool& operator=(const StreamPool&) = default;
  ~StreamPool() = default;

  /// Waits for a stream.
  [[nodiscard]] WEFT_API Stream lease() const;

  /// A stream, if one is idle and nobody is waiting.
  [[nodiscard]] WEFT_API std::optional<Stream> try_lease() const;

  /// `co_await pool.acquire()` is `lease` in a Task.
  WEFT_API detail::Awaitable<Stream> acquire() const;

 private:
  detail::DeviceRef device_;
  std::shared_ptr<detail::LeasePool> pool_;
};

/// A lease of one of the handles that `matmul` uses, set to work on one stream. It ends with its last copy.
class BlasHandle {
 public:
  /// Waits for a handle. Throws a DeviceError if there is no cuBLAS.
  explicit BlasHandle(const Stream& on)
      : BlasHandle(on, *detail::join_line(detail::blas_pool(on.weft_place().device))) {}

  /// `co_await BlasHandle::acquire(stream)` is the constructor in a Task.
  static WEFT_API detail::Awaitable<BlasHandle> acquire(const Stream& on);

  /// The `cublasHandle_t`.
  [[nodiscard]] void* native() const { return handle_.get(); }

 private:
  BlasHandle(const Stream& on, detail::LeaseTicket& ticket) : handle_(detail::take_blas(on.weft_place(), ticket)) {}

  std::shared_ptr<void> handle_;
};

}  // namespace weft::inline WEFT_ABI

#ifndef WEFT_COMPILED
#include "weft/api/pools.ipp"
#endif
