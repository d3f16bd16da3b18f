// Locks that survive a fork.
//
// A child has only the thread that forked, so it would wait for ever for a lock that another thread held, and what that
// lock guarded might be half changed. So a fork waits until no thread holds a Mutex.
#pragma once

#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <mutex>

#include "weft/core/config.hpp"

namespace weft::inline WEFT_ABI::detail {

class ForkGate {
 public:
  /// While one lives, no other thread forks. They nest.
  class Pass {
   public:
    Pass() { enter(); }
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;
    ~Pass() { leave(); }
  };

  /// Must be called once in a process, before it can have a second thread in weft.
  static void install() {
    ::pthread_atfork(
        close, [] { is_closed = false; },
        [] {
          threads_inside = depth != 0 ? 1 : 0;
          ++forks;
          is_closed = false;
        });
  }

  [[gnu::noinline]] static void enter() {
    if (depth++ != 0) return;
    while (++threads_inside, is_closed) {
      --threads_inside;
      while (is_closed) ::sched_yield();
    }
  }

  [[gnu::noinline]] static void leave() {
    if (--depth == 0) --threads_inside;
  }

  /// Differs between a process and each of its ancestors, and is never 0.
  static unsigned generation() { return forks + 1; }

 private:
  static void close() {
    while (is_closed.exchange(true)) ::sched_yield();
    while (threads_inside != (depth != 0 ? 1 : 0)) ::sched_yield();
  }

  WEFT_PROCESS_WIDE static inline std::atomic<int> threads_inside{0};
  WEFT_PROCESS_WIDE static inline std::atomic<bool> is_closed{false};
  WEFT_PROCESS_WIDE static inline std::atomic<unsigned> forks{0};
  WEFT_PROCESS_WIDE static inline thread_local int depth = 0;
};

/// Its holder must not wait for another thread that may yet have to take one.
template <class Plain>
class GatedMutex {
 public:
  [[gnu::noinline]] void lock() {
    ForkGate::enter();
    mutex_.lock();
  }
  [[gnu::noinline]] void unlock() {
    mutex_.unlock();
    ForkGate::leave();
  }

 private:
  Plain mutex_;
};

using Mutex = GatedMutex<std::mutex>;
using RecursiveMutex = GatedMutex<std::recursive_mutex>;

/// Keeps threads from repeating one another's long work, such as a compile. A fork does not wait for it, and the child
/// finds it free. So it guards no data: the holder publishes its result under a Mutex.
class WorkLock {
 public:
  void lock() {
    const unsigned own = ForkGate::generation();
    while (holder_.exchange(own) == own) holder_.wait(own);
  }
  void unlock() {
    holder_ = 0;
    holder_.notify_all();
  }

 private:
  std::atomic<unsigned> holder_{0};  // the generation of the process whose thread holds it
};

}  // namespace weft::inline WEFT_ABI::detail
