// Measures the three properties of a GPU that the schedules and their bounds rest on: the speed of a copy, the latency
// of L2, and the rate of atomics on one address. Usage: weft_calibrate [LOG2_ELEMENTS]
#include <fmt/format.h>

#include <weft/weft.hpp>

#include "timing.hpp"

namespace {

using namespace weft;
using Index = std::int64_t;

constexpr int threads = 256;

/// Prints the median and the quartiles of `figure` of the seconds that `launch_once` takes.
template <std::invocable F>
void report(const char* what, const char* unit, F launch_once, const std::function<double(double)>& figure) {
  const auto run_batch = [&](int count) {
    while (--count != 0) discard(launch_once());
    release(synchronize(launch_once()));
  };
  const auto [median, low, high] = measure({{what, run_batch, {}}})[0];
  const std::array quartiles{figure(low), figure(high)};
  fmt::print("{:<32} {:9.4g} {} ({:.4g} to {:.4g})\n", what, figure(median), unit, std::ranges::min(quartiles),
             std::ranges::max(quartiles));
  static_cast<void>(std::fflush(stdout));
}

/// One thread follows a short ring of pointers, each in a cache line of its own, with loads that bypass L1. Every other
/// block streams through `load` until that thread is done, or for `most_rounds`.
auto pointer_chase() {
  return kernel("pointer_chase", [](Exp<Index> hops, Exp<Index> most_rounds, In<float> load, Out<int> ring) {
    const auto done = ring.size() - 1;
    const auto chase = [&] {
      Var<int> at = 0;
      for_range(0, hops, [&](auto) { at = atomic_read(ring.unchecked()(at.get())); });
      atomic_write(ring(done), at + 1);
    };
    const auto stream = [&] {
      Var<float> total = 0.F;
      const auto stride = cast<Index>(grid_dim_x() - 1) * threads;
      for_range(0, most_rounds, [&](auto) {
        break_if(atomic_read(ring(done)) != 0);
        for_range(global_idx_x() - threads, load.size(), stride, [&](auto i) { total += load.unchecked()(i); });
      });
      // The elements are all zero, so this only keeps the loads alive.
      if_then(total != 0, [&] { atomic_write(ring(done), -1); });
    };
    if_then(
        block_idx_x() == 0, [&] { if_then(thread_idx_x() == 0, chase); }, stream);
  });
}

void calibrate(int log2) {
  const Device gpu = default_device();
  const Index size = Index{1} << log2;
  const Buffer<float> zeros = synchronize(launch(fill(size, 0.F)));
  report(
      "copy", "GB/s", [&] { return launch(use(zeros)); },
      [&](double seconds) { return 8 * static_cast<double>(size) / seconds / 1e9; });

  constexpr int lines = 64, line_words = 32;
  const Index hops = std::max<Index>(size >> 10, lines), most_rounds = std::max<Index>(size >> 16, 1);
  const auto word = cast<int>(iota(lines * line_words + 1));
  const Acc<int> ring = cond(word < lines * line_words, (word + line_words) % (lines * line_words), 0);
  const auto chase = pointer_chase();
  const int resident_blocks = 4 * gpu.info().processors;
  for (const int blocks : {1, resident_blocks}) {
    report(
        blocks == 1 ? "latency of L2, idle" : "latency of L2, under load", "ns",
        [&] { return launch(gpu, Launch1D(blocks * threads, threads), chase, hops, most_rounds, zeros, ring); },
        [&](double seconds) { return seconds / static_cast<double>(hops) * 1e9; });
  }

  // Only one lane of each warp adds, since the compiler would merge the additions of several.
  const auto add =
      kernel("add_to_one", [](Out<int> counter) { if_then(lane_idx() == 0, [&] { atomic_add(counter(0), 1); }); });
  report(
      "atomics on one address", "million a second",
      [&] { return launch(gpu, Launch1D(size, threads), add, fill(1, 0)); },
      [&](double seconds) { return static_cast<double>(size) / 32 / seconds / 1e6; });
}

}  // namespace

int main(int argc, char** argv) try {
  const DeviceInfo info = default_device().info();
  const int log2 = argc > 1 ? std::atoi(argv[1]) : default_size(info.kind);
  if (log2 < 10 || log2 > 30) throw std::runtime_error("usage: weft_calibrate [LOG2_ELEMENTS], from 10 to 30");
  fmt::print("{} ({}), at 2^{} elements; medians, with quartiles\n", info.name, info.model, log2);
  calibrate(log2);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
