// Times contestants fairly, and checks their results.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

#include "weft/core/device_info.hpp"
#include "workload.hpp"

/// As a power of two. The interpreting devices get the least.
inline int default_size(weft::DeviceKind kind) {
  return kind == weft::DeviceKind::cuda ? 28 : kind == weft::DeviceKind::cpu ? 25 : 10;
}

/// Says what is being measured, on a line of the terminal that is erased when the object ends. Print results after
/// that. Logs and pipes get nothing.
class Progress {
 public:
  explicit Progress(const std::string& what) { show(what + " ..."); }
  Progress(const std::string& what, std::size_t done, std::size_t total)
      : Progress(what + ", " + std::to_string(done + 1) + " of " + std::to_string(total)) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { show(""); }

 private:
  static void show(const std::string& line) {
    if (::isatty(STDERR_FILENO) != 0) std::fprintf(stderr, "\r\033[K%s", line.c_str());
  }
};

struct Timing {
  double median, low, high;  // seconds; the quartiles are its spread
};

inline double seconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

inline Timing summary(std::vector<double> samples) {
  std::sort(samples.begin(), samples.end());
  return {samples[samples.size() / 2], samples[samples.size() / 4], samples[3 * samples.size() / 4]};
}

/// After a warm-up, samples of about 20 ms of queued runs are taken from each contestant in turn, so that drift hits
/// all alike. Runs of more than 0.2 s get 3 samples, and others 11.
inline std::vector<Timing> measure(const std::vector<Contestant>& contestants) {
  std::vector<int> batches, counts;
  for (const Contestant& contestant : contestants) {
    contestant.run(1);
    const double once = seconds_of([&] { contestant.run(1); });
    batches.push_back(static_cast<int>(std::clamp(0.02 / once, 1.0, 2000.0)));
    counts.push_back(once > 0.2 ? 3 : 11);
  }
  std::vector<std::vector<double>> samples(contestants.size());
  for (int round = 0; round != 11; ++round) {
    for (std::size_t k = 0; k != contestants.size(); ++k) {
      if (round >= counts[k]) continue;
      std::this_thread::sleep_for(std::chrono::milliseconds(10));  // until the last one's threads stop spinning
      if (counts[k] > 3) contestants[k].run(1);
      samples[k].push_back(seconds_of([&] { contestants[k].run(batches[k]); }) / batches[k]);
    }
  }
  std::vector<Timing> timings(samples.size());
  std::transform(samples.begin(), samples.end(), timings.begin(), summary);
  return timings;
}

/// A result that is small beside the others may have lost digits to cancellation.
inline bool is_right(const Contestant& contestant, const std::vector<float>& expected, double tolerance) {
  float largest = 0;
  for (const float value : expected) largest = std::max(largest, std::abs(value));
  contestant.run(1);
  return std::ranges::equal(contestant.result(), expected, [&](double got, double wanted) {
    return std::abs(got - wanted) <= tolerance * (std::abs(wanted) + (expected.size() > 4 ? largest / 64 : 0));
  });
}
