// Runs a few blocks of a launch on the interpreter of machine code, and takes them for all.
#pragma once

#include "gpu_model/trace.hpp"
#include "machine_code/execute.hpp"

namespace gpu_model {

/// What an average block reads of one allocation, or what it writes.
struct Traffic {
  double bytes_of_a_block, bytes_of_the_allocation;
};

struct Findings {
  Sample sample;
  std::vector<Traffic> traffic;
  std::string failure;  // It says why nothing was found.

  /// What so many blocks move to and from memory, if caches keep whatever several of them touch.
  [[nodiscard]] double bytes(std::uint64_t blocks) const;
};

inline std::uint64_t block_count(const machine_code::Launch& launch) {
  return std::uint64_t{launch.grid[0]} * launch.grid[1] * launch.grid[2];
}

/// It leaves memory as it was. The blocks may read data that no launch has really computed, so a fault is no error.
Findings sample_launch(const machine_code::Kernel& kernel, machine_code::Launch launch);

}  // namespace gpu_model
