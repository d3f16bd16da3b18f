// The host as a device: its memory is the process's, and a command has finished when it returns.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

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
  void download(void* to, Address from, std::size_t bytes) override { std::memcpy(to, host_pointer(from), bytes); }
  void copy(Address to, Address from, std::size_t bytes) override { upload(to, host_pointer(from), bytes); }
  void zero(Address to, std::size_t bytes) override { std::memset(host_pointer(to), 0, bytes); }

  /// Held while a kernel runs: those of one queue share its counters.
  Mutex running;

 private:
  void drain() override {}
  bool is_drained() override { return true; }
  void wait_for(Queue& /*other*/) override {}
};

class HostPlatform final : public Platform {
 public:
  explicit HostPlatform(DeviceInfo description) {
    info = std::move(description);
    info.memory_bytes = host_memory_bytes();
    is_host = true;
  }

  Address allocate(std::size_t bytes) override {
    constexpr std::size_t huge_page = std::size_t{2} << 20;
    void* memory = nullptr;
    if (::posix_memalign(&memory, bytes >= 2 * huge_page ? huge_page : allocation_granule, bytes) != 0) return 0;
    if (bytes >= 2 * huge_page) ::madvise(memory, bytes, MADV_HUGEPAGE);
    return host_address(memory);
  }
  void free(Address address) noexcept override { std::free(host_pointer(address)); }
  std::shared_ptr<Queue> make_queue() override { return share<Queue>(new HostQueue); }
};

}  // namespace weft::inline WEFT_ABI::detail
