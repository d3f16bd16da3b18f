// What the runtime needs from a kind of device: raw memory, and queues that run commands in order.
#pragma once

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>

#include "weft/core/device_info.hpp"
#include "weft/core/error.hpp"
#include "weft/core/function_ref.hpp"
#include "weft/core/key_map.hpp"
#include "weft/core/mutex.hpp"
#include "weft/core/share.hpp"

namespace weft::inline WEFT_ABI::detail {

using Address = std::uint64_t;

/// Every allocation is aligned to this, and padded to a multiple of it.
inline constexpr std::size_t allocation_granule = 256;

/// A copy from a device to the host. It is not empty.
struct Download {
  void* to;
  Address from;
  std::size_t bytes;
};

/// Commands are numbered as they are submitted, and all may be called from any thread.
class Queue {
 public:
  virtual ~Queue() = default;

  /// `from` may be reused as soon as this returns.
  virtual void upload(Address to, const void* from, std::size_t bytes) = 0;
  /// Returns when all the data has arrived, and so when all earlier commands have finished.
  void download(std::span<const Download> pieces) {
    const std::uint64_t covered = submitted();
    fetch(pieces);
    note_finished(covered);
  }
  virtual void copy(Address to, Address from, std::size_t bytes) = 0;
  /// Whether `other` belongs to a GPU whose memory `copy_from_peer` can be trusted to copy.
  virtual bool has_peer(Queue& /*other*/) { return false; }
  virtual void copy_from_peer(Address /*to*/, Address /*from*/, std::size_t /*bytes*/, const Queue& /*other*/) {
    throw_internal("a device that is no GPU has no peers");
  }
  virtual void zero(Address to, std::size_t bytes) = 0;
  /// Whether the device checks each access against its allocation. If not, `renew` is never called.
  [[nodiscard]] virtual bool checks_accesses() const { return false; }
  /// From here on the block at `address` is a new allocation of `bytes`.
  virtual void renew(Address /*address*/, std::size_t /*bytes*/) {}
  /// Its stream has been dropped, though ledgers may hold on to it for long. If it is idle, it notes that, so that
  /// others may take its memory.
  virtual void shed() noexcept {}
  /// Throws if the queue cannot take a command now.
  virtual void admit() const {}
  /// The driver's handle, if there is one.
  [[nodiscard]] virtual void* native() const { return nullptr; }

  /// Set when a caller's stream has been given back, with nothing of ours left on it. It takes no more commands.
  std::atomic<bool> retired{false};

  /// Numbers the command that has just been submitted.
  std::uint64_t stamp() { return submitted_.fetch_add(1) + 1; }
  [[nodiscard]] std::uint64_t submitted() const { return submitted_.load(); }
  [[nodiscard]] bool known_finished(std::uint64_t command) const { return command <= finished_.load() || retired; }

  /// Whether each command has finished by the time that it is numbered, so that no ledger need know of it.
  [[nodiscard]] bool is_synchronous() const { return finished_.load(std::memory_order_relaxed) == ~std::uint64_t{0}; }

  /// Makes the host wait for `command`.
  void finish(std::uint64_t command) {
    if (known_finished(command)) return;
    const std::uint64_t covered = submitted();
    drain();
    note_finished(covered);
  }

  /// Whether `command` has finished. Does not wait.
  bool poll(std::uint64_t command) {
    const std::uint64_t covered = submitted();
    if (!known_finished(command) && is_drained()) note_finished(covered);
    return known_finished(command);
  }

  /// As `poll`, but it leaves an error of the device to those who wait for its results.
  bool has_finished(std::uint64_t command) noexcept try { return poll(command); } catch (const Error&) {
    return false;
  }

  /// Makes later commands of this queue wait for `command` of `other`. The host does not wait.
  void follow(Queue& other, std::uint64_t command) {
    if (&other == this || other.known_finished(command)) return;
    const std::scoped_lock lock(mutex_);
    std::uint64_t& followed = followed_[other.identity_];
    if (command <= followed) return;
    const std::uint64_t covered = other.submitted();
    wait_for(other);
    followed = covered;
    if (followed_.size() > 64) followed_ = {};
  }

 protected:
  void make_synchronous() { finished_ = ~std::uint64_t{0}; }

  virtual void fetch(std::span<const Download> pieces) = 0;
  virtual void drain() = 0;
  virtual bool is_drained() = 0;
  /// For everything that `other`, a queue of the same platform, has been given so far.
  virtual void wait_for(Queue& other) = 0;

 private:
  void note_finished(std::uint64_t command) {
    for (std::uint64_t known = finished_.load(); known < command && !finished_.compare_exchange_weak(known, command);) {
    }
  }

  WEFT_PROCESS_WIDE static inline std::atomic<std::uint64_t> queues_made{0};

  std::uint64_t identity_ = queues_made.fetch_add(1);
  std::atomic<std::uint64_t> submitted_{0}, finished_{0};
  Mutex mutex_;
  KeyMap<std::uint64_t> followed_;  // by identity
};

class Platform {
 public:
  virtual ~Platform() = default;

  /// 0 if there is no room.
  virtual Address allocate(std::size_t bytes) = 0;
  /// No queued command may still use the memory.
  virtual void free(Address address) noexcept = 0;
  /// Host memory through which the device's data can pass at full speed. A GPU's is pinned.
  virtual std::shared_ptr<void> allocate_staging(std::size_t bytes) {
    return {::operator new(bytes), [](void* memory) { ::operator delete(memory); }};
  }
  /// Makes the device current on this thread, for calls to a library that is handed its memory.
  virtual void while_current(FunctionRef<void()> calls) noexcept { calls(); }
  virtual std::shared_ptr<Queue> make_queue() = 0;
  /// A queue on a stream that the caller owns.
  virtual std::shared_ptr<Queue> adopt_queue(void* /*native*/) {
    throw DeviceError(info.name + " has no native streams to wrap");
  }

  /// Makes `queue` wait for what other libraries have queued without naming a stream.
  virtual void follow_foreign_default(Queue& /*queue*/) {}
  /// Whether a GPU's kernels can use an address that the platform did not allocate. Host platforms are not asked.
  [[nodiscard]] virtual bool can_reach(Address /*address*/) const { return false; }

  /// Where any thread of the host can store to a word of the device's memory while kernels run, or null.
  [[nodiscard]] virtual std::int64_t* live_word(Address address) {
    return is_host ? std::bit_cast<std::int64_t*>(address) : nullptr;
  }

  [[nodiscard]] virtual Traffic traffic() const { return {}; }

  DeviceInfo info;
  /// Whether addresses are the host's own pointers, and commands finish before they return.
  bool is_host = false;
};

}  // namespace weft::inline WEFT_ABI::detail
