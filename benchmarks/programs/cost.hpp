// From what a program asked of the driver to its counts, and to its modelled cost on an H100. docs/internals/model.md
// states the formulas. A cost is in microseconds, but it is no measurement.
#pragma once

#include <span>

#include "programs/program.hpp"

namespace whole {

struct Figures {
  /// Kernels, calls of libraries, memsets, copies on the device, and small uploads.
  long launches = 0, launches_in_graphs = 0;
  long graphs = 0;
  /// A drain is a wait that leaves the GPU with nothing to do.
  long waits = 0, drains = 0;
  double bytes_over_floor = 0, expert_cost = 0, cost = 0;
  /// These launches are costed as if they did nothing.
  long failed_samples = 0;
};

Figures figures_of(std::span<const gpu_model::Event> events, const Expert& expert);

/// A line for each kernel and each other kind of command, with what bounds its costliest launch.
std::string describe_kernels(std::span<const gpu_model::Event> events);

}  // namespace whole
