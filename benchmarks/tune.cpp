// Sweeps each tuning over the workloads that it governs, and prints the best table for the default device, as lines
// for include/weft/core/tunings.hpp. Usage: weft_tune [LOG2_ELEMENTS]
#include <fmt/format.h>

#include <weft/weft.hpp>

#include "timing.hpp"
#include "weft/core/tunings.hpp"

namespace {

using weft::detail::Tunings;

struct Knob {
  const char* name;
  int Tunings::*value;
  std::vector<int> choices;
  std::vector<std::string> workloads;
};

#define WEFT_KNOB(name) #name, &Tunings::name

std::vector<Knob> knobs_for(weft::DeviceKind kind) {
  if (kind == weft::DeviceKind::cpu) {
    return {{WEFT_KNOB(cpu_task), {1 << 14, 1 << 16, 1 << 18}, {"saxpy", "dot", "histogram"}},
            {WEFT_KNOB(cpu_tile_bytes), {64 << 10, 128 << 10, 256 << 10}, {"scan", "filter", "segments_64"}},
            {WEFT_KNOB(cpu_lanes), {16, 32, 64}, {"dot", "stats", "nbody"}},
            {WEFT_KNOB(cpu_band_bytes), {128 << 10, 256 << 10, 512 << 10}, {"heat_64_steps"}}};
  }
  return {{WEFT_KNOB(map_items), {4, 8, 16}, {"saxpy", "black_scholes"}},
          {WEFT_KNOB(stencil_rows), {1, 2, 4, 8}, {"heat"}},
          {WEFT_KNOB(blocks_per_multiprocessor), {2, 4, 8, 16}, {"dot", "column_sums", "histogram"}},
          {WEFT_KNOB(fold_items), {4, 8, 16, 32}, {"dot", "stats", "column_sums", "nbody"}},
          {WEFT_KNOB(row_items), {4, 8, 16, 32}, {"softmax"}},
          {WEFT_KNOB(scan_items), {8, 16, 32, 64}, {"scan", "map_scan_map"}},
          {WEFT_KNOB(filter_items), {8, 16, 32, 64}, {"filter"}},
          {WEFT_KNOB(segment_items), {4, 8, 16, 32}, {"segments_4", "segments_4096", "segments_power_law"}},
          {WEFT_KNOB(permute_items), {4, 8, 16}, {"histogram", "histogram_one_key"}},
          {WEFT_KNOB(sort_items), {4, 8, 16}, {"sort"}},
          {WEFT_KNOB(tiled_iterations), {2, 4, 8}, {"heat_64_steps"}}};
}

/// Leaves the knob at the choice whose times have the least geometric mean.
void sweep(const Knob& knob, int log2, Tunings& tunings) {
  std::vector<double> scores(knob.choices.size());
  for (const std::string& name : knob.workloads) {
    const Workload workload = make_workload(name, log2);
    const std::vector<float> expected = expected_result(workload);
    fmt::print("{:<26} {:<19}", knob.name, name);
    for (std::size_t k = 0; k != scores.size(); ++k) {
      const weft::Runtime fresh;  // A device can be tuned only before its first program.
      tunings.*knob.value = knob.choices[k];
      tunings_of(*weft::default_device().weft_state()) = tunings;
      const Contestant contestant = by_weft(workload);
      if (!is_right(contestant, expected, workload.tolerance))
        throw std::runtime_error(fmt::format("{} is wrong with {} = {}", name, knob.name, tunings.*knob.value));
      const double seconds = measure({contestant})[0].median;
      scores[k] += std::log(seconds);
      fmt::print(" {:>6}: {:7.3f} ms", tunings.*knob.value, seconds * 1e3);
      static_cast<void>(std::fflush(stdout));
    }
    fmt::print("\n");
    static_cast<void>(std::fflush(stdout));
  }
  tunings.*knob.value =
      knob.choices[static_cast<std::size_t>(std::min_element(scores.begin(), scores.end()) - scores.begin())];
  fmt::print("{:<26} best: {}\n", knob.name, tunings.*knob.value);
  static_cast<void>(std::fflush(stdout));
}

}  // namespace

int main(int argc, char** argv) try {
  const weft::DeviceInfo info = weft::default_device().info();
  const int log2 = argc > 1 ? std::atoi(argv[1]) : default_size(info.kind);
  if (log2 < 10 || log2 > 30) throw std::runtime_error("usage: weft_tune [LOG2_ELEMENTS], from 10 to 30");
  const std::vector<Knob> knobs = knobs_for(info.kind);
  Tunings tunings;
  for (const Knob& knob : knobs) sweep(knob, log2, tunings);
  fmt::print("\n// {}, at 2^{} elements\n", info.model, log2);
  for (const Knob& knob : knobs) fmt::print("int {} = {};\n", knob.name, tunings.*knob.value);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
