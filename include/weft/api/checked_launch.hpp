// Launches whose geometry is a type, checked at compile time against a device profile and the operands.
#pragma once

#include <fmt/format.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "weft/api/run.hpp"

namespace weft::inline WEFT_ABI {

/// What a launch may assume of the device. It is held against the real one when it is used.
template <int ComputeCapability, std::size_t SharedBytes>
struct Profile {
  static constexpr int compute_capability = ComputeCapability;
  static constexpr std::size_t max_shared_bytes = SharedBytes;
  static constexpr std::int64_t max_block_size = detail::max_block_size;
  static constexpr std::int64_t max_grid_size = (std::int64_t{1} << 31) - 1;
};

namespace profile {
using portable = Profile<70, 48 << 10>;
using sm_75 = Profile<75, 64 << 10>;
using sm_80 = Profile<80, 163 << 10>;
using sm_86 = Profile<86, 99 << 10>;
using sm_90 = Profile<90, 227 << 10>;
}  // namespace profile

template <class P>
concept DeviceProfile = std::derived_from<P, Profile<P::compute_capability, P::max_shared_bytes>>;

/// `Items` in blocks of `Block` threads; the grid is derived, and covers the items. Either may be `dyn`, and is then
/// given to the constructor, which makes the same checks.
template <std::int64_t Items = dyn, std::int64_t Block = dyn, DeviceProfile P = profile::portable,
          std::size_t SharedBytes = 0>
class Launch1D {
  static_assert(Items == dyn || Items > 0, "weft: a launch needs at least one item.");
  static_assert(Block == dyn || Block > 0, "weft: a launch needs at least one thread in a block.");
  static_assert(Items <= 0 || Block <= Items, "weft: a launch's block cannot be larger than its number of items.");
  static_assert(Block <= P::max_block_size, "weft: a launch's block is past the device profile's limit.");
  static_assert(Items <= 0 || Block <= 0 || (Items - 1) / Block < P::max_grid_size,
                "weft: a launch's grid is past the device profile's limit.");
  static_assert(SharedBytes <= P::max_shared_bytes,
                "weft: a launch's shared memory is past the device profile's limit.");

 public:
  constexpr Launch1D() requires(Items != dyn && Block != dyn) = default;

  explicit Launch1D(std::int64_t items, std::int64_t block = Block) requires(Items == dyn)
      : items_(items), block_(block) {
    const auto refuse = [&](const char* why) {
      return LimitError(fmt::format("a launch of {} items in blocks of {} {}", items, block, why));
    };
    if (items <= 0) throw refuse("has no items");
    if (block <= 0) throw refuse("has no threads");
    if (Block != dyn && block != Block) throw refuse("differs from the block size in its type");
    if (block > items) throw refuse("has a block larger than its number of items");
    if (block > P::max_block_size) throw refuse("is past the profile's limit of 1024 threads");
    if (grid() > P::max_grid_size) throw refuse("is past the profile's limit of 2^31 - 1 blocks");
  }

  [[nodiscard]] constexpr std::int64_t items() const { return items_; }
  [[nodiscard]] constexpr std::int64_t block() const { return block_; }
  [[nodiscard]] constexpr std::int64_t grid() const { return (items_ - 1) / block_ + 1; }

 private:
  std::int64_t items_ = Items;
  std::int64_t block_ = Block;
};

/// Launches a program that has one element for each item. On a GPU its elementwise kernels get the launch's block size,
/// and at most its grid: a thread takes several items where that is faster.
template <detail::Destination W, std::int64_t Items, std::int64_t Block, class P, std::size_t SharedBytes, class T,
          class E>
[[nodiscard]] Pending<Buffer<T, E>> launch(const W& on, const Launch1D<Items, Block, P, SharedBytes>& geometry,
                                           Acc<T, E> program, detail::Location where = {}) {
  static_assert(Items == dyn || E::static_size() == dyn || E::static_size() == Items,
                "weft: the static size of the operands differs from the launch's number of items.");
  const DeviceInfo& device = detail::info_of(*detail::place_of(on).device);
  if (device.compute_capability != 0 &&
      (device.compute_capability < P::compute_capability || device.shared_bytes < SharedBytes)) {
    throw LimitError(fmt::format("a launch needs an sm_{} with {} bytes of shared memory, but {} is an sm_{} with {}",
                                 P::compute_capability, SharedBytes, device.name, device.compute_capability,
                                 device.shared_bytes));
  }
  detail::NodeRef sized = detail::with_item_count(std::move(program).weft_node(), geometry.items(), where);
  return weft::launch(on, Options{.block_size = static_cast<int>(geometry.block())},
                      Acc<T, E>(detail::Adopt{}, std::move(sized)));
}

}  // namespace weft::inline WEFT_ABI
