// The times of one device's kernels, kept for each Profiler that is watching.
#pragma once

#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>
#include <string>
#include <vector>

#include "weft/core/report.hpp"

namespace weft::inline WEFT_ABI::detail {

class TimeLogs {
 public:
  struct Log {
    std::vector<const void*> kernels;
    std::vector<KernelTime> times;
  };

  [[nodiscard]] bool are_open() const { return open_.load(std::memory_order_relaxed); }

  const Log& open() {
    const std::scoped_lock lock(mutex_);
    open_ = true;
    return logs_.emplace_back();
  }

  void close(const Log& log) {
    const std::scoped_lock lock(mutex_);
    logs_.remove_if([&](const Log& other) { return &other == &log; });
    open_ = !logs_.empty();
  }

  [[nodiscard]] std::vector<KernelTime> read(const Log& log) const {
    const std::scoped_lock lock(mutex_);
    return log.times;
  }

  /// `kernel` tells apart those of one name.
  void add(const void* kernel, const std::string& name, double seconds, std::uint64_t bytes) {
    const std::scoped_lock lock(mutex_);
    for (Log& log : logs_) {
      const auto row =
          static_cast<std::size_t>(std::find(log.kernels.begin(), log.kernels.end(), kernel) - log.kernels.begin());
      if (row == log.kernels.size()) {
        log.kernels.push_back(kernel);
        log.times.push_back({name});
      }
      ++log.times[row].launches;
      log.times[row].seconds += seconds;
      log.times[row].bytes += bytes;
    }
  }

 private:
  mutable std::mutex mutex_;
  std::list<Log> logs_;
  std::atomic<bool> open_{false};
};

}  // namespace weft::inline WEFT_ABI::detail
