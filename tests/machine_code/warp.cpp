#include "machine_code/warp.hpp"

namespace machine_code {

void Warp::start(LaneMask lanes) {
  alive = lanes;
  running = {0, lanes};
  predicates[true_predicate] = all_lanes;
  yields_ = 0;
}

void Warp::jump(LaneMask lanes, std::uint32_t target) {
  if (lanes == running.lanes) {
    running.next = target;
  } else if (lanes != 0) {
    running.lanes &= ~lanes;
    ready_.push_front({target, lanes});
  }
}

void Warp::wait(LaneMask lanes, Wait what, std::uint32_t key) {
  running.lanes &= ~lanes;
  waiting_.push_back({{running.next, lanes}, what, key});
  release_complete_meetings();
}

void Warp::exit(LaneMask lanes) {
  running.lanes &= ~lanes;
  alive &= ~lanes;
  release_complete_meetings();
}

void Warp::join_barrier(LaneMask lanes, std::uint32_t barrier) {
  for_each_lane(lanes, [&](unsigned lane) { members_.at(barrier)[lane] = lanes; });
}

void Warp::leave_barrier(LaneMask lanes, std::uint32_t barrier) {
  for_each_lane(~lanes, [&](unsigned lane) { members_.at(barrier)[lane] &= ~lanes; });
  release_complete_meetings();
}

bool Warp::yield() {
  // A compare-and-swap that all lanes aim at one address takes a round for each, and is not yet a spin.
  constexpr unsigned patience = 2 * warp_size;
  ready_.push_back(std::exchange(running, {}));
  const auto held = std::ranges::find(waiting_, Wait::convergence, &Waiting::what);
  if (held == waiting_.end() || ++yields_ < patience) return false;
  const std::uint32_t barrier = held->key;
  const LaneMask lanes = lanes_waiting(Wait::convergence, barrier) & members_[barrier][first_lane(held->group.lanes)];
  release(lanes);
  leave_barrier(lanes, barrier);
  return true;
}

bool Warp::waits_for_block() const { return lanes_waiting(Wait::block, 0) == alive; }

void Warp::pass_block_barrier() { release(alive); }

LaneMask Warp::lanes_waiting(Wait what, std::uint32_t key) const {
  LaneMask lanes = 0;
  for (const Waiting& each : waiting_) lanes |= each.what == what && each.key == key ? each.group.lanes : 0;
  return lanes;
}

/// Lanes that are released together at one instruction become one group.
void Warp::release(LaneMask lanes) {
  std::ptrdiff_t groups = 0;
  for (Waiting& each : waiting_) {
    const Group leaving{each.group.next, each.group.lanes & lanes};
    if (leaving.lanes == 0) continue;
    each.group.lanes &= ~lanes;
    const auto same = std::ranges::find(ready_.begin(), ready_.begin() + groups, leaving.next, &Group::next);
    if (same != ready_.begin() + groups) {
      same->lanes |= leaving.lanes;
    } else {
      ready_.push_front(leaving);
      ++groups;
    }
  }
  std::erase_if(waiting_, [](const Waiting& each) { return each.group.lanes == 0; });
  yields_ = 0;
}

void Warp::release_complete_meetings() {
  for (std::size_t k = 0; k < waiting_.size();) {
    const auto [group, what, key] = waiting_[k++];
    if (what == Wait::block) continue;
    const LaneMask expected = alive & (what == Wait::lanes ? key : members_.at(key)[first_lane(group.lanes)]);
    if ((expected & ~lanes_waiting(what, key)) != 0) continue;
    release(expected | group.lanes);
    k = 0;
  }
}

}  // namespace machine_code
