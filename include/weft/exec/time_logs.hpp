// The times of one device's kernels, kept for each Profiler that is watching.
#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <vector>

#include "weft/core/mutex.hpp"
#include "weft/core/report.hpp"
#include "weft/core/small_vector.hpp"

namespace weft::inline WEFT_ABI::detail {

class TimeLogs {
 public:
  struct Log {
    SmallVector<std::uint64_t> kernels;
    SmallVector<KernelTime> times;
  };

  [[nodiscard]] bool are_open() const { return open_.load(std::memory_order_relaxed); }

  /// The log must stay where it is until it is closed.
  void open(Log& log) {
    const std::scoped_lock lock(mutex_);
    logs_.push_back(&log);
    open_ = true;
  }

  void close(Log& log) {
    const std::scoped_lock lock(mutex_);
    logs_.erase_if([&](const Log* other) { return other == &log; });
    open_ = !logs_.empty();
  }

  [[nodiscard]] std::vector<KernelTime> read(const Log& log) const {
    const std::scoped_lock lock(mutex_);
    return {log.times.begin(), log.times.end()};
  }

  /// `kernel` tells apart those of one name.
  void add(std::uint64_t kernel, const std::string& name, double seconds, std::uint64_t bytes) {
    const std::scoped_lock lock(mutex_);
    for (Log* const open_log : logs_) {
      Log& log = *open_log;
      const std::size_t row = log.kernels.index_of(kernel);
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
  mutable Mutex mutex_;
  SmallVector<Log*> logs_;
  std::atomic<bool> open_{false};
};

}  // namespace weft::inline WEFT_ABI::detail
