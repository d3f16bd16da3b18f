// Times saxpy and dot on the default device, beside its peers and a plain copy. Usage: weft_bench [LOG2_ELEMENTS]
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <optional>
#include <random>
#include <weft/weft.hpp>

#include "peers.hpp"

namespace {

struct Timing {
  double median, low, high;  // seconds a run
};

/// Samples are batches of queued runs, taken from each contestant in turn so that drift hits all alike.
std::vector<Timing> measure(const std::vector<Contestant>& contestants) {
  constexpr int samples = 15;
  constexpr int batch = 8;
  std::vector<std::vector<double>> seconds(contestants.size());
  for (int sample = 0; sample != samples; ++sample) {
    for (std::size_t k = 0; k != contestants.size(); ++k) {
      contestants[k].run(2);
      const auto start = std::chrono::steady_clock::now();
      contestants[k].run(batch);
      seconds[k].push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / batch);
    }
  }
  std::vector<Timing> timings;
  for (std::vector<double>& all : seconds) {
    std::sort(all.begin(), all.end());
    timings.push_back({all[samples / 2], all[samples / 4], all[3 * samples / 4]});
  }
  return timings;
}

template <class E>
Contestant by_weft(const weft::Acc<float, E>& program) {
  const auto last = std::make_shared<std::optional<weft::Buffer<float, E>>>();
  const auto run = [=](int count) {
    last->reset();
    while (--count != 0) weft::discard(weft::launch(program));
    *last = weft::synchronize(weft::launch(program));
  };
  return {"weft", run, [=] { return weft::download(**last).to_vector(); }};
}

/// Returns whether the first contestant was right. A peer that is not is only marked.
bool compare(const char* workload, double bytes, const std::vector<float>& wanted,
             const std::vector<Contestant>& contestants) {
  const std::vector<Timing> timings = measure(contestants);
  std::vector<bool> right;
  for (std::size_t k = 0; k != contestants.size(); ++k) {
    contestants[k].run(1);
    const std::vector<float> got = contestants[k].result();
    right.push_back(std::equal(got.begin(), got.end(), wanted.begin(), wanted.end(),
                               [](float a, float b) { return std::abs(a - b) <= 1e-4F * std::abs(b); }));
    const Timing& time = timings[k];
    fmt::print("{:<6} {:<10} {:8.3f} ms ({:.3f} to {:.3f}) {:7.1f} GB/s  {:.2f} x {}{}\n", workload,
               contestants[k].name, time.median * 1e3, time.low * 1e3, time.high * 1e3, bytes / time.median / 1e9,
               time.median / timings[0].median, contestants[0].name, right.back() ? "" : "  off by more than 1e-4");
  }
  return right[0];
}

Peers peers_for(const weft::Device& device, const std::vector<float>& x, const std::vector<float>& y) {
  if (device.kind() == weft::DeviceKind::cpu) return cpu_peers(x, y);
#ifdef WEFT_GPU_PEERS
  if (device.kind() == weft::DeviceKind::cuda) return gpu_peers(x, y);
#endif
  throw std::runtime_error(
      fmt::format("no peers for {}: they exist for cpu, and for cuda if nvcc was found", device.name()));
}

}  // namespace

int main(int argc, char** argv) try {
  const weft::Device device = weft::default_device();
  const int log2 = argc > 1 ? std::atoi(argv[1]) : device.kind() == weft::DeviceKind::cuda ? 28 : 25;
  if (log2 < 1 || log2 > 30) throw std::runtime_error("usage: weft_bench [LOG2_ELEMENTS], from 1 to 30");
  std::vector<float> x(std::size_t{1} << log2);
  std::vector<float> y(x.size());
  std::vector<float> saxpy(x.size());
  std::minstd_rand random(1);
  double dot = 0;
  for (std::size_t i = 0; i != x.size(); ++i) {
    x[i] = std::generate_canonical<float, 24>(random);
    y[i] = std::generate_canonical<float, 24>(random);
    saxpy[i] = saxpy_factor * x[i] + y[i];
    dot += x[i] * y[i];
  }

  Peers peers = peers_for(device, x, y);
  const auto u = weft::use(weft::upload(device, x));
  const auto v = weft::use(weft::upload(device, y));
  peers.saxpy.insert(peers.saxpy.begin(), by_weft(saxpy_factor * u + v));
  peers.dot.insert(peers.dot.begin(), by_weft(weft::sum(u * v)));

  fmt::print("{} ({}), 2^{} floats; medians, with quartiles\n", device.name(), device.info().model, log2);
  const auto count = static_cast<double>(x.size());
  bool right = compare("copy", 8 * count, x, {peers.copy});
  right &= compare("saxpy", 12 * count, saxpy, peers.saxpy);
  right &= compare("dot", 8 * count, {static_cast<float>(dot)}, peers.dot);
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
