// Runs one block of a hand-written kernel whose threads wait for one another. Each is a coroutine, and they take turns.
#pragma once

#include <fmt/format.h>

#include <sched.h>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "weft/core/fault.hpp"
#include "weft/kernel/meeting.hpp"
#include "weft/runtime/system.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

class CooperativeKernel {
 public:
  CooperativeKernel(void* library, const Kernel& kernel)
      : title_(*kernel.title),
        threads_(static_cast<std::size_t>(kernel.threads)),
        shared_bytes_(static_cast<std::size_t>(kernel.shared_offsets().back())) {
    load_symbol(library, kernel.name.c_str(), start_);
    load_symbol(library, "weft_resume", resume_);
    load_symbol(library, "weft_destroy", destroy_);
  }

  void run_block(const Bits* values, std::int64_t block, std::int64_t blocks) const {
    std::vector<Request> requests(threads_ + warp_size);
    std::vector<Bits> shared(shared_bytes_ / sizeof(Bits));
    std::vector<std::unique_ptr<void, void (*)(void*)>> frames;
    std::vector<Warp> warps((threads_ + warp_size - 1) / warp_size);
    frames.reserve(threads_);
    for (std::size_t thread = 0; thread != threads_; ++thread) {
      frames.emplace_back(start_(values, block, blocks, static_cast<int>(thread), &requests[thread], shared.data()),
                          destroy_);
      warps[thread / warp_size].ready = warps[thread / warp_size].alive |= 1U << thread % warp_size;
    }
    for (bool going = true; going;) {
      bool ran = false;
      bool paused = false;
      for (std::size_t first = 0; first < threads_; first += warp_size) {
        Warp& warp = warps[first / warp_size];
        ran = ran || warp.ready != 0;
        for_each_lane(std::exchange(warp.ready, 0), [&](std::size_t lane) {
          if (!resume_(frames[first + lane].get())) return static_cast<void>(warp.alive &= ~(1U << lane));
          const Code code = requests[first + lane].code;
          if (code != Code::barrier) (code == Code::pause ? warp.ready : warp.meeting) |= 1U << lane;
        });
        paused = paused || warp.ready != 0;
        hold_meetings(warp, &requests[first]);
      }
      if (paused) ::sched_yield();
      going = ran || pass_barrier(warps, std::span(requests).first(threads_));
    }
  }

 private:
  /// A lane that is alive, and neither ready nor meeting, is at a barrier.
  struct Warp {
    LaneMask alive = 0, ready = 0, meeting = 0;
  };

  [[noreturn]] void report(const std::string& what) const {
    throw KernelError(fmt::format("in kernel \"{}\": {}; the simulator can say where", title_, what));
  }

  void hold_meetings(Warp& warp, Request* requests) const try {
    const LaneMask answered = Meetings(requests).hold(warp.meeting, warp.alive);
    warp.meeting &= ~answered;
    warp.ready |= answered;
  } catch (const Meetings::Misuse& misuse) {
    report(fmt::format("a bad mask: lane {} {}", misuse.lane, misuse.what));
  }

  /// Returns false if every thread has ended.
  bool pass_barrier(std::vector<Warp>& warps, std::span<Request> requests) const {
    std::size_t alive = 0;
    for (Warp& warp : warps) {
      if (warp.meeting != 0) report("a bad mask: lanes wait for others that do not arrive with the same mask");
      alive += static_cast<std::size_t>(std::popcount(warp.ready = warp.alive));
    }
    if (alive == 0) return false;
    Bits count = 0;
    for (const Request& request : requests) {
      if (alive != threads_ || request.operand != requests[0].operand)
        report("a divergent barrier: not all threads of a block reach it");
      count += request.value;
    }
    for (Request& request : requests) request.value = count;
    return true;
  }

  std::string title_;
  std::size_t threads_, shared_bytes_;
  void* (*start_)(const Bits*, std::int64_t, std::int64_t, int, Request*, void*) = nullptr;
  bool (*resume_)(void*) = nullptr;
  void (*destroy_)(void*) = nullptr;
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
