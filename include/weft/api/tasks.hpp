// Coroutines that wait for streams, library handles and results without holding a thread.
#pragma once

#include <coroutine>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <utility>

#include "weft/api/buffer.hpp"

namespace weft::inline WEFT_ABI {

class Scheduler;

namespace detail {

/// An item of a circular list that is threaded through its items. A Link of its own stands for both ends of one.
struct Link {
  Link() = default;
  Link(const Link& /*unlisted*/) {}
  Link& operator=(const Link&) = delete;
  ~Link() = default;

  void append(Link& item) {
    item.previous = std::exchange(previous, &item);
    item.previous->next = &item;
    item.next = this;
  }
  void unlink() {
    previous->next = next;
    next->previous = previous;
    previous = next = this;
  }

  Link* previous = this;
  Link* next = this;
};

/// A suspended coroutine, and what it waits for.
struct Waiter : Link {
  /// Whether it waits for nothing but the device. It depends on the host's state alone, never on timing.
  std::function<bool()> can_settle;
  /// Waits for the device, and keeps the outcome for the coroutine.
  std::function<void()> settle;
  std::coroutine_handle<> coroutine = {};
};

/// The part of a Task's promise that does not depend on its result. A spawned task is in one of its scheduler's lists.
struct TaskFrame : Link {
  Scheduler* scheduler = nullptr;
  std::coroutine_handle<> self = {};
  std::coroutine_handle<> parent = {};  // the task that awaits this one; a spawned one has none
  std::uint64_t spawn_number = 0;
};

/// Resumes `next` in place of `suspended`, whose await_suspend is the caller. However long a chain of these grows, the
/// stack does not. A returned handle would promise the same, but GCC makes that a tail call only when it optimises.
WEFT_API void transfer(std::coroutine_handle<> suspended, std::coroutine_handle<> next) noexcept;

/// Passes control from a task that has ended to its parent, or else hands the task to its scheduler to destroy.
WEFT_API void leave_task(TaskFrame& frame, std::exception_ptr error) noexcept;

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
  struct promise_type : detail::Outcome<T>, detail::TaskFrame {  // NOLINT(readability-identifier-naming)
    struct Leave : std::suspend_always {
      void await_suspend(std::coroutine_handle<promise_type> ended) const noexcept {
        detail::leave_task(ended.promise(), ended.promise().error);
      }
    };

    Task get_return_object() {
      const auto coroutine = std::coroutine_handle<promise_type>::from_promise(*this);
      self = coroutine;
      return Task(coroutine);
    }
    std::suspend_always initial_suspend() const noexcept { return {}; }
    Leave final_suspend() const noexcept { return {}; }
    void unhandled_exception() { this->error = std::current_exception(); }
  };

  Task(Task&& other) noexcept : coroutine_(std::exchange(other.coroutine_, nullptr)) {}
  Task& operator=(Task&&) = delete;
  ~Task() {
    if (coroutine_) coroutine_.destroy();
  }

  [[nodiscard]] bool await_ready() const {
    if (!coroutine_ || coroutine_.promise().parent)
      detail::throw_error<LifetimeError>("a Task was used after it was moved from or awaited");
    return false;
  }
  template <class Promise>
  void await_suspend(std::coroutine_handle<Promise> parent) {
    coroutine_.promise().scheduler = parent.promise().scheduler;
    coroutine_.promise().parent = parent;
    detail::transfer(parent, coroutine_);
  }
  /// The coroutine's parameters, which may be leases, are destroyed here and not with the Task.
  T await_resume() {
    const Task ended(std::move(*this));
    return ended.coroutine_.promise().take();
  }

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
  virtual WEFT_API ~Scheduler();

  /// A task is destroyed as soon as it ends, with its parameters.
  WEFT_API void spawn(Task<> task);

  /// Returns when every task has ended, and then throws the error of the first that failed. If those that are left all
  /// wait for leases that none will return, they are destroyed and it throws a LifetimeError.
  WEFT_API void run();

  WEFT_API void weft_suspend(detail::Waiter& waiter);
  WEFT_API void weft_finish(detail::TaskFrame& task, std::exception_ptr error) noexcept;

 protected:
  virtual void resume(std::coroutine_handle<> coroutine) { coroutine.resume(); }
  /// Waits until each coroutine that was resumed has suspended or ended.
  virtual void join() {}

 private:
  WEFT_API bool step();
  /// Returns how many there were.
  WEFT_API std::size_t destroy_tasks();

  std::mutex mutex_;
  detail::Link fresh_, started_;  // of TaskFrames
  detail::Link waiters_;
  std::uint64_t spawned_ = 0;
  std::exception_ptr error_;  // of the task that was spawned first, among those that have failed
  std::uint64_t error_number_ = 0;
};

namespace detail {

template <class T>
class [[nodiscard]] Awaitable {
 public:
  Awaitable(std::function<bool()> can_settle, std::function<T()> settle)
      : waiter_{{}, std::move(can_settle), {}}, settle_(std::move(settle)) {}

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

WEFT_API detail::Awaitable<void> operator co_await(const Completion& completion);

/// As `synchronize`, in a Task.
template <class B>
detail::Awaitable<B> operator co_await(Pending<B>&& pending) {
  return {[] { return true; },
          [array = pending.weft_take()]() mutable {
            return weft::synchronize(Pending<B>(detail::Adopt{}, std::move(array)));
          }};
}

}  // namespace weft::inline WEFT_ABI

#ifndef WEFT_COMPILED
#include "weft/api/tasks.ipp"
#endif
