// A warp's registers, and which of its lanes are where in the code.
//
// Lanes that branch apart form groups, which run one at a time and meet again only where the code says so: at a
// convergence barrier (BSYNC), at a WARPSYNC, or at the block's barrier.
#pragma once

#include <bit>
#include <concepts>
#include <deque>
#include <utility>

#include "machine_code/cubin.hpp"

namespace machine_code {

inline constexpr unsigned warp_size = 32;

using LaneMask = std::uint32_t;
inline constexpr LaneMask all_lanes = ~LaneMask{0};

template <class T>
using PerLane = std::array<T, warp_size>;

inline bool contains(LaneMask lanes, unsigned lane) { return (lanes >> lane & 1) != 0; }
inline unsigned first_lane(LaneMask lanes) { return static_cast<unsigned>(std::countr_zero(lanes)); }

template <std::invocable<unsigned> F>
void for_each_lane(LaneMask lanes, F f) {
  for (; lanes != 0; lanes &= lanes - 1) f(first_lane(lanes));
}

template <std::invocable<unsigned> F>
auto tabulate(F f) {
  PerLane<decltype(f(0U))> values;
  for (unsigned lane = 0; lane != warp_size; ++lane) values[lane] = f(lane);
  return values;
}

template <std::predicate<unsigned> F>
LaneMask lanes_where(F test) {
  LaneMask lanes = 0;
  for (unsigned lane = 0; lane != warp_size; ++lane) lanes |= LaneMask{test(lane)} << lane;
  return lanes;
}

template <class T>
LaneMask lanes_holding(const PerLane<T>& values, T value) {
  return lanes_where([&](unsigned lane) { return values[lane] == value; });
}

struct Group {
  std::uint32_t next = 0;  // the number of its next instruction
  LaneMask lanes = 0;
};

class Warp {
 public:
  enum class Wait : std::uint8_t {
    convergence,  // for the members of the convergence barrier whose number is the key
    lanes,        // for the lanes of the mask that is the key
    block,        // for all threads of the block
  };

  void start(LaneMask lanes);

  /// Makes some group the running one, unless all have ended or wait.
  bool schedule() {
    if (running.lanes == 0 && !ready_.empty()) {
      running = ready_.front();
      ready_.pop_front();
    }
    return running.lanes != 0;
  }

  // Each of these acts on some of the running lanes.
  void jump(LaneMask lanes, std::uint32_t target);
  void wait(LaneMask lanes, Wait what, std::uint32_t key);
  void exit(LaneMask lanes);
  void join_barrier(LaneMask lanes, std::uint32_t barrier);
  void leave_barrier(LaneMask lanes, std::uint32_t barrier);

  /// Lets the other groups run before the running one. Lanes that spin for long no longer hold up those that wait for
  /// them at a convergence barrier, which is how a GPU guarantees progress. Returns whether that happened.
  bool yield();

  [[nodiscard]] bool waits_for_block() const;
  void pass_block_barrier();

  std::array<PerLane<std::uint32_t>, register_count> registers{};
  std::array<LaneMask, predicate_count> predicates{};
  Bytes stacks;  // one lane's after another
  unsigned first_thread = 0;
  LaneMask alive = 0;
  Group running;

 private:
  struct Waiting {
    Group group;
    Wait what;
    std::uint32_t key;
  };

  [[nodiscard]] LaneMask lanes_waiting(Wait what, std::uint32_t key) const;
  void release(LaneMask lanes);
  void release_complete_meetings();

  std::deque<Group> ready_;
  std::vector<Waiting> waiting_;
  /// For each convergence barrier, the lanes that each lane joined it with.
  std::array<PerLane<LaneMask>, 16> members_{};
  unsigned yields_ = 0;  // since lanes were last released
};

}  // namespace machine_code
