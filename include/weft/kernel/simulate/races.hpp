// Finds data races. Two accesses to one element race if one writes, one is not atomic, and neither happens before the
// other. Order comes from barriers; from sync_warp; and from a fence and an atomic write, seen by an atomic read and a
// fence.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <utility>

#include "weft/core/key_map.hpp"
#include "weft/core/share.hpp"
#include "weft/kernel/kernel.hpp"

namespace weft::inline WEFT_ABI::detail::machine {

/// One thread's access. Its time is that of its block's clock.
struct Access {
  std::int32_t block = -1;
  std::int32_t thread = -1;
  std::uint32_t time = 0;
  Id instruction = no_id;
};

/// For some threads, or whole blocks, the time before which their accesses are known to have happened.
class Knowledge {
 public:
  static constexpr std::int32_t whole_block = -1;

  Knowledge() = default;
  Knowledge(std::int32_t block, std::int32_t thread, std::uint32_t time)
      : times_(share<const Times>(new Times{{key_of(block, thread), time}})) {}

  [[nodiscard]] bool covers(const Access& access) const {
    const auto after = [&](std::int32_t thread) {
      const std::uint64_t key = key_of(access.block, thread);
      const Entry* const found =
          std::partition_point(times_->begin(), times_->end(), [key](const Entry& entry) { return entry.key < key; });
      return found != times_->end() && found->key == key && access.time < found->time;
    };
    return times_ && (after(whole_block) || after(access.thread));
  }

  [[gnu::noinline]] void learn(const Knowledge& other) {
    if (!other.times_ || other.times_ == times_) return;
    if (!times_) return static_cast<void>(times_ = other.times_);
    Times both;
    both.reserve(times_->size() + other.times_->size());
    for (const Entry *a = times_->begin(), *b = other.times_->begin();
         a != times_->end() || b != other.times_->end();) {
      const Entry next = b == other.times_->end() || (a != times_->end() && a->key < b->key) ? *a++ : *b++;
      if (both.empty() || both.back().key != next.key) both.push_back(next);
      both.back().time = std::max(both.back().time, next.time);
    }
    if (both != *times_) times_ = both == *other.times_ ? other.times_ : share<const Times>(new Times(std::move(both)));
  }

 private:
  struct Entry {
    std::uint64_t key;
    std::uint32_t time;
    bool operator==(const Entry&) const = default;
  };
  using Times = SmallVector<Entry>;  // in the order of the keys

  static std::uint64_t key_of(std::int32_t block, std::int32_t thread) {
    return pair_key(static_cast<Id>(block), static_cast<Id>(thread));
  }

  std::shared_ptr<const Times> times_;
};

/// Knowledge on its way through memory, by how far the fences that sent it reach.
struct Message {
  Knowledge for_device, for_block;
};

/// What the threads of one block have synchronised with.
class BlockOrder {
 public:
  /// What atomic writes have left at one address.
  struct Mailbox {
    Knowledge for_device;
    KeyMap<Knowledge> for_blocks;
  };

  explicit BlockOrder(std::int32_t block = 0) : block_(block) {}

  [[nodiscard]] Access now(int thread, Id instruction) const { return {block_, thread, clock_, instruction}; }

  [[nodiscard]] bool is_before(const Access& earlier, int thread) const {
    if (earlier.block < 0 || (earlier.block == block_ && (earlier.thread == thread || earlier.time < last_barrier_)))
      return true;
    const Thread* const found = threads_.find(to_bits(thread));
    return common_.covers(earlier) || (found != nullptr && found->known.covers(earlier));
  }

  void pass_barrier() {
    last_barrier_ = ++clock_;
    for (Thread& thread : threads_.values()) common_.learn(std::exchange(thread.known, {}));
  }

  void join_lanes(int first_thread, std::uint32_t lanes) {
    ++clock_;
    Knowledge all;
    for (const bool share : {false, true}) {
      for (int thread = first_thread; thread != first_thread + warp_size; ++thread) {
        if ((lanes >> (thread - first_thread) & 1) == 0) continue;
        Knowledge& known = threads_[to_bits(thread)].known;
        if (share) {
          known = all;
        } else {
          all.learn(known);
          all.learn({block_, thread, clock_});
        }
      }
    }
  }

  void fence(int number, Reach reach) {
    Thread& thread = threads_[to_bits(number)];
    thread.known.learn(thread.received.for_block);
    if (reach != Reach::block) thread.known.learn(thread.received.for_device);
    Knowledge sent(block_, number, ++clock_);
    sent.learn({block_, Knowledge::whole_block, last_barrier_});
    sent.learn(common_);
    sent.learn(thread.known);
    thread.sent.for_block = sent;
    if (reach != Reach::block) thread.sent.for_device = sent;
  }

  void send(int number, Mailbox& box) const {
    const Thread* const found = threads_.find(to_bits(number));
    if (found == nullptr) return;
    box.for_device.learn(found->sent.for_device);
    box.for_blocks[to_bits(block_)].learn(found->sent.for_block);
  }

  void receive(int number, const Mailbox& box) {
    Message& received = threads_[to_bits(number)].received;
    received.for_device.learn(box.for_device);
    if (const Knowledge* const own = box.for_blocks.find(to_bits(block_))) received.for_block.learn(*own);
  }

  [[nodiscard]] bool has_fenced() const { return threads_.size() != 0; }

 private:
  struct Thread {
    Knowledge known;
    Message sent, received;
  };

  std::int32_t block_;
  std::uint32_t clock_ = 0, last_barrier_ = 0;
  Knowledge common_;
  KeyMap<Thread> threads_;  // those that have used more than barriers
};

/// The recent accesses to each element of one array. It keeps enough of them to find every race that barriers alone do
/// not rule out.
class Histories {
 public:
  struct Conflict {
    const Access* earlier = nullptr;
    bool wrote = false;
  };

  void reset(std::size_t elements) {
    cells_.assign(elements, {});
    others_.clear();
  }

  [[nodiscard]] std::size_t size() const { return cells_.size(); }

  /// Records an access, unless it races with an earlier one.
  Conflict record(std::size_t element, const Access& now, bool writes, bool atomic, const BlockOrder& order) {
    Cell& cell = cells_[element];
    if (!order.is_before(cell.write, now.thread)) return {&cell.write, true};
    const Kind kind = atomic ? (writes ? atomic_write : atomic_read) : writes ? plain_write : plain_read;
    for (std::size_t other = 0; cell.others != no_id && other != plain_write; ++other) {
      if ((!writes && other != atomic_write) || (atomic && other != plain_read)) continue;
      for (const Access& earlier : others_[cell.others][other]) {
        if (!order.is_before(earlier, now.thread)) return {&earlier, other == atomic_write};
      }
    }
    if (kind == plain_write) return cell.write = now, Conflict{};
    if (cell.others == no_id) {
      cell.others = static_cast<Id>(others_.size());
      others_.push_back({});
    }
    auto& [newest, other_thread, other_block] = others_[cell.others][kind];
    if (newest.block != now.block) other_block = newest;
    if (newest.block == now.block && newest.thread != now.thread) other_thread = newest;
    newest = now;
    return {};
  }

 private:
  enum Kind : std::uint8_t { plain_read, atomic_read, atomic_write, plain_write };

  struct Cell {
    Access write;
    Id others = no_id;
  };

  SmallVector<Cell> cells_;
  SmallVector<std::array<std::array<Access, 3>, plain_write>> others_;
};

}  // namespace weft::inline WEFT_ABI::detail::machine
