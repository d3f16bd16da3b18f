// A workload with its data, and the implementations that are timed on it.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "constants.hpp"

enum class Kind {
  copy,
  saxpy,
  black_scholes,
  dot,
  stats,
  row_sums,
  column_sums,
  softmax,
  scan,
  map_scan_map,
  filter,
  histogram,
  segment_sums,
  transpose,
  heat,
  heat_steps,
  nbody,
  sort
};

struct Workload {
  std::string name;
  Kind kind;
  std::int64_t rows, columns;
  double bytes;      // that must move
  double tolerance;  // of a result, relative to its size
  std::vector<std::vector<float>> inputs;
  std::vector<int> integers;  // keys; or where each segment starts, and the last one ends

  [[nodiscard]] std::int64_t size() const { return rows * columns; }
};

struct Contestant {
  std::string name;
  /// Runs the workload `count` times, and returns when all have finished.
  std::function<void(int count)> run;
  /// The last run's results, one array after another.
  std::function<std::vector<float>()> result;
  /// The text of its kernels, if weft generates them.
  std::function<std::string()> cuda_source = {};
};

/// The first is a plain copy, which gives the ceiling on bandwidth.
std::vector<std::string> workload_names();
Workload make_workload(const std::string& name, int log2_elements);
/// In any shape. A workload on vectors takes one row.
Workload make_workload(const std::string& name, std::int64_t rows, std::int64_t columns);

/// On the default device.
Contestant by_weft(const Workload& workload);

// Each peer is written as its own users would write it.
Contestant by_standard_algorithms(const Workload& workload);
Contestant by_openmp(const Workload& workload);
enum class GpuPeer { by_hand, thrust, cub };
/// Those of `wanted` that have a way to do the workload.
std::vector<Contestant> gpu_peers(const Workload& workload, const std::vector<GpuPeer>& wanted);

/// From host loops that add in double precision.
std::vector<float> expected_result(const Workload& workload);
