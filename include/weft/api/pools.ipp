// Defines the functions of pools.hpp that are not templates.
#pragma once

#include "weft/api/pools.hpp"

namespace weft::inline WEFT_ABI {

namespace detail {

template <class T, class Take>
Awaitable<T> await_lease(const std::shared_ptr<LeasePool>& pool, Take take) {
  const std::shared_ptr<LeaseTicket> ticket = join_line(pool);
  return {[ticket] { return is_served(*ticket, false); }, [ticket, take] { return take(*ticket); }};
}

}  // namespace detail

WEFT_API Stream StreamPool::lease() const { return Stream(detail::take_stream(device_, *detail::join_line(pool_))); }

WEFT_API std::optional<Stream> StreamPool::try_lease() const {
  const std::shared_ptr<detail::LeaseTicket> ticket = detail::join_line(pool_);
  return detail::is_served(*ticket, true) ? std::optional(Stream(detail::take_stream(device_, *ticket))) : std::nullopt;
}

WEFT_API detail::Awaitable<Stream> StreamPool::acquire() const {
  return detail::await_lease<Stream>(
      pool_, [device = device_](detail::LeaseTicket& ticket) { return Stream(detail::take_stream(device, ticket)); });
}

WEFT_API detail::Awaitable<BlasHandle> BlasHandle::acquire(const Stream& on) {
  return detail::await_lease<BlasHandle>(detail::blas_pool(on.weft_place().device),
                                         [on](detail::LeaseTicket& ticket) { return BlasHandle(on, ticket); });
}

}  // namespace weft::inline WEFT_ABI
