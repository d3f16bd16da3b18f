// The simulator's global memory, which knows what has been written.
#pragma once

#include <algorithm>
#include <map>
#include <new>
#include <utility>

#include "weft/kernel/simulate/memory.hpp"
#include "weft/runtime/platform.hpp"

namespace weft::inline WEFT_ABI::detail::simulator {

/// Addresses are made up, with gaps, so that the host cannot use one by mistake.
class GlobalMemory {
 public:
  /// 0 if the host has no room. It is taken now, since a queued command could not report that.
  Address allocate(std::size_t bytes) try {
    machine::Region region;
    region.bytes.reserve(bytes);
    region.written.reserve(bytes);
    regions_[next_] = std::move(region);
    return std::exchange(next_, next_ + bytes + allocation_granule);
  } catch (const std::bad_alloc&) {
    return 0;
  }
  void free(Address address) { regions_.erase(address); }

  /// The allocation that holds `bytes` at `address`, and the offset into it.
  std::pair<machine::Region*, std::size_t> find(Address address, std::size_t bytes) {
    auto after = regions_.upper_bound(address);
    if (after == regions_.begin() ||
        address + bytes > std::prev(after)->first + std::prev(after)->second.bytes.size()) {
      throw_error<InternalError>("the simulator met {} bytes at {:#x}, outside every allocation", bytes, address);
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
      throw_error<KernelError>(
          "an uninitialised read: a buffer is copied or downloaded, but nothing has written some of it");
    std::copy_n(region->bytes.data() + offset, bytes, static_cast<std::byte*>(to));
  }

 private:
  std::map<Address, machine::Region> regions_;
  Address next_ = Address{1} << 62;
};

}  // namespace weft::inline WEFT_ABI::detail::simulator
