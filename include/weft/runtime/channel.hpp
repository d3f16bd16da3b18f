// A queue together with its device's memory. Every command goes through here, and so through the ledger.
#pragma once

#include <concepts>
#include <memory>
#include <span>
#include <utility>

#include "weft/core/function_ref.hpp"
#include "weft/runtime/allocation.hpp"

namespace weft::inline WEFT_ABI::detail {

class Channel {
 public:
  Channel(std::shared_ptr<MemoryPool> pool, std::shared_ptr<Queue> queue)
      : pool_(std::move(pool)), queue_(std::move(queue)) {}

  [[nodiscard]] Queue& queue() const { return *queue_; }
  [[nodiscard]] Event now() const { return {queue_, queue_->submitted()}; }
  /// The same, counting whatever foreign code has put on the native stream.
  [[nodiscard]] Event mark() const { return {queue_, queue_->stamp()}; }

  /// Runs `enqueue`, which gives the queue a command that reads and writes this memory.
  [[gnu::noinline]] void submit(std::span<Allocation* const> reads, std::span<Allocation* const> writes,
                                FunctionRef<void()> enqueue) const {
    if (queue_->is_synchronous()) return enqueue();
    queue_->admit();
    {
      const ForkGate::Pass once_for_all_locks;
      for (Allocation* memory : reads) memory->with_ledger([&](const Ledger& ledger) { ledger.before_read(*queue_); });
      for (Allocation* memory : writes)
        memory->with_ledger([&](const Ledger& ledger) { ledger.before_write(*queue_); });
    }
    const auto record = [&] {
      const ForkGate::Pass once_for_all_locks;
      const Event done{queue_, queue_->stamp()};
      for (Allocation* memory : reads) memory->with_ledger([&](Ledger& ledger) { ledger.after_read(done); });
      for (Allocation* memory : writes) memory->with_ledger([&](Ledger& ledger) { ledger.after_write(done); });
    };
    try {
      enqueue();
    } catch (...) {
      record();  // part of the command may be in the queue
      throw;
    }
    record();
  }

  [[nodiscard, gnu::noinline]] Slice allocate(std::size_t bytes) const {
    Slice slice{make_allocation(pool_, bytes, *queue_)};
    if (queue_->checks_accesses()) write(slice, [&] { queue_->renew(address_of(slice), bytes); });
    return slice;
  }

  /// Memory that must be placed before any command uses it.
  [[nodiscard]] Slice reserve(std::size_t bytes) const { return {make_allocation(pool_, bytes)}; }

  [[nodiscard]] Slice allocate_zeros(std::size_t bytes) const {
    Slice slice = allocate(bytes);
    zero(slice, bytes);
    return slice;
  }

  [[nodiscard]] Slice upload(const void* from, std::size_t bytes) const {
    Slice slice = allocate(bytes);
    upload(slice, from, bytes);
    return slice;
  }

  [[nodiscard]] Slice duplicate(const Slice& from, std::size_t bytes) const {
    Slice slice = allocate(bytes);
    copy(slice, from, bytes);
    return slice;
  }

  void zero(const Slice& to, std::size_t bytes) const {
    if (bytes != 0) write(to, [&] { queue_->zero(address_of(to), bytes); });
  }

  void upload(const Slice& to, const void* from, std::size_t bytes) const {
    if (bytes != 0) write(to, [&] { queue_->upload(address_of(to), from, bytes); });
  }

  void copy(const Slice& to, const Slice& from, std::size_t bytes) const {
    Allocation* const source = from.memory.get();
    Allocation* const target = to.memory.get();
    if (bytes != 0) submit({&source, 1}, {&target, 1}, [&] { queue_->copy(address_of(to), address_of(from), bytes); });
  }

  struct Read {
    void* to;
    const Slice* from;
    std::size_t bytes;
  };

  /// The host waits once for all of them, unless they are large.
  [[gnu::noinline]] void download(std::span<const Read> reads) const {
    SmallVector<Allocation*, 4> sources;
    SmallVector<Download, 4> pieces;
    for (const Read& read : reads) {
      if (read.bytes == 0) continue;
      sources.push_back(read.from->memory.get());
      pieces.push_back({read.to, address_of(*read.from), read.bytes});
    }
    if (!pieces.empty()) submit(sources, {}, [&] { queue_->download(pieces); });
  }

  void download(void* to, const Slice& from, std::size_t bytes) const {
    const Read read{to, &from, bytes};
    download({&read, 1});
  }

  void write(const Slice& slice, FunctionRef<void()> enqueue) const {
    Allocation* const target = slice.memory.get();
    submit({}, {&target, 1}, enqueue);
  }

  /// Waits for all queued uses of this memory, so that something outside the ledger may read or write it.
  void settle(const Slice& slice) const {
    write(slice, [] {});
    queue_->finish(queue_->submitted());
  }

 private:
  std::shared_ptr<MemoryPool> pool_;
  std::shared_ptr<Queue> queue_;
};

}  // namespace weft::inline WEFT_ABI::detail
