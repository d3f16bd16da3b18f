// What a program can ask of the model's driver, which it links, and which weft loads as its CUDA driver.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "driver_double/hardware.hpp"

namespace gpu_model {

inline constexpr int multiprocessors = 132;

/// Which launches really run. The others change no memory, so a program's control must not depend on them.
enum class Running : std::uint8_t { none, single_blocks, all };

/// What stands in for the data of launches that do not run.
struct Scenario {
  Running running = Running::none;
  /// Fresh memory holds integers of so many bytes, below `bound`. With no bytes it holds numbers near 1, whether they
  /// are read as `float` or as `half`.
  unsigned integer_bytes = 0;
  unsigned bound = 0;
};

/// Cycles along the longest chain of dependent instructions, by where data comes from when it is first touched.
struct Chain {
  double from_l2 = 0, from_memory = 0;
};

/// What an average block of a launch does. Instructions are counted by warps.
struct Sample {
  double issued = 0, integer = 0, doubles = 0, special = 0, tensor = 0, l1_passes = 0, local_accesses = 0;
  double atomics = 0, distinct_sectors = 0;
  Chain chain = {};
  unsigned registers = 0;
  std::size_t shared_bytes = 0;
};

struct Event {
  /// For a kernel, its bytes are estimated from the sample.
  driver_double::Command command;
  /// Whether the host waited for the command, and if so how many more were queued behind it.
  bool is_awaited = false;
  std::size_t queued_behind = 0;

  // The rest describes a kernel.
  std::string name = {};
  const void* code = nullptr;  // Kernels may share a name.
  std::uint64_t blocks = 0;
  unsigned threads = 0;
  Sample sample = {};
  std::string failure = {};  // It says why there is no sample.
};

/// It must come before the device's first allocation.
void set_scenario(const Scenario& scenario);

/// Finishes all queued work, and records what comes after.
void start_trace();
/// Finishes all queued work, and gives what has run since `start_trace`.
std::vector<Event> finish_trace();

/// The totals of all calls to the driver so far.
struct DriverUse {
  long calls;
  std::chrono::nanoseconds time;
};
/// Finishes all queued work too.
DriverUse driver_use();

}  // namespace gpu_model
