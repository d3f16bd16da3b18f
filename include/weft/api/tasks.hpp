// Coroutines that wait for streams, library handles and results without holding a thread.
#pragma once

#include <algorithm>
#include <coroutine>
#include <deque>
#include <exception>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <utility>

#include "weft/api/buffer.hpp"

namespace weft::inline WEFT_ABI {

class Scheduler;

namespace detail {

/// A suspended coroutine, and what it waits for.
struct Waiter {
  /// Whether it waits for nothing but the device. It depends on the host's state alone, never on timing.
  std::function<bool()> can_settle;
  /// Waits for the device, and keeps the outcome for the coroutine.
  std::function<void()> settle;
  std::coroutine_handle<> coroutine = {};
};

/// A value or an error.
template <class T>
struct Outcome {
  std::optional<T> value;
  std::exception_ptr error;

  void return_value(T result) { value.emplace(std::move(result)); }
  T take() {
    if (error) std::rethrow_exception(error);
    return std::move(*value);
  }
};

template <>
struct Outcome<void> {
  std::exception_ptr error;

  void return_void() const {}
  void take() const {
    if (error) std::rethrow_exception(error);
  }
};

}  // namespace detail

/// A coroutine that starts when it is spawned on a Scheduler, or awaited by another Task.
template <class T = void>
class [[nodiscard]] Task {
 public:
  struct promise_type : detail::Outcome<T> {  // NOLINT(readability-identifier-naming)
    Scheduler* scheduler = nullptr;
    std::coroutine_handle<> parent = std::noop_coroutine();

    struct ResumeParent : std::suspend_always {
      std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> self) const noexcept {
        return self.promise().parent;
      }
    };

    Task get_return_object() { return Task(std::coroutine_handle<promise_type>::from_promise(*this)); }
    std::suspend_always initial_suspend() const noexcept { return {}; }
    ResumeParent final_suspend() const noexcept { return {}; }
    void unhandled_exception() { this->error = std::current_exception(); }
  };

  Task(Task&& other) noexcept : coroutine_(std::exchange(other.coroutine_, nullptr)) {}
  Task& operator=(Task&&) = delete;
  ~Task() {
    if (coroutine_) coroutine_.destroy();
  }

  [[nodiscard]] bool await_ready() const {
    if (!coroutine_ || coroutine_.done()) throw LifetimeError("a Task was used after it was moved from or awaited");
    return false;
  }
  template <class Promise>
  std::coroutine_handle<> await_suspend(std::coroutine_handle<Promise> parent) {
    coroutine_.promise().scheduler = parent.promise().scheduler;
    coroutine_.promise().parent = parent;
    return coroutine_;
  }
  T await_resume() { return coroutine_.promise().take(); }

 private:
  friend class Scheduler;
  explicit Task(std::coroutine_handle<promise_type> coroutine) : coroutine_(coroutine) {}

  std::coroutine_handle<promise_type> coroutine_;
};

/// Runs Tasks on the thread that calls `run`, in an order that depends only on the program. The driver never calls
/// back: `run` itself waits for the device, so an error there reaches every task that waits.
class Scheduler {
 public:
  Scheduler() = default;
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  virtual ~Scheduler() = default;

  void spawn(Task<> task) {
    static_cast<void>(task.await_ready());
    const std::scoped_lock lock(mutex_);
    task.coroutine_.promise().scheduler = this;
    fresh_.push_back(tasks_.emplace_back(std::move(task)).coroutine_);
  }

  /// Returns when every task has ended, and then throws the error of the first that failed. If those that are left all
  /// wait for leases that none will return, they are destroyed and it throws a LifetimeError.
  void run() {
    while (step() || (join(), step())) {
    }
    const std::size_t stuck = std::exchange(waiters_, {}).size();
    for (Task<>& task : std::exchange(tasks_, {})) task.coroutine_.promise().take();
    if (stuck != 0) throw LifetimeError(fmt::format("{} tasks wait for leases that no task will return", stuck));
  }

  void weft_suspend(detail::Waiter& waiter) {
    const std::scoped_lock lock(mutex_);
    waiters_.push_back(&waiter);
  }

 protected:
  virtual void resume(std::coroutine_handle<> coroutine) { coroutine.resume(); }
  /// Waits until each coroutine that was resumed has suspended or ended.
  virtual void join() {}

 private:
  /// New tasks go first, so that they queue their work before the host waits for any.
  bool step() {
    std::unique_lock lock(mutex_);
    if (!fresh_.empty()) {
      const std::coroutine_handle<> next = fresh_.front();
      fresh_.pop_front();
      lock.unlock();
      resume(next);
      return true;
    }
    const auto found = std::find_if(waiters_.begin(), waiters_.end(),
                                    [](const detail::Waiter* waiter) { return waiter->can_settle(); });
    if (found == waiters_.end()) return false;
    const detail::Waiter& waiter = **found;
    waiters_.erase(found);
    lock.unlock();
    waiter.settle();
    resume(waiter.coroutine);
    return true;
  }

  std::mutex mutex_;
  std::list<Task<>> tasks_;
  std::deque<std::coroutine_handle<>> fresh_;
  std::list<detail::Waiter*> waiters_;
};

namespace detail {

template <class T>
class [[nodiscard]] Awaitable {
 public:
  Awaitable(std::function<bool()> can_settle, std::function<T()> settle)
      : waiter_{std::move(can_settle), {}}, settle_(std::move(settle)) {}

  [[nodiscard]] bool await_ready() const { return false; }

  template <class Promise>
  void await_suspend(std::coroutine_handle<Promise> coroutine) {
    waiter_.coroutine = coroutine;
    waiter_.settle = [this] {
      try {
        if constexpr (std::is_void_v<T>) {
          settle_();
        } else {
          outcome_.return_value(settle_());
        }
      } catch (...) {
        outcome_.error = std::current_exception();
      }
    };
    coroutine.promise().scheduler->weft_suspend(waiter_);
  }

  T await_resume() { return outcome_.take(); }

 private:
  Waiter waiter_;
  std::function<T()> settle_;
  Outcome<T> outcome_;
};

}  // namespace detail

inline detail::Awaitable<void> operator co_await(const Completion& completion) {
  return {[] { return true; }, [completion] { completion.wait(); }};
}

/// As `synchronize`, in a Task.
template <class B>
detail::Awaitable<B> operator co_await(Pending<B>&& pending) {
  return {[] { return true; },
          [array = pending.weft_take()]() mutable {
            return weft::synchronize(Pending<B>(detail::Adopt{}, std::move(array)));
          }};
}

}  // namespace weft::inline WEFT_ABI
