// Several devices as one, and the rows of an array that one process holds.
#pragma once

#include <utility>
#include <vector>

#include "weft/api/run.hpp"
#include "weft/engine/groups.hpp"

namespace weft::inline WEFT_ABI {

/// One device over several of this process. It splits large arrays along their first axis, and sends between the
/// devices only what an operation needs. A device may be listed more than once.
inline Device device_group(const std::vector<Device>& members) {
  detail::SmallVector<detail::DeviceRef> states;
  for (const Device& member : members) states.push_back(member.weft_state());
  return Device(detail::make_device_group(states));
}

/// The array whose rows are those that the ranks give, in rank order. They may give different numbers of rows, or none.
/// On a device that is wholly in this process, it is `upload`.
template <detail::Destination W, std::ranges::input_range R, detail::ShapeLike... S>
  requires(sizeof...(S) <= 1)
[[nodiscard]] auto upload_shard(const W& to, R&& data, const S&... local_shape) {
  using Own = decltype(weft::upload(to, std::forward<R>(data), local_shape...));
  static_assert(Own::rank() != 0, "weft: a shard is some rows of an array, so it needs at least one axis.");
  const auto upload_to = [&](const detail::Place& place) {
    return detail::upload_data(place, std::forward<R>(data), local_shape...).weft_take();
  };
  return Buffer<typename Own::value_type, Dims<Own::rank()>>(detail::Adopt{},
                                                             detail::upload_own_shard(detail::place_of(to), upload_to));
}

/// A copy of the rows that this rank holds. Those of all ranks, in rank order, are the array. It sends nothing.
template <class T, class E, class Limit>
[[nodiscard]] Array<T, Dims<E::rank()>> download_shard(const Buffer<T, E, Limit>& buffer WEFT_NEEDS_LIVE) {
  static_assert(E::rank() != 0, "weft: a shard is some rows of an array, so it needs at least one axis.");
  return detail::copy_to_host<T, Dims<E::rank()>>(detail::own_shard_of(buffer.weft_array()));
}

}  // namespace weft::inline WEFT_ABI

#ifndef WEFT_COMPILED
#include "weft/distribution/device.ipp"
#endif
