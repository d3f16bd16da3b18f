// Runs one block of a hand-written kernel whose threads wait for one another. Each is a coroutine, and they take turns.
#pragma once

#include <sched.h>
#include <memory>
#include <span>
#include <string>

#include "weft/core/fault.hpp"
#include "weft/kernel/warp_collectives.hpp"
#include "weft/runtime/system.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

class CooperativeKernel {
 public:
  CooperativeKernel(void* library, const Kernel& kernel, const std::string& symbol)
      : title_(*kernel.title),
        threads_(static_cast<std::size_t>(kernel.threads)),
        shared_bytes_(static_cast<std::size_t>(kernel.shared_offsets().back())) {
    load_symbol(library, symbol.c_str(), start_);
    load_symbol(library, "weft_resume", resume_);
    load_symbol(library, "weft_destroy", destroy_);
  }

  void run_block(const Bits* values, std::int64_t block, std::int64_t blocks) const {
    SmallVector<Request> requests(threads_ + warp_size);
    SmallVector<Bits> shared(shared_bytes_ / sizeof(Bits));
    SmallVector<Coroutine> frames;
    SmallVector<Warp> warps((threads_ + warp_size - 1) / warp_size);
    frames.reserve(threads_);
    for (std::size_t thread = 0; thread != threads_; ++thread) {
      frames.push_back(
          {start_(values, block, blocks, static_cast<int>(thread), &requests[thread], shared.data()), destroy_});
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
          if (code != Code::barrier) (code == Code::pause ? warp.ready : warp.waiting) |= 1U << lane;
        });
        paused = paused || warp.ready != 0;
        complete_collectives(warp, &requests[first]);
      }
      if (paused) ::sched_yield();
      going = ran || pass_barrier(warps, std::span(requests).first(threads_));
    }
  }

 private:
  using Coroutine = std::unique_ptr<void, void (*)(void*)>;

  /// A lane that is alive, and neither ready nor waiting at a warp collective, is at a barrier.
  struct Warp {
    LaneMask alive = 0, ready = 0, waiting = 0;
  };

  [[noreturn]] void report(const std::string& what) const {
    throw_error<KernelError>("in kernel \"{}\": {}; the simulator can say where", title_, what);
  }

  void complete_collectives(Warp& warp, Request* requests) const try {
    const LaneMask answered = WarpCollectives(requests).complete(warp.waiting, warp.alive);
    warp.waiting &= ~answered;
    warp.ready |= answered;
  } catch (const WarpCollectives::Misuse& misuse) {
    report(format_text("a bad mask: lane {} {}", misuse.lane, misuse.what));
  }

  /// Returns false if every thread has ended.
  bool pass_barrier(SmallVector<Warp>& warps, std::span<Request> requests) const {
    std::size_t alive = 0;
    for (Warp& warp : warps) {
      if (warp.waiting != 0) report("a bad mask: lanes wait for others that do not arrive with the same mask");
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
