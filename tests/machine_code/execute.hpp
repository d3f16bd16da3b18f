// Runs a kernel's machine code, warp by warp.
//
// Blocks run one after another in order, and every store is visible at once. So a run shows what the code computes and
// issues, but not its races, and a look-back never waits. The simulator is the tool for those.
#pragma once

#include <functional>
#include <span>

#include "machine_code/counts.hpp"
#include "machine_code/cubin.hpp"

namespace machine_code {

class Step;

/// Follows a run. It may end the run by throwing.
class Watcher {
 public:
  virtual ~Watcher() = default;
  /// The step's lanes are those whose guard holds, and may be none. It may take some away.
  virtual void before(Step& step) = 0;
  virtual void after_barrier() = 0;
  virtual void after_block() = 0;
};

struct Launch {
  std::array<unsigned, 3> grid, block;
  std::size_t dynamic_shared_bytes;
  /// The bytes of each parameter.
  std::span<const Bytes> arguments;
  /// The allocation that holds an address, or an empty span. The device's addresses are the host's own.
  std::function<std::span<std::byte>(std::uint64_t address)> find_allocation;
  /// If there are any, only the blocks at these places in the order of the grid run.
  std::span<const std::uint64_t> chosen_blocks = {};
  Watcher* watcher = nullptr;
};

/// Throws a Fault, which names the instruction, at anything unknown or forbidden.
LaunchCounts execute(const Kernel& kernel, const Launch& launch);

}  // namespace machine_code
