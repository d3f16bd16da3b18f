// Whole programs, as a user would write them, each at a size for an H100 and at a small one. The model costs them, and
// the bundle times them.
#pragma once

#include <functional>
#include <string>
#include <vector>
#include <weft/weft.hpp>

#include "gpu_model/trace.hpp"

namespace whole {

/// What an expert's version of a program must do at least, at full size.
struct Expert {
  double bytes;
  double launches = 1;              // They are in one graph.
  double compute_microseconds = 0;  // This is for arithmetic at its peak, or for a serial chain.
  double waits = 0;
};

/// A program whose inputs are in place.
struct Job {
  /// Queues one call, and waits only where the program itself does.
  std::function<void()> call;
  /// Makes one call, and gives all its results, one after another.
  std::function<std::vector<double>()> answer;
  /// It is empty where the job is not one expression.
  std::function<weft::Report()> explain;
  Expert expert;
};

class Setting;

struct Program {
  std::string name;
  Job (*make)(Setting&);
  gpu_model::Scenario scenario = {};
  /// How far a small answer may be from that of `reference`, beside its largest value.
  double tolerance = 1e-4;
  bool has_small_size = true;
};

enum class Size : std::uint8_t { small, full };

Job make_job(const Program& program, const weft::Device& device, Size size);

/// All of them, if there are no names. An unknown name is an error.
std::vector<Program> select_programs(const std::vector<std::string>& names);

struct Check {
  std::vector<double> expected;
  double error;  // This is the worst, over the largest value.
  bool is_right;
};

/// Compares the small size with `reference`, in a call that is late enough to be replayed from a graph.
Check check(const Program& program, const weft::Device& device);

/// So many calls come before a warm one. They compile the kernels, fill the pool and make the graphs.
inline constexpr int warm_up_calls = 3;

}  // namespace whole
