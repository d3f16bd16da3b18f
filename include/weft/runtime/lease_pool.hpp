// Lends scarce things, streams and library handles, first come first served. One is lent again only when the work that
// used it has really finished, or to the queue that holds that work.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>

#include "weft/runtime/device_array.hpp"
#include "weft/runtime/platform.hpp"

namespace weft::inline WEFT_ABI::detail {

class LeaseTicket;

class LeasePool {
 public:
  using Resource = std::shared_ptr<void>;

  LeasePool(int capacity, std::function<Resource()> make) : unmade_(capacity), make_(std::move(make)) {}

 private:
  friend class LeaseTicket;

  struct Returned {
    Resource resource;
    Event last_use;
  };

  /// With no resource, there is room to make another.
  void give_back(Returned returned) {
    const std::scoped_lock lock(mutex_);
    if (returned.resource) {
      returned_.push_back(std::move(returned));
    } else {
      ++unmade_;
    }
    changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  SmallVector<const LeaseTicket*> line_;
  SmallVector<Returned> returned_;
  int unmade_;
  std::function<Resource()> make_;
};

/// A place in a pool's line.
class LeaseTicket {
 public:
  explicit LeaseTicket(std::shared_ptr<LeasePool> pool) : pool_(std::move(pool)) {
    const std::scoped_lock lock(pool_->mutex_);
    pool_->line_.push_back(this);
  }
  LeaseTicket(const LeaseTicket&) = delete;
  LeaseTicket& operator=(const LeaseTicket&) = delete;
  ~LeaseTicket() {
    const std::scoped_lock lock(pool_->mutex_);
    leave_line();
  }

  /// Whether `take` would wait for no other holder; with `idle`, nor for the device.
  [[nodiscard]] bool is_served(bool idle) const {
    const std::scoped_lock lock(pool_->mutex_);
    if (!has_turn()) return false;
    if (!idle || pool_->unmade_ > 0) return true;
    return pool_->returned_.any([](const LeasePool::Returned& one) {
      return !one.last_use.queue || one.last_use.queue->poll(one.last_use.command);
    });
  }

  /// Waits its turn for a resource, to be used on `queue` if that is known. When the last copy of the result ends, the
  /// resource goes back, with `last_use` saying when it will be free.
  LeasePool::Resource take(const Queue* queue, std::function<Event(void*)> last_use) {
    LeasePool::Returned taken = choose(queue);
    try {
      if (!taken.resource) taken.resource = pool_->make_();
      if (taken.last_use.queue && taken.last_use.queue.get() != queue)
        taken.last_use.queue->finish(taken.last_use.command);
    } catch (...) {
      pool_->give_back(std::move(taken));
      throw;
    }
    void* const lent = taken.resource.get();
    return {lent,
            [pool = pool_, resource = std::move(taken.resource), last_use = std::move(last_use)](void* used) mutable {
              pool->give_back({std::move(resource), last_use(used)});
            }};
  }

 private:
  [[nodiscard]] bool has_turn() const {
    return pool_->line_.front() == this && (pool_->unmade_ > 0 || !pool_->returned_.empty());
  }

  void leave_line() {
    pool_->line_.erase_if([this](const LeaseTicket* ticket) { return ticket == this; });
    pool_->changed_.notify_all();
  }

  /// One that is free, or else room for a new one, or else the one that was returned first.
  LeasePool::Returned choose(const Queue* queue) {
    std::unique_lock lock(pool_->mutex_);
    pool_->changed_.wait(lock, [this] { return has_turn(); });
    leave_line();
    auto& returned = pool_->returned_;
    const LeasePool::Returned* const free = returned.find_if([&](const LeasePool::Returned& one) {
      return !one.last_use.queue || one.last_use.queue.get() == queue ||
             one.last_use.queue->known_finished(one.last_use.command);
    });
    if (free == nullptr && pool_->unmade_ > 0) return --pool_->unmade_, LeasePool::Returned{};
    const auto position = static_cast<std::size_t>(free == nullptr ? 0 : free - returned.begin());
    LeasePool::Returned taken = std::move(returned[position]);
    returned.erase(position);
    return taken;
  }

  std::shared_ptr<LeasePool> pool_;
};

}  // namespace weft::inline WEFT_ABI::detail
