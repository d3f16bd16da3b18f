// The pinned memory through which all of one GPU's streams copy to and from the host.
//
// A copy with pageable memory is slow, and blocks the host. Pinning is slower still, and the memory is scarce, so
// stages are made only while all that exist are busy, and are kept.
#pragma once

#include <memory>
#include <mutex>
#include <utility>

#include "weft/backends/cuda/context.hpp"

namespace weft::inline WEFT_ABI::detail::cuda {

struct Stage {
  Handle memory;
  std::size_t bytes = 0;
  Handle copied;         // an event after the last copy that uses the memory
  bool is_busy = false;  // whether that may not have happened yet

  [[nodiscard]] std::byte* data() const { return static_cast<std::byte*>(memory.get()); }
};

class StagePool {
 public:
  explicit StagePool(std::shared_ptr<const Context> context) : context_(std::move(context)) {}
  StagePool(const StagePool&) = delete;
  StagePool& operator=(const StagePool&) = delete;
  ~StagePool() {
    for (const Shelf* shelf : {&small_, &large_}) {
      for (const Stage& stage : shelf->stages) {
        if (stage.is_busy) context_->destroy(context_->driver.cuEventSynchronize, stage.copied.get());
      }
    }
  }

  /// An idle stage for `bytes`, or for as much of them as one can hold.
  Stage take(std::size_t bytes) {
    Shelf& shelf = shelf_for(bytes);
    Stage stage = take_from(shelf);
    if (stage.is_busy) wait_for(stage);
    if (stage.memory) return stage;
    const Driver& driver = context_->driver;
    return {create(context_, driver.cuMemAllocHost_v2, driver.cuMemFreeHost, shelf.bytes), shelf.bytes,
            make_event(context_)};
  }

  /// Notes that a copy which uses the stage has just been put on `stream`.
  void mark_busy(Stage& stage, void* stream) const {
    context_->invoke(context_->driver.cuEventRecord, stage.copied.get(), stream);
    stage.is_busy = true;
  }

  void wait_for(Stage& stage) const {
    context_->invoke(context_->driver.cuEventSynchronize, stage.copied.get());
    stage.is_busy = false;
  }

  void give_back(Stage stage) {
    const std::scoped_lock lock(mutex_);
    Shelf& shelf = shelf_for(stage.bytes);
    if (!stage.is_busy && shelf.stages.size() >= shelf.most) return;
    const std::size_t place = stage.is_busy ? shelf.stages.size() : 0;
    shelf.stages.insert(place, std::move(stage));
  }

 private:
  /// Stages of one size. Those that are likeliest to be idle come first.
  struct Shelf {
    std::size_t bytes, most;
    SmallVector<Stage> stages = {};
  };

  Shelf& shelf_for(std::size_t bytes) { return bytes <= small_.bytes ? small_ : large_; }

  /// An idle stage; or else none, if there is room for another; or else the one that has been busy for longest.
  Stage take_from(Shelf& shelf) {
    const std::scoped_lock lock(mutex_);
    std::size_t k = 0;
    for (; k != shelf.stages.size(); ++k) {
      Stage& stage = shelf.stages[k];
      const int status = stage.is_busy ? context_->attempt(context_->driver.cuEventQuery, stage.copied.get()) : 0;
      if (status == error_not_ready) continue;
      context_->check(context_->driver.cuEventQuery.name, status);
      stage.is_busy = false;
      break;
    }
    if (k == shelf.stages.size() && k < shelf.most) return {};
    k %= shelf.stages.size();
    Stage stage = std::move(shelf.stages[k]);
    shelf.stages.erase(k);
    return stage;
  }

  std::shared_ptr<const Context> context_;
  Mutex mutex_;
  Shelf small_{std::size_t{64} << 10, 64}, large_{std::size_t{2} << 20, 16};
};

}  // namespace weft::inline WEFT_ABI::detail::cuda
