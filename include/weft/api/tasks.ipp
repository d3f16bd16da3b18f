// Defines the functions of tasks.hpp that are not templates.
#pragma once

#include "weft/api/tasks.hpp"

namespace weft::inline WEFT_ABI {

namespace detail {

/// The innermost loop of `transfer` on this thread.
struct Trampoline {
  std::coroutine_handle<> running, next;
  static inline thread_local Trampoline* innermost = nullptr;
};

WEFT_API void transfer(std::coroutine_handle<> suspended, std::coroutine_handle<> next) noexcept {
  if (Trampoline::innermost != nullptr && Trampoline::innermost->running == suspended) {
    Trampoline::innermost->next = next;
    return;
  }
  Trampoline loop{{}, next};
  Trampoline* const outer = std::exchange(Trampoline::innermost, &loop);
  while ((loop.running = std::exchange(loop.next, {}))) loop.running.resume();
  Trampoline::innermost = outer;
}

WEFT_API void leave_task(TaskFrame& frame, std::exception_ptr error) noexcept {
  if (frame.parent) return transfer(frame.self, frame.parent);
  frame.scheduler->weft_finish(frame, std::move(error));
}

}  // namespace detail

WEFT_API Scheduler::~Scheduler() { destroy_tasks(); }

WEFT_API void Scheduler::spawn(Task<> task) {
  static_cast<void>(task.await_ready());
  detail::TaskFrame& frame = std::exchange(task.coroutine_, nullptr).promise();
  const std::scoped_lock lock(mutex_);
  frame.scheduler = this;
  frame.spawn_number = spawned_++;
  fresh_.append(frame);
}

WEFT_API void Scheduler::run() {
  while (step() || (join(), step())) {
  }
  const std::size_t stuck = destroy_tasks();
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  if (stuck != 0) detail::throw_error<LifetimeError>("{} tasks wait for leases that no task will return", stuck);
}

WEFT_API void Scheduler::weft_suspend(detail::Waiter& waiter) {
  const std::scoped_lock lock(mutex_);
  waiters_.append(waiter);
}

WEFT_API void Scheduler::weft_finish(detail::TaskFrame& task, std::exception_ptr error) noexcept {
  std::unique_lock lock(mutex_);
  task.unlink();
  if (error && (!error_ || task.spawn_number < error_number_)) {
    error_ = std::move(error);
    error_number_ = task.spawn_number;
  }
  lock.unlock();
  std::coroutine_handle<>(task.self).destroy();
}

// New tasks go first, so that they queue their work before the host waits for any.
WEFT_API bool Scheduler::step() {
  std::unique_lock lock(mutex_);
  if (fresh_.next != &fresh_) {
    auto& task = static_cast<detail::TaskFrame&>(*fresh_.next);
    task.unlink();
    started_.append(task);
    lock.unlock();
    resume(task.self);
    return true;
  }
  for (detail::Link* link = waiters_.next; link != &waiters_; link = link->next) {
    auto& waiter = static_cast<detail::Waiter&>(*link);
    if (!waiter.can_settle()) continue;
    waiter.unlink();
    lock.unlock();
    waiter.settle();
    resume(waiter.coroutine);
    return true;
  }
  return false;
}

WEFT_API std::size_t Scheduler::destroy_tasks() {
  waiters_.previous = waiters_.next = &waiters_;
  std::size_t count = 0;
  for (detail::Link* const tasks : {&started_, &fresh_}) {
    for (; tasks->next != tasks; ++count) {
      auto& task = static_cast<detail::TaskFrame&>(*tasks->next);
      task.unlink();
      std::coroutine_handle<>(task.self).destroy();
    }
  }
  return count;
}

WEFT_API detail::Awaitable<void> operator co_await(const Completion& completion) {
  return {[] { return true; }, [completion] { completion.wait(); }};
}

}  // namespace weft::inline WEFT_ABI
