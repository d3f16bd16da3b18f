// The other implementations that weft is timed beside. Each is written as its own users would write it.
#pragma once

#include <functional>
#include <string>
#include <vector>

struct Contestant {
  std::string name;
  /// Runs the workload `count` times, and returns when all have finished.
  std::function<void(int count)> run;
  /// The last run's result: one number, or a whole array.
  std::function<std::vector<float>()> result;
};

inline constexpr float saxpy_factor = 2.5F;

/// The peers of one kind of device, over their own copies of `x` and `y`.
struct Peers {
  Contestant copy;  // of `x`, for the ceiling on bandwidth
  std::vector<Contestant> saxpy, dot;
};

Peers cpu_peers(const std::vector<float>& x, const std::vector<float>& y);
Peers gpu_peers(const std::vector<float>& x, const std::vector<float>& y);
