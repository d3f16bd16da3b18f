// Simulated memory, which knows what has been written and who touched it last.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "weft/core/error.hpp"
#include "weft/runtime/platform.hpp"

namespace weft::inline WEFT_ABI::detail::simulator {

/// One thread's access. Threads of a block are ordered by the barriers between their phases; blocks are not ordered.
struct Access {
  static constexpr std::int32_t nobody = -1, several = -2;

  std::int32_t block = nobody;
  std::int32_t thread = nobody;
  std::uint32_t phase = 0;
  bool atomic = false;

  [[nodiscard]] bool races_with(const Access& later) const {
    if (block == nobody || (atomic && later.atomic)) return false;
    return block != later.block || (phase == later.phase && thread != later.thread);
  }

  /// Stands for this access and `later`, as far as still later ones can race with them.
  void add(const Access& later) {
    if (block == nobody || (block == later.block && phase != later.phase)) {
      *this = later;
      return;
    }
    if (block != later.block) block = several;
    if (thread != later.thread) thread = several;
    atomic = atomic && later.atomic;
  }

  [[nodiscard]] std::string describe() const {
    return block == several    ? "several blocks"
           : thread == several ? fmt::format("several threads of block {}", block)
                               : fmt::format("thread {} of block {}", thread, block);
  }
};

struct History {
  Access writes, reads;
};

struct Region {
  std::vector<std::byte> bytes;
  std::vector<std::uint8_t> written;  // by byte
  std::vector<History> history;       // by element, during a launch that may write here

  void reset(std::size_t size) {
    bytes.resize(size);
    written.assign(size, 0);
  }
};

/// Addresses are made up, with gaps, so that the host cannot use one by mistake.
class GlobalMemory {
 public:
  Address allocate(std::size_t bytes) {
    const Address address = std::exchange(next_, next_ + bytes + allocation_granule);
    regions_[address];
    return address;
  }
  void free(Address address) { regions_.erase(address); }

  /// The allocation that holds `bytes` at `address`, and the offset into it.
  std::pair<Region*, std::size_t> find(Address address, std::size_t bytes) {
    auto after = regions_.upper_bound(address);
    if (after == regions_.begin() ||
        address + bytes > std::prev(after)->first + std::prev(after)->second.bytes.size()) {
      throw InternalError(fmt::format("the simulator met {} bytes at {:#x}, outside every allocation", bytes, address));
    }
    --after;
    return {&after->second, address - after->first};
  }

  void renew(Address address, std::size_t bytes) { regions_.at(address).reset(bytes); }

  void write(Address to, const void* from, std::size_t bytes) {
    const auto [region, offset] = find(to, bytes);
    std::copy_n(static_cast<const std::byte*>(from), bytes, region->bytes.data() + offset);
    std::fill_n(region->written.data() + offset, bytes, 1);
  }

  void read(void* to, Address from, std::size_t bytes) {
    const auto [region, offset] = find(from, bytes);
    if (std::count(region->written.data() + offset, region->written.data() + offset + bytes, 0) != 0)
      throw InternalError("the simulator met a copy from memory that was never written");
    std::copy_n(region->bytes.data() + offset, bytes, static_cast<std::byte*>(to));
  }

 private:
  std::map<Address, Region> regions_;
  Address next_ = Address{1} << 62;
};

}  // namespace weft::inline WEFT_ABI::detail::simulator
