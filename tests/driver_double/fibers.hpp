// Runs a grid on the host: one block after another, with a fiber for each thread.
#pragma once

#include <ucontext.h>

#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "driver_double/shim.hpp"

namespace driver_double {

/// A broken contract ends the test at once, since weft might otherwise swallow an error code.
[[noreturn]] inline void violation(const std::string& what) {
  static_cast<void>(std::fprintf(stderr, "driver double: %s\n", what.c_str()));
  std::abort();
}

class Grid {
 public:
  static void run(const DoubleKernel& kernel, void** arguments, unsigned blocks, unsigned threads) {
    Grid& grid = instance();
    grid.kernel_ = &kernel;
    grid.arguments_ = arguments;
    grid.threads_ = threads;
    grid.state_.blocks.x = blocks;
    while (grid.fibers_.size() < threads) grid.add_fiber();
    // Last first, since nothing says that blocks start in order.
    for (unsigned block = blocks; block-- != 0;) grid.run_block(block);
  }

 private:
  static constexpr std::size_t stack_bytes = 512 << 10;
  static constexpr int max_passes = 2'000'000;

  // Switching by _setjmp and _longjmp makes no system call; ucontext only starts each fiber.
  struct Fiber {
    std::jmp_buf place;
    ucontext_t start;
    bool started = false, running = false;
    const unsigned* watched = nullptr;  // it sleeps while this holds `asleep_at`
    unsigned asleep_at = 0;
  };

  struct Meeting {
    unsigned arrived = 0, round = 0;
    std::array<std::array<unsigned long long, 32>, 2> values{};
  };

  static Grid& instance() {
    static Grid* const grid = new Grid;
    return *grid;
  }

  void add_fiber() {
    Fiber& fiber = *fibers_.emplace_back(std::make_unique<Fiber>());
    getcontext(&fiber.start);
    fiber.start.uc_stack = {std::malloc(stack_bytes), 0, stack_bytes};
    makecontext(&fiber.start, &serve, 0);
  }

  static void serve() {
    for (Grid& grid = instance();;) {
      grid.kernel_->run(&grid.state_, grid.arguments_);
      grid.current().running = false;
      yield();
    }
  }

  Fiber& current() { return *fibers_[state_.thread.x]; }

  [[gnu::noinline]] void resume(Fiber& fiber) {
    if (_setjmp(scheduler_) != 0) return;
    if (!std::exchange(fiber.started, true)) setcontext(&fiber.start);
    _longjmp(fiber.place, 1);
  }

  void run_block(unsigned block) {
    state_.block.x = block;
    for (unsigned thread = 0; thread != threads_; ++thread) fibers_[thread]->running = true;
    for (int pass = 0, alive = 1; alive != 0; ++pass) {
      alive = 0;
      bool progress = false;
      for (unsigned thread = 0; thread != threads_; ++thread) {
        Fiber& fiber = *fibers_[state_.thread.x = thread];
        alive += fiber.running ? 1 : 0;
        if (!fiber.running || (fiber.watched != nullptr && *fiber.watched == fiber.asleep_at)) continue;
        fiber.watched = nullptr;
        progress = true;
        resume(fiber);
      }
      if ((alive != 0 && !progress) || pass == max_passes) violation("a kernel deadlocked");
    }
  }

  static void yield() {
    if (_setjmp(instance().current().place) == 0) _longjmp(instance().scheduler_, 1);
  }

  static void meet(Meeting& meeting, unsigned expected) {
    if (++meeting.arrived == expected) {
      meeting.arrived = 0;
      ++meeting.round;
      return;
    }
    instance().current().watched = &meeting.round;
    instance().current().asleep_at = meeting.round;
    yield();
  }

  static void barrier() { meet(instance().block_, instance().threads_); }

  static const unsigned long long* exchange(unsigned mask, unsigned long long value) {
    const unsigned thread = instance().state_.thread.x;
    if ((mask >> thread % 32 & 1) == 0) violation("a lane is not in its own mask");
    Meeting& warp = instance().warps_[thread / 32];
    auto& values = warp.values[warp.round % 2];
    values[thread % 32] = value;
    meet(warp, static_cast<unsigned>(__builtin_popcount(mask)));
    return values.data();
  }

  DoubleThread state_{{}, {}, {}, barrier, yield, exchange};
  const DoubleKernel* kernel_ = nullptr;
  void** arguments_ = nullptr;
  unsigned threads_ = 0;
  std::vector<std::unique_ptr<Fiber>> fibers_;
  std::jmp_buf scheduler_{};
  Meeting block_;
  std::array<Meeting, 32> warps_;
};

}  // namespace driver_double
