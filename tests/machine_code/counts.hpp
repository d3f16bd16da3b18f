// What the interpreter counts while it runs a kernel.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace machine_code {

struct Counts {
  /// Instructions issued, each for a warp or for the part of one that has diverged.
  std::uint64_t issued = 0;
  /// Those of them that take the integer pipe.
  std::uint64_t integer_pipe = 0;
  /// Passes through L1: one for each 128-byte line of a global access, each round of a shared one, and each shuffle.
  std::uint64_t l1_passes = 0;
  /// The 32-byte sectors that each warp's global accesses touch, whether or not a cache would have them.
  std::uint64_t sectors = 0;
  /// Atomic operations on global memory, by single threads.
  std::uint64_t global_atomics = 0;
  /// Loads and stores of local memory, by warps.
  std::uint64_t local_accesses = 0;
  /// Times that lanes waited to reconverge with others that spun, and went on only because the scheduler gave up.
  std::uint64_t broken_convergences = 0;
};

struct LaunchCounts {
  std::string kernel;
  unsigned threads;          // of a block
  unsigned registers;        // of a thread
  std::size_t shared_bytes;  // of a block, with the system's part
  Counts counts;
};

/// The launches that have finished since the last call. None is recorded before the first call.
std::vector<LaunchCounts> take_launches();

}  // namespace machine_code
