// Memory that arrays hold: who owns it, and who has it open.
#pragma once

#include <atomic>
#include <concepts>
#include <memory>
#include <mutex>
#include <utility>

#include "weft/core/mutex.hpp"
#include "weft/runtime/memory_pool.hpp"
#include "weft/runtime/recycler.hpp"

namespace weft::inline WEFT_ABI::detail {

/// A block of a pool, or memory that belongs to someone else.
class Allocation {
 public:
  Allocation(std::shared_ptr<MemoryPool> pool, std::size_t bytes, const Queue& queue)
      : pool_(std::move(pool)), size_(bytes), block_(pool_->take(bytes, queue)) {}
  /// It has no block until it is placed.
  Allocation(std::shared_ptr<MemoryPool> pool, std::size_t bytes) : pool_(std::move(pool)), size_(bytes) {}
  Allocation(Address foreign, std::shared_ptr<const void> owner, Mutability mutability)
      : owner_(std::move(owner)), mutability_(mutability), block_{foreign, 0, {}} {}
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation() {
    if (is_handed_over_) {
      pool_->take_back(std::move(block_));
    } else if (pool_) {
      if (block_.address != 0) pool_->give_back(std::move(block_));
    } else {
      block_.ledger.finish();  // its owner may free it now
    }
  }

  [[nodiscard]] Address address() const { return block_.address; }
  /// The bytes that a pool was asked for.
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t capacity() const { return block_.bytes; }
  [[nodiscard]] bool is_ours() const { return pool_ != nullptr; }
  [[nodiscard]] bool is_read_only() const { return mutability_ == Mutability::read_only; }

  void place(const Queue& queue) { block_ = pool_->take(size_, queue); }

  /// Gives the block to another array of the same size class.
  void resize(std::size_t bytes) { size_ = bytes; }

  /// Makes a pool's block of host memory that of a host array.
  void hand_over() {
    pool_->hand_over(block_);
    is_handed_over_ = true;
  }

  /// Foreign code may have many readers or one writer.
  void open_access(bool writes) {
    if (writes && is_read_only())
      throw_error<LifetimeError>(
          "a buffer over constant memory or a read-only tensor cannot be written; make a copy with copy_to");
    const std::scoped_lock lock(mutex_);
    if (accesses_ < 0 || (writes && accesses_ > 0))
      throw_error<LifetimeError>("a buffer cannot be {} while a {} to it is open", writes ? "written" : "read",
                                 accesses_ < 0 ? "WriteAccess" : "ReadAccess");
    accesses_ = writes ? -1 : accesses_ + 1;
  }
  void close_access() {
    const std::scoped_lock lock(mutex_);
    accesses_ = accesses_ < 0 ? 0 : accesses_ - 1;
  }
  void require_readable() const {
    if (accesses_ < 0) throw_error<LifetimeError>("a buffer cannot be read while a WriteAccess to it is open");
  }

  /// Where the last batch of commands that took hold of this memory has listed it. It spares that batch a search, and
  /// any other sees that its own list has something else there.
  std::atomic<std::uint32_t> place_in_batch{0};

  template <std::invocable<Ledger&> F>
  void with_ledger(F f) {
    const std::scoped_lock lock(mutex_);
    f(block_.ledger);
  }

 private:
  std::shared_ptr<MemoryPool> pool_;
  std::size_t size_ = 0;
  std::shared_ptr<const void> owner_;
  Mutability mutability_ = Mutability::writable;
  bool is_handed_over_ = false;
  Mutex mutex_;
  MemoryBlock block_;
  std::atomic<int> accesses_{0};  // readers, or -1 for a writer
};

template <class... Parameters>
  requires std::constructible_from<Allocation, Parameters...> std::shared_ptr<Allocation> make_allocation(
      Parameters&&... parameters) {
    return std::allocate_shared<Allocation>(Recycler<Allocation>(), std::forward<Parameters>(parameters)...);
  }

/// A slice of memory that belongs to someone else.
[[gnu::noinline]] inline Slice foreign_slice(Address address, std::shared_ptr<const void> owner,
                                             Mutability mutability) {
  return {make_allocation(address, std::move(owner), mutability)};
}

inline Address address_of(const Slice& slice) { return slice.memory->address() + slice.offset; }

/// Whether writing through `slice` can disturb nobody.
inline bool is_exclusive(const Slice& slice) { return slice.memory.use_count() == 1 && slice.memory->is_ours(); }

}  // namespace weft::inline WEFT_ABI::detail
