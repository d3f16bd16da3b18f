// What a device is, and what it has done.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "weft/core/config.hpp"

namespace weft::inline WEFT_ABI {

enum class DeviceKind : std::uint8_t { cuda, cpu, simulator, reference };

struct DeviceInfo {
  DeviceKind kind = DeviceKind::reference;
  std::string name;    ///< As `weft::device` takes it.
  std::string model;   ///< For people.
  int processors = 1;  ///< Multiprocessors, or threads.
  std::size_t memory_bytes = 0;
  int compute_capability = 0;    ///< 90 for sm_90; 0 on the host.
  std::size_t shared_bytes = 0;  ///< The most shared memory that a block can have; 0 on the host.
};

/// What the kernels that the simulator has run did to memory.
struct Traffic {
  std::uint64_t requested_bytes = 0;  ///< Of global memory, by all threads.
  std::uint64_t transactions = 0;     ///< The 32-byte sectors that each warp's accesses touch.
  std::uint64_t moved_bytes = 0;      ///< What passes a 1 MiB cache that is empty at each launch.
  std::uint64_t shared_accesses = 0;  ///< By warps.
  std::uint64_t bank_conflicts = 0;   ///< The extra passes that those take.
};

struct DeviceStatistics {
  std::uint64_t kernels_compiled = 0;  ///< Compiled, or read from the disk cache.
  std::uint64_t kernels_launched = 0;
  std::size_t bytes_in_use = 0;
  std::size_t peak_bytes_in_use = 0;  ///< Since the last `trim`.
  std::size_t bytes_cached = 0;       ///< Freed, and kept by the pool for reuse.
  Traffic traffic = {};               ///< Zeros on any device but the simulator.
  std::uint64_t bytes_sent = 0;       ///< Of arrays, by this process's ranks to other ranks.
  std::uint64_t messages_sent = 0;    ///< That carried those bytes. Each field of an element has its own.
};

}  // namespace weft::inline WEFT_ABI
