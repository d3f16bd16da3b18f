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
#include "weft/core/mutex.hpp"
#include "weft/runtime/control_group.hpp"
#include "weft/runtime/system.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The cores that the process may use. An OpenMP that binds threads has narrowed this thread to one of its places, and
/// those together are what the process was given.
inline cpu_set_t allowed_cores() {
  cpu_set_t allowed{};
  ::sched_getaffinity(0, sizeof allowed, &allowed);
  const auto places = reinterpret_cast<int (*)()>(::dlsym(RTLD_DEFAULT, "omp_get_num_places"));
  const auto size_of_place = reinterpret_cast<int (*)(int)>(::dlsym(RTLD_DEFAULT, "omp_get_place_num_procs"));
  const auto list_place = reinterpret_cast<void (*)(int, int*)>(::dlsym(RTLD_DEFAULT, "omp_get_place_proc_ids"));
  // Asking would start an OpenMP that has not started yet, so it is asked only if it has been told to bind.
  const bool binds = is_switched_on("OMP_PROC_BIND") || environment("OMP_PLACES") || environment("GOMP_CPU_AFFINITY") ||
                     environment("KMP_AFFINITY");
  if (!binds || places == nullptr || size_of_place == nullptr || list_place == nullptr) return allowed;
  for (int place = 0, count = places(); place < count; ++place) {
    SmallVector<int> cores(static_cast<std::size_t>(size_of_place(place)));
    list_place(place, cores.data());
    for (const int core : cores) CPU_SET(static_cast<std::size_t>(core), &allowed);
  }
  return allowed;
}

inline int thread_count() {
  if (const auto text = environment("WEFT_THREADS")) {
    const auto count = parse_number(*text, 1, 4096);
    if (!count) throw_error<DeviceError>("WEFT_THREADS is \"{}\", but must be a number from 1 to 4096", *text);
    return static_cast<int>(*count);
  }
  const cpu_set_t allowed = allowed_cores();
  // The set is empty on a machine with more cores than it can hold.
  const auto cores = CPU_COUNT(&allowed) != 0 ? static_cast<unsigned>(CPU_COUNT(&allowed))
                                              : std::max(1U, std::thread::hardware_concurrency());
  return static_cast<int>(std::min<std::uint64_t>(cores, ControlGroup().cores()));
}

class ThreadPool {
 public:
  /// It gets its number, and memory that no other task is using.
  using Task = FunctionRef<void(std::int64_t, void*)>;

  enum class Dealing : std::uint8_t {
    in_order,   // Tasks start in the order of their numbers, so one may wait for an earlier one.
    in_shares,  // Each thread starts on a share of its own, and so finds in its cache what it left there the last time.
  };

  /// What the system calls its threads.
  static constexpr const char* worker_name = "weft-worker";

  /// Never destroyed: its threads sleep until the process ends. They do not survive a fork, so a child starts its own.
  WEFT_PROCESS_WIDE static ThreadPool& instance() {
    static std::atomic<ThreadPool*> latest{nullptr};
    static Mutex starting;
    const pid_t process = ::getpid();
    if (ThreadPool* const pool = latest; pool != nullptr && pool->process_ == process) return *pool;
    const std::scoped_lock lock(starting);
    if (const ThreadPool* const old = latest; old == nullptr || old->process_ != process)
      latest = new ThreadPool(old != nullptr ? std::min(old->threads(), thread_count()) : thread_count(), old);
    return *latest;
  }

  [[nodiscard]] int threads() const { return threads_; }

  /// Ends the workers past `most` threads, for good.
  void keep_to(int most) {
    const std::scoped_lock lock(mutex_);
    threads_ = std::min<int>(threads_, most);
    ++round_;
    round_.notify_all();
  }

  void run(std::int64_t count, FunctionRef<void(std::int64_t)> task) {
    run(
        count, 0, [&](std::int64_t number, void* /*memory*/) { task(number); }, Dealing::in_order);
  }

  /// Each task gets `bytes` of memory, which starts on a cache line.
  void run(std::int64_t count, std::size_t bytes, const Task& task, Dealing dealing) {
    // Another caller may have the workers.
    std::unique_lock lock(mutex_, std::defer_lock);
    if (count == 1 || !lock.try_lock()) {
      Room own;
      own.reserve(bytes, 1);
      for (std::int64_t number = 0; number != count; ++number) task(number, own.of(0));
      return;
    }
    room_.reserve(bytes, threads());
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
  /// Memory for each of some threads, whose number must not grow.
  class Room {
   public:
    void reserve(std::size_t bytes, int threads) {
      if (bytes <= pitch_) return;
      const std::size_t pitch = (bytes + line - 1) / line * line;
      const std::size_t total = pitch * static_cast<std::size_t>(threads) + line;
      std::byte* const larger = new (std::nothrow) std::byte[total];
      if (larger == nullptr) throw_error<OutOfMemory>("the host has no room for a kernel's {} bytes of tiles", total);
      memory_.reset(larger);
      first_ = larger + (line - reinterpret_cast<std::uintptr_t>(larger) % line);
      pitch_ = pitch;
    }

    [[nodiscard]] void* of(int thread) const { return first_ + pitch_ * static_cast<std::size_t>(thread); }

   private:
    static constexpr std::size_t line = 64;

    std::unique_ptr<std::byte[]> memory_;
    std::byte* first_ = nullptr;
    std::size_t pitch_ = 0;
  };

  ThreadPool(int wanted, const ThreadPool* inherited_pool)
      : threads_(wanted), shares_(new Share[static_cast<std::size_t>(wanted)]), parents_(inherited_pool) {
    const cpu_set_t cores = allowed_cores();
    const DeferredInterrupts inherited;  // Interrupts are for the user's own threads.
    SmallVector<std::thread> workers;
    workers.reserve(static_cast<std::size_t>(wanted));
    try {
      for (int number = 1; number != wanted; ++number) {
        const pthread_t worker = workers.push_back(std::thread(serve, this, number)).native_handle();
        ::pthread_setname_np(worker, worker_name);
        ::pthread_setaffinity_np(worker, sizeof cores, &cores);
      }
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
      // One that `keep_to` has just dismissed has no room.
      if (number < pool->threads_) pool->work(number);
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
      for (std::int64_t number = 0; share.next < share.end && (number = share.next++) < share.end;)
        (*task_)(number, room_.of(thread));
    }
  }

  struct alignas(64) Share {
    std::atomic<std::int64_t> next{0};
    std::int64_t end = 0;
  };

  static constexpr unsigned closed = 1U << 31;

  std::atomic<int> threads_;
  Share* shares_;                               // one for each thread
  [[maybe_unused]] const ThreadPool* parents_;  // so that a leak checker still finds it
  Room room_;
  int share_count_ = 1;
  pid_t process_ = ::getpid();
  std::mutex mutex_;
  const Task* task_ = nullptr;
  std::atomic<unsigned> round_{0};         // it wraps in a long-lived process
  std::atomic<unsigned> helpers_{closed};  // the workers that are in a round, and whether it is closed to more
};

}  // namespace weft::inline WEFT_ABI::detail
