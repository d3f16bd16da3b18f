// Runs a grid on the host: one block after another, with a fiber for each thread.
#pragma once

#include <ucontext.h>

#include <array>
#include <csetjmp>
#include <cstdlib>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "driver_double/hardware.hpp"
#include "driver_double/shim.hpp"

namespace driver_double {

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
    unsigned arrived = 0, round = 0;  // for a warp, `arrived` is a mask
    std::array<std::array<unsigned long long, 33>, 2> values{};
  };

  struct Warp {
    unsigned alive = 0;
    std::map<unsigned, Meeting> meetings;  // by mask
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
      Warp& warp = grid.warps_[grid.state_.thread.x / 32];
      warp.alive &= ~(1U << grid.state_.thread.x % 32);
      for (auto& [mask, meeting] : warp.meetings) try_to_close(meeting, mask & warp.alive);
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
    for (unsigned thread = 0; thread != threads_; ++thread) {
      fibers_[thread]->running = true;
      warps_[thread / 32].alive |= 1U << thread % 32;
    }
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

  static bool try_to_close(Meeting& meeting, unsigned expected) {
    if (meeting.arrived != expected || expected == 0) return false;
    meeting.values[meeting.round++ % 2][32] = std::exchange(meeting.arrived, 0);
    return true;
  }

  static void meet(Meeting& meeting, unsigned expected) {
    if (try_to_close(meeting, expected)) return;
    instance().current().watched = &meeting.round;
    instance().current().asleep_at = meeting.round;
    yield();
  }

  static int barrier(int test) {
    Meeting& block = instance().block_;
    unsigned long long& count = block.values[block.round % 2][0];
    count = (block.arrived++ == 0 ? 0 : count) + static_cast<unsigned>(test);
    meet(block, instance().threads_);
    return static_cast<int>(count);
  }

  static const unsigned long long* exchange(unsigned mask, unsigned long long value) {
    const unsigned thread = instance().state_.thread.x;
    if ((mask >> thread % 32 & 1) == 0) violation("a lane is not in its own mask");
    Warp& warp = instance().warps_[thread / 32];
    Meeting& meeting = warp.meetings[mask];
    auto& values = meeting.values[meeting.round % 2];
    values[thread % 32] = value;
    meeting.arrived |= 1U << thread % 32;
    meet(meeting, mask & warp.alive);
    return values.data();
  }

  DoubleThread state_{{}, {}, {}, barrier, yield, exchange};
  const DoubleKernel* kernel_ = nullptr;
  void** arguments_ = nullptr;
  unsigned threads_ = 0;
  std::vector<std::unique_ptr<Fiber>> fibers_;
  std::jmp_buf scheduler_{};
  Meeting block_;
  std::array<Warp, 32> warps_;
};

}  // namespace driver_double
