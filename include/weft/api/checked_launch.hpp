// Launches whose geometry is a type, checked at compile time against a device profile and the operands.
#pragma once

#include <algorithm>
#include <array>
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
  static constexpr std::int64_t max_block_depth = 64, max_grid_height = 65535;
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

namespace detail {

/// Items and threads on three axes. A static size of `dyn` is given at run time.
template <std::array<std::int64_t, 3> Items, std::array<std::int64_t, 3> Block, DeviceProfile P,
          std::size_t SharedBytes>
class Geometry {
  using Sizes = std::array<std::int64_t, 3>;

  /// It saturates, and is 0 if a size is unknown.
  static constexpr std::int64_t product(const Sizes& sizes) {
    std::int64_t total = 1;
    for (const std::int64_t size : sizes)
      total = size <= 0 ? 0 : total > max_elements / size ? max_elements : total * size;
    return total;
  }
  static constexpr bool positive(const Sizes& sizes, std::int64_t or_else) {
    return std::all_of(sizes.begin(), sizes.end(), [&](std::int64_t size) { return size > 0 || size == or_else; });
  }
  static constexpr Sizes cover(const Sizes& items, const Sizes& block) {
    return tabulate<3>([&](std::size_t k) { return items[k] > 0 && block[k] > 0 ? (items[k] - 1) / block[k] + 1 : 1; });
  }
  static constexpr bool block_fits(const Sizes& block) {
    return product(block) <= P::max_block_size && block[2] <= P::max_block_depth;
  }
  static constexpr bool grid_fits(const Sizes& grid) {
    return product(grid) <= P::max_grid_size && std::max(grid[1], grid[2]) <= P::max_grid_height;
  }

  static_assert(positive(Items, dyn), "weft: a launch needs at least one item.");
  static_assert(positive(Block, dyn), "weft: a launch needs at least one thread in a block.");
  static_assert(product(Items) == 0 || product(Block) <= product(Items),
                "weft: a launch's block cannot be larger than its number of items.");
  static_assert(block_fits(Block), "weft: a launch's block is past the device profile's limit.");
  static_assert(grid_fits(cover(Items, Block)), "weft: a launch's grid is past the device profile's limit.");
  static_assert(SharedBytes <= P::max_shared_bytes,
                "weft: a launch's shared memory is past the device profile's limit.");

 public:
  /// On axis x, y or z.
  [[nodiscard]] constexpr std::int64_t items(std::size_t axis = 0) const { return items_.at(axis); }
  [[nodiscard]] constexpr std::int64_t block(std::size_t axis = 0) const { return block_.at(axis); }
  [[nodiscard]] constexpr std::int64_t grid(std::size_t axis = 0) const { return cover(items_, block_).at(axis); }

  /// Holds the profile against a real device.
  static void weft_check(const DeviceInfo& device) {
    if (device.compute_capability != 0 &&
        (device.compute_capability < P::compute_capability || std::cmp_less(device.shared_bytes, SharedBytes))) {
      detail::throw_error<LimitError>(
          "a launch needs an sm_{} with {} bytes of shared memory, but {} is an sm_{} with {}", P::compute_capability,
          SharedBytes, device.name, device.compute_capability, device.shared_bytes);
    }
  }

  [[nodiscard]] LaunchShape weft_shape(const DeviceInfo& device) const {
    weft_check(device);
    return {cover(items_, block_),
            {static_cast<int>(block_[0]), static_cast<int>(block_[1]), static_cast<int>(block_[2])},
            P::max_shared_bytes};
  }

 protected:
  constexpr Geometry() = default;
  Geometry(std::size_t rank, const Sizes& items, const Sizes& block) : items_(items), block_(block) {
    const auto refuse = [&](const char* why) {
      const auto text = [&](const Sizes& sizes) {
        return rank == 1 ? std::to_string(sizes[0]) : format_shape(std::span(sizes).first(rank));
      };
      return LimitError(detail::format_text("a launch of {} items in blocks of {} {}", text(items), text(block), why));
    };
    if (!positive(items, 1)) throw refuse("has no items");
    if (!positive(block, 1)) throw refuse("has no threads");
    for (std::size_t k = 0; k != rank; ++k) {
      if ((Block[k] != dyn && block[k] != Block[k]) || (Items[k] != dyn && items[k] != Items[k]))
        throw refuse("differs from the sizes in its type");
    }
    if (product(block) > product(items)) throw refuse("has a block larger than its number of items");
    if (!block_fits(block)) throw refuse("is past the profile's limit of 1024 threads, and 64 on axis z");
    if (!grid_fits(cover(items, block)))
      throw refuse("is past the profile's limit of 2^31 - 1 blocks, and 65535 on axes y and z");
  }

