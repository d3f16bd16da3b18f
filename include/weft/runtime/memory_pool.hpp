// Device memory, reused in queue order. A freed block keeps its ledger, so whoever gets it next waits, on the device,
// for its earlier users.
#pragma once

#include <algorithm>
#include <bit>
#include <limits>
#include <memory>
#include <mutex>
#include <utility>

#include "weft/core/error.hpp"
#include "weft/core/key_map.hpp"
#include "weft/core/mutex.hpp"
#include "weft/runtime/ledger.hpp"

namespace weft::inline WEFT_ABI::detail {

struct MemoryBlock {
  Address address = 0;
  std::size_t bytes = 0;
  Ledger ledger;
};

class MemoryPool {
 public:
  explicit MemoryPool(std::shared_ptr<Platform> platform) : platform_(std::move(platform)) {}
  MemoryPool(const MemoryPool&) = delete;
  MemoryPool& operator=(const MemoryPool&) = delete;
  ~MemoryPool() { free_cached(); }

  /// Sizes are rounded up by at most an eighth, or 2 MiB.
  static std::size_t size_class(std::size_t bytes) {
    const std::size_t step = std::clamp(std::bit_floor(bytes) / 8, allocation_granule, std::size_t{2} << 20);
    return (std::max<std::size_t>(bytes, 1) + step - 1) / step * step;
  }

  MemoryBlock take(std::size_t wanted, const Queue& queue) {
    const std::size_t bytes = size_class(wanted);
    const std::scoped_lock lock(mutex_);
    MemoryBlock block = take_cached(bytes, queue, false);
    // An array that shrinks round by round would otherwise leave a block in each class on its way.
    for (std::size_t larger = bytes;
         block.address == 0 && cached_ > peak_ && (larger = size_class(larger + 1)) <= std::min(2 * bytes, peak_);)
      block = blocks_.contains(larger) ? take_cached(larger, queue, false) : MemoryBlock();
    if (block.address == 0) block = take_fresh(bytes, queue);
    if (block.address == 0) {
      const std::string cap = limit_ == no_limit ? format_text("{} in all", platform_->info.memory_bytes)
                                                 : format_text("a cap of {}", limit_);
      throw_error<OutOfMemory>("{} has no room for {} bytes: {} are in use, with {}", platform_->info.name, wanted,
                               in_use_, cap);
    }
    in_use_ += block.bytes;
    peak_ = std::max(peak_, in_use_);
    return block;
  }

  void give_back(MemoryBlock block) {
    const std::scoped_lock lock(mutex_);
    in_use_ -= block.bytes;
    cache(std::move(block));
  }

  /// A block of the host's memory becomes a host array's, and no longer counts as the device's.
  void hand_over(const MemoryBlock& block) {
    const std::scoped_lock lock(mutex_);
    in_use_ -= block.bytes;
  }

  /// Such a block is free again. It is cached if there is room, which spares the next result its page faults.
  void take_back(MemoryBlock block) {
    const std::scoped_lock lock(mutex_);
    if (is_hoarding() || in_use_ + cached_ + block.bytes > limit_) return platform_->free(block.address);
    cache(std::move(block));
  }

  void trim() {
    const std::scoped_lock lock(mutex_);
    free_cached();
    peak_ = in_use_;
  }

  /// As `trim`, but it leaves the statistics' peak as it is.
  void release_cache() {
    const std::scoped_lock lock(mutex_);
    free_cached();
  }

  void set_limit(std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    limit_ = bytes;
    if (in_use_ + cached_ > limit_) free_cached();
  }

  void report(DeviceStatistics& statistics) const {
    const std::scoped_lock lock(mutex_);
    statistics.bytes_in_use = in_use_;
    statistics.peak_bytes_in_use = peak_;
    statistics.bytes_cached = cached_;
  }

 private:
  static constexpr std::size_t no_limit = std::numeric_limits<std::size_t>::max();
  static constexpr std::size_t max_passed_over = 64;
  static constexpr std::size_t always_cached = std::size_t{64} << 20;

  /// A block that another queue may still use would tie the two together, so it is taken only if `any` will do, or if
  /// many are like that. Otherwise each stream that is dropped with nobody waiting for it would strand its blocks.
  MemoryBlock take_cached(std::size_t bytes, const Queue& queue, bool any) {
    SmallVector<MemoryBlock>& blocks = blocks_[bytes];
    const std::size_t first = blocks.size() - std::min(blocks.size(), max_passed_over);
    std::size_t end = blocks.size();
    while (end != first && !blocks[end - 1].ledger.is_free_for(queue)) --end;
    if (end == first && (blocks.empty() || (!any && blocks.size() < max_passed_over))) return {};
    const std::size_t taken = end == first ? first : end - 1;
    MemoryBlock block = std::move(blocks[taken]);
    blocks.erase(taken);
    cached_ -= bytes;
    return block;
  }

  void cache(MemoryBlock block) {
    cached_ += block.bytes;
    SmallVector<MemoryBlock>& of_its_size = blocks_[block.bytes];
    of_its_size.push_back(std::move(block));
  }

  [[nodiscard]] bool is_hoarding() const { return cached_ > std::max(2 * peak_, always_cached); }

  MemoryBlock take_fresh(std::size_t bytes, const Queue& queue) {
    const auto allocate = [&] {
      return in_use_ + cached_ + bytes > std::min(limit_, platform_->info.memory_bytes) ? 0
                                                                                        : platform_->allocate(bytes);
    };
    if (const Address address = is_hoarding() ? 0 : allocate()) return {address, bytes, {}};
    if (MemoryBlock block = take_cached(bytes, queue, true); block.address != 0) return block;
    free_cached();
    return {allocate(), bytes, {}};
  }

  void free_cached() noexcept {
    for (const SmallVector<MemoryBlock>& blocks : blocks_.values()) {
      for (const MemoryBlock& block : blocks) {
        block.ledger.finish();
        platform_->free(block.address);
      }
    }
    blocks_ = {};
    cached_ = 0;
  }

  std::shared_ptr<Platform> platform_;
  mutable Mutex mutex_;
  KeyMap<SmallVector<MemoryBlock>> blocks_;  // by size
  std::size_t in_use_ = 0, peak_ = 0, cached_ = 0, limit_ = no_limit;
};

}  // namespace weft::inline WEFT_ABI::detail
