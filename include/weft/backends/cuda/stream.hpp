// A queue on a CUDA stream. Uploads pass through a ring of pinned memory, so they overlap with kernels and the caller's
// data is free at once.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <mutex>
#include <utility>

#include "weft/backends/cuda/context.hpp"
#include "weft/core/mutex.hpp"
#include "weft/runtime/platform.hpp"

namespace weft::inline WEFT_ABI::detail::cuda {

class StreamQueue final : public Queue {
 public:
  StreamQueue(std::shared_ptr<const Context> context, Handle stream)
      : context_(std::move(context)), driver_(context_->driver), stream_(std::move(stream)) {
    context_->add_queue(*this);
  }
  StreamQueue(const StreamQueue&) = delete;
  StreamQueue& operator=(const StreamQueue&) = delete;
  ~StreamQueue() override {
    context_->remove_queue(*this);
    if (stages_[0].memory && !retired)
      context_->destroy(driver_.cuStreamSynchronize, native());  // copies may still read the ring
  }

  [[nodiscard]] void* native() const override { return stream_.get(); }

  void shed() noexcept override {
    const std::scoped_lock lock(mutex_);
    if (has_finished(submitted())) stages_ = {};
  }

  void upload(Address to, const void* from, std::size_t bytes) override {
    const std::scoped_lock lock(mutex_);
    for (std::size_t done = 0; done != bytes;) {
      std::byte* staged = reserve_stage();
      const std::size_t piece = std::min(bytes - done, stage_bytes - used_);
      std::memcpy(staged, static_cast<const std::byte*>(from) + done, piece);
      context_->invoke(driver_.cuMemcpyHtoDAsync_v2, to + done, staged, piece, native());
      used_ += (piece + allocation_granule - 1) / allocation_granule * allocation_granule;
      done += piece;
    }
  }

  void download(void* to, Address from, std::size_t bytes) override {
    context_->invoke(driver_.cuMemcpyDtoHAsync_v2, to, from, bytes, native());
    drain();
  }

  void copy(Address to, Address from, std::size_t bytes) override {
    context_->invoke(driver_.cuMemcpyDtoDAsync_v2, to, from, bytes, native());
  }
  void copy_from_peer(Address to, Address from, std::size_t bytes, const Queue& other) override {
    const Context& peer = *static_cast<const StreamQueue&>(other).context_;
    context_->reach(peer);
    context_->invoke(driver_.cuMemcpyPeerAsync, to, context_->native(), from, peer.native(), bytes, native());
  }
  void zero(Address to, std::size_t bytes) override {
    context_->invoke(driver_.cuMemsetD8Async, to, 0, bytes, native());
  }

 private:
  static constexpr std::size_t stage_bytes = std::size_t{4} << 20;

  struct Stage {
    Handle memory;
    Handle copied;  // an event after the last copy from it
  };

  [[nodiscard]] Handle make_event() const {
    return create(context_, driver_.cuEventCreate, driver_.cuEventDestroy_v2, event_disable_timing);
  }

  /// The free part of the current stage, after moving on to the next if it is full.
  std::byte* reserve_stage() {
    if (used_ == stage_bytes) {
      const std::size_t next = (current_ + 1) % stages_.size();
      context_->invoke(driver_.cuEventRecord, stages_[current_].copied.get(), native());
      if (stages_[next].memory) context_->invoke(driver_.cuEventSynchronize, stages_[next].copied.get());
      current_ = next;
      used_ = 0;
    }
    Stage& stage = stages_[current_];
    if (!stage.copied) stage.copied = make_event();
    if (!stage.memory) stage.memory = create(context_, driver_.cuMemAllocHost_v2, driver_.cuMemFreeHost, stage_bytes);
    return static_cast<std::byte*>(stage.memory.get()) + used_;
  }

  void drain() override { context_->invoke(driver_.cuStreamSynchronize, native()); }

  bool is_drained() override {
    const int status = context_->attempt(driver_.cuStreamQuery, native());
    if (status != error_not_ready) context_->check(driver_.cuStreamQuery.name, status);
    return status == 0;
  }

  /// A wait uses the recording that is current at the call, so one event serves every wait.
  void wait_for(Queue& other) override {
    if (!handover_) handover_ = make_event();
    context_->invoke(driver_.cuEventRecord, handover_.get(), other.native());
    context_->invoke(driver_.cuStreamWaitEvent, native(), handover_.get(), 0);
  }

  std::shared_ptr<const Context> context_;
  const Driver& driver_;
  Handle stream_, handover_;
  Mutex mutex_;
  std::array<Stage, 4> stages_;
  std::size_t current_ = 0, used_ = 0;
};

}  // namespace weft::inline WEFT_ABI::detail::cuda
