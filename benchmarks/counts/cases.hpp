// The programs whose machine code is counted.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "workload.hpp"

/// A program with its data, ready to run on the default device.
struct Job {
  double elements;  // that instructions are counted for
  double bytes;     // that must move; 0 if memory is not what bounds it
  Contestant weft;
  std::vector<float> expected;
  double tolerance;
  /// CUB, or a hand-written kernel where that is what CUB's users write. It may give none.
  std::function<std::vector<Contestant>()> peers;
};

struct Case {
  std::string name;
  std::function<Job()> prepare;
};

/// Every workload of the benchmarks, some of them at awkward widths too, and programs of other kinds and types.
std::vector<Case> all_cases();