 private:
  Sizes items_ = Items, block_ = Block;
};

template <std::int64_t X, std::int64_t Y = 1, std::int64_t Z = 1>
inline constexpr std::array<std::int64_t, 3> xyz{X, Y, Z};

template <class G>
concept AnyLaunch = requires(const G& geometry, const DeviceInfo& device) {
  geometry.weft_shape(device);
};

}  // namespace detail

/// `Items` in blocks of `Block` threads; the grid is derived, and covers the items. Any size may be `dyn`, and is then
/// given to the constructor, which makes the same checks.
template <std::int64_t Items = dyn, std::int64_t Block = dyn, DeviceProfile P = profile::portable,
          std::size_t SharedBytes = 0>
struct Launch1D : detail::Geometry<detail::xyz<Items>, detail::xyz<Block>, P, SharedBytes> {
  constexpr Launch1D() requires(Items != dyn && Block != dyn) = default;
  explicit Launch1D(std::int64_t items, std::int64_t block = Block)
      : Launch1D::Geometry(1, {items, 1, 1}, {block, 1, 1}) {}
};

/// The same on two and three axes, for hand-written kernels.
template <std::int64_t X = dyn, std::int64_t Y = dyn, std::int64_t BlockX = dyn, std::int64_t BlockY = dyn,
          DeviceProfile P = profile::portable, std::size_t SharedBytes = 0>
struct Launch2D : detail::Geometry<detail::xyz<X, Y>, detail::xyz<BlockX, BlockY>, P, SharedBytes> {
  constexpr Launch2D() requires(X != dyn && Y != dyn && BlockX != dyn && BlockY != dyn) = default;
  Launch2D(std::int64_t x, std::int64_t y, std::int64_t block_x = BlockX, std::int64_t block_y = BlockY)
      : Launch2D::Geometry(2, {x, y, 1}, {block_x, block_y, 1}) {}
};

template <std::int64_t X = dyn, std::int64_t Y = dyn, std::int64_t Z = dyn, std::int64_t BlockX = dyn,
          std::int64_t BlockY = dyn, std::int64_t BlockZ = dyn, DeviceProfile P = profile::portable,
          std::size_t SharedBytes = 0>
struct Launch3D : detail::Geometry<detail::xyz<X, Y, Z>, detail::xyz<BlockX, BlockY, BlockZ>, P, SharedBytes> {
  constexpr Launch3D() requires(X != dyn && Y != dyn && Z != dyn && BlockX != dyn && BlockY != dyn &&
                                BlockZ != dyn) = default;
  Launch3D(std::int64_t x, std::int64_t y, std::int64_t z, std::int64_t block_x = BlockX, std::int64_t block_y = BlockY,
           std::int64_t block_z = BlockZ)
      : Launch3D::Geometry(3, {x, y, z}, {block_x, block_y, block_z}) {}
};

/// Launches a program that has one element for each item. On a GPU its elementwise kernels get the launch's block size,
/// and at most its grid: a thread takes several items where that is faster.
template <detail::Destination W, std::int64_t Items, std::int64_t Block, class P, std::size_t SharedBytes, class T,
          class E>
[[nodiscard]] Pending<Buffer<T, E>> launch(const W& on, const Launch1D<Items, Block, P, SharedBytes>& geometry,
                                           Acc<T, E> program, detail::Location where = {}) {
  static_assert(Items == dyn || E::static_size() == dyn || E::static_size() == Items,
                "weft: the static size of the operands differs from the launch's number of items.");
  static_cast<void>(geometry.weft_shape(detail::info_of(*detail::place_of(on).device)));
  detail::NodeRef sized = detail::with_item_count(std::move(program).weft_node(), geometry.items(), where);
  return weft::launch(on, Options{.block_size = static_cast<int>(geometry.block())},
                      Acc<T, E>(detail::Adopt{}, std::move(sized)));
}

}  // namespace weft::inline WEFT_ABI
