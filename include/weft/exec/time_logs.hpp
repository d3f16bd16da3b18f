// Tells each Profiler that is watching a device where the time goes.
#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <string_view>

#include "weft/core/mutex.hpp"
#include "weft/core/small_vector.hpp"

namespace weft::inline WEFT_ABI::detail {

class PlannedProgram;

/// Something that has just ended.
struct Activity {
  enum class Kind : std::uint8_t {
    kernel,     // or a call of a library
    compiling,  // It lies within `running`, as kernels do.
    planning,
    running,
    downloading,
  };

  Kind kind;
  double seconds;

  // The rest are a kernel's.
  std::uint64_t identity = 0;  // It tells apart those of one name.
  std::string_view name = {};
  std::uint64_t bytes = 0;
  std::uint64_t origin = 0;  // the serial of its family, or else the address of its WholeLoop or LibraryRoutine
};

class TimeLog {
 public:
  virtual void add(const Activity& activity) = 0;
  /// The program is about to run.
  virtual void meet(const PlannedProgram& program) = 0;

 protected:
  ~TimeLog() = default;
};

class TimeLogs {
 public:
  /// The host's work while it lives.
  class Span {
   public:
    Span(TimeLogs& logs, Activity::Kind kind) : logs_(logs.are_open() ? &logs : nullptr), kind_(kind) {
      if (logs_ != nullptr) start_ = std::chrono::steady_clock::now();
    }
    Span(const Span&) = delete;
    Span& operator=(const Span&) = delete;
    ~Span() {
      if (logs_ != nullptr) finish();
    }

   private:
    [[gnu::noinline]] void finish() noexcept {
      logs_->add({kind_, std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count()});
    }

    TimeLogs* logs_;
    Activity::Kind kind_;
    std::chrono::steady_clock::time_point start_;
  };

  /// No serial is as large as an address.
  static std::uint64_t origin_of(const void* object) { return reinterpret_cast<std::uintptr_t>(object); }

  [[nodiscard]] bool are_open() const { return open_.load(std::memory_order_relaxed); }

  /// The log must stay where it is until it is closed.
  void open(TimeLog& log) {
    const std::scoped_lock lock(mutex_);
    logs_.push_back(&log);
    open_ = true;
  }

  void close(TimeLog& log) {
    const std::scoped_lock lock(mutex_);
    logs_.erase_if([&](const TimeLog* other) { return other == &log; });
    open_ = !logs_.empty();
  }

  void add(std::uint64_t kernel, std::string_view name, double seconds, std::uint64_t bytes, std::uint64_t origin = 0) {
    add({Activity::Kind::kernel, seconds, kernel, name, bytes, origin});
  }

  void meet(const PlannedProgram& program) {
    const std::scoped_lock lock(mutex_);
    for (TimeLog* const log : logs_) log->meet(program);
  }

 private:
  void add(const Activity& activity) {
    const std::scoped_lock lock(mutex_);
    for (TimeLog* const log : logs_) log->add(activity);
  }

  Mutex mutex_;
  SmallVector<TimeLog*> logs_;
  std::atomic<bool> open_{false};
};

}  // namespace weft::inline WEFT_ABI::detail
