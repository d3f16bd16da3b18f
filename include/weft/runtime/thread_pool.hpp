// Runs tasks on all cores: those of a kernel on `cpu`, or the compiles of a first call.
#pragma once

#include <pthread.h>
#include <sched.h>
#include <unistd.h>
#include <chrono>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <system_error>
#include <thread>

#include "weft/core/float_mode.hpp"
#include "weft/core/function_ref.hpp"
#include "weft/runtime/control_group.hpp"
#include "weft/runtime/system.hpp"

namespace weft::inline WEFT_ABI::detail {

inline int thread_count() {
  if (const auto text = environment("WEFT_THREADS")) {
    const auto count = parse_number(*text, 1, 4096);
    if (!count) throw_error<DeviceError>("WEFT_THREADS is \"{}\", but must be a number from 1 to 4096", *text);
    return static_cast<int>(*count);
  }
  cpu_set_t allowed;
  const auto cores = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0
                         ? static_cast<unsigned>(CPU_COUNT(&allowed))
                         : std::max(1U, std::thread::hardware_concurrency());
  return static_cast<int>(std::min<std::uint64_t>(cores, ControlGroup().cores()));
}

class ThreadPool {
 public:
  using Task = FunctionRef<void(std::int64_t)>;

  enum class Dealing : std::uint8_t {
    in_order,   // Tasks start in the order of their numbers, so one may wait for an earlier one.
    in_shares,  // Each thread starts on a share of its own, and so finds in its cache what it left there the last time.
  };

  /// What the system calls its threads.
  static constexpr const char* worker_name = "weft-worker";

  /// Never destroyed: its threads sleep until the process ends.
  WEFT_PROCESS_WIDE static ThreadPool& instance() {
    static auto* const pool = new ThreadPool(thread_count());
    return *pool;
  }

  [[nodiscard]] int threads() const { return threads_; }

  /// Ends the workers past `most` threads, for good.
  void keep_to(int most) {
    const std::scoped_lock lock(mutex_);
    threads_ = std::min<int>(threads_, most);
    ++round_;
    round_.notify_all();
  }

  void run(std::int64_t count, const Task& task, Dealing dealing = Dealing::in_order) {
    // The workers did not survive a fork, and another caller may have them.
    std::unique_lock lock(mutex_, std::defer_lock);
    if (count == 1 || ::getpid() != process_ || !lock.try_lock()) {
      for (std::int64_t number = 0; number != count; ++number) task(number);
      return;
    }
    task_ = &task;
    share_count_ = dealing == Dealing::in_shares ? threads() : 1;
    for (int k = 0; k != share_count_; ++k) {
      shares_[static_cast<std::size_t>(k)].next = count * k / share_count_;
      shares_[static_cast<std::size_t>(k)].end = count * (k + 1) / share_count_;
    }
    helpers_ = 0;
    ++round_;
    round_.notify_all();
    work(0);
    // Every task has been taken, so a worker that has not come yet is not waited for.
    for (unsigned helpers = helpers_ |= closed; helpers != closed; helpers = helpers_) await_change(helpers_, helpers);
  }

 private:
  explicit ThreadPool(int wanted) : threads_(wanted), shares_(new Share[static_cast<std::size_t>(wanted)]) {
    const DeferredInterrupts inherited;  // Interrupts are for the user's own threads.
    SmallVector<std::thread> workers;
    workers.reserve(static_cast<std::size_t>(wanted));
    try {
      for (int number = 1; number != wanted; ++number)
        ::pthread_setname_np(workers.push_back(std::thread(serve, this, number)).native_handle(), worker_name);
    } catch (const std::exception& error) {
      // Their stacks may have taken all that the process may map, so most of them end again.
      threads_ = 1 + static_cast<int>(workers.size()) / 4;
      static_cast<void>(
          std::fputs(format_text("weft: cpu uses {} threads, since it could not start {} (WEFT_THREADS): {}\n",
                                 threads(), wanted, error.what())
                         .c_str(),
                     stderr));
    }
    round_ = 1;
    round_.notify_all();
    for (std::size_t k = 0; k != workers.size(); ++k)
      static_cast<int>(k) + 1 < threads_ ? workers[k].detach() : workers[k].join();
  }

  /// Round 1 only says that the number of threads is settled.
  static void serve(ThreadPool* pool, int number) {
    const DefaultFloatMode mode;
    pool->round_.wait(0);
    for (unsigned round = 1; number < pool->threads_;) {
      await_change(pool->round_, round);
      round = pool->round_;
      unsigned helpers = pool->helpers_;
      while ((helpers & closed) == 0 && !pool->helpers_.compare_exchange_weak(helpers, helpers + 1)) {
      }
      if ((helpers & closed) != 0) continue;
      pool->work(number);
      if (--pool->helpers_ == closed) pool->helpers_.notify_one();
    }
  }

  /// To wake a thread takes longer than a small kernel does, so each polls for a while before it sleeps.
  static void await_change(const std::atomic<unsigned>& value, unsigned old) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
    while (value == old && std::chrono::steady_clock::now() < deadline) ::sched_yield();
    value.wait(old);
  }

  /// A thread that has finished its own share helps with the others.
  void work(int thread) {
    for (int k = 0; k != share_count_; ++k) {
      Share& share = shares_[static_cast<std::size_t>((thread + k) % share_count_)];
      for (std::int64_t number = 0; share.next < share.end && (number = share.next++) < share.end;) (*task_)(number);
    }
  }

  struct alignas(64) Share {
    std::atomic<std::int64_t> next{0};
    std::int64_t end = 0;
  };

  static constexpr unsigned closed = 1U << 31;

  std::atomic<int> threads_;
  Share* shares_;  // one for each thread
  int share_count_ = 1;
  pid_t process_ = ::getpid();
  std::mutex mutex_;
  const Task* task_ = nullptr;
  std::atomic<unsigned> round_{0};         // it wraps in a long-lived process
  std::atomic<unsigned> helpers_{closed};  // the workers that are in a round, and whether it is closed to more
};

}  // namespace weft::inline WEFT_ABI::detail
