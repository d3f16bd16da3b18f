// The host as a device: its memory is the process's, and a command has finished when it returns.
#pragma once

#include <sys/mman.h>
#include <unistd.h>
#include <atomic>

#include <cstdlib>
#include <cstring>
#include <memory>
#include <mutex>
#include <utility>

#include "weft/core/mutex.hpp"
#include "weft/runtime/control_group.hpp"
#include "weft/runtime/platform.hpp"

namespace weft::inline WEFT_ABI::detail {

inline std::byte* host_pointer(Address address) { return std::bit_cast<std::byte*>(address); }
inline Address host_address(const void* pointer) { return reinterpret_cast<Address>(pointer); }

inline std::size_t host_memory_bytes() {
  return std::min<std::size_t>(static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE)),
                               ControlGroup().memory_bytes());
}

class HostQueue final : public Queue {
 public:
  HostQueue() { make_synchronous(); }

  void upload(Address to, const void* from, std::size_t bytes) override { std::memcpy(host_pointer(to), from, bytes); }
  void copy(Address to, Address from, std::size_t bytes) override { upload(to, host_pointer(from), bytes); }
  void zero(Address to, std::size_t bytes) override { std::memset(host_pointer(to), 0, bytes); }

  /// Held while a kernel runs: those of one queue share its counters.
  Mutex running;

  /// For the arrays of a kernel of one block. It starts on a cache line, and serves while `running` is held.
  void* tiles(std::size_t bytes) {
    if (bytes == 0) return nullptr;
    tiles_.reserve(bytes + 64);
    return tiles_.data() + (64 - host_address(tiles_.data()) % 64);
  }

 private:
  void fetch(std::span<const Download> pieces) override {
    for (const Download& piece : pieces) std::memcpy(piece.to, host_pointer(piece.from), piece.bytes);
  }
  void drain() override {}
  bool is_drained() override { return true; }
  void wait_for(Queue& /*other*/) override {}

  SmallVector<std::byte> tiles_;
};

class HostPlatform final : public Platform {
 public:
  explicit HostPlatform(DeviceInfo description) {
    info = std::move(description);
    info.memory_bytes = host_memory_bytes();
    is_host = true;
  }

  /// Large arrays start at staggered offsets. Otherwise the elements that a kernel takes from each at once would all
  /// fall in one set of the cache. The word before an array says where its block starts.
  Address allocate(std::size_t bytes) override {
    constexpr std::size_t huge_page = std::size_t{2} << 20, large = std::size_t{64} << 10;
    const std::size_t offset = allocation_granule * (bytes >= large ? 1 + large_arrays_++ % 32 * 17 : 1);
    void* block = nullptr;
    if (bytes + offset < bytes ||
        ::posix_memalign(&block, bytes >= 2 * huge_page ? huge_page : allocation_granule, bytes + offset) != 0)
      return 0;
    if (bytes >= 2 * huge_page) ::madvise(block, bytes + offset, MADV_HUGEPAGE);
    const Address address = host_address(block) + offset;
    std::memcpy(host_pointer(address) - sizeof block, static_cast<const void*>(&block), sizeof block);
    return address;
  }

  void free(Address address) noexcept override {
    void* block = nullptr;
    std::memcpy(static_cast<void*>(&block), host_pointer(address) - sizeof block, sizeof block);
    std::free(block);
  }

  std::shared_ptr<Queue> make_queue() override { return share<Queue>(new HostQueue); }

 private:
  std::atomic<std::size_t> large_arrays_{0};
};

}  // namespace weft::inline WEFT_ABI::detail
