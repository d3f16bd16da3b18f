// A queue on a CUDA stream. Copies to and from the host pass through pinned stages. So an upload overlaps with kernels
// and the caller's data is free at once, and several downloads share one wait.
#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <numeric>
#include <utility>

#include "weft/backends/cuda/pointers.hpp"
#include "weft/backends/cuda/staging.hpp"

namespace weft::inline WEFT_ABI::detail::cuda {

class StreamQueue final : public Queue {
 public:
  StreamQueue(std::shared_ptr<const Context> context, std::shared_ptr<StagePool> stages, Handle stream)
      : context_(std::move(context)),
        driver_(context_->driver),
        stages_(std::move(stages)),
        stream_(std::move(stream)) {
    context_->add_queue(*this);
  }
  StreamQueue(const StreamQueue&) = delete;
  StreamQueue& operator=(const StreamQueue&) = delete;
  ~StreamQueue() override { context_->remove_queue(*this); }

  [[nodiscard]] void* native() const override { return stream_.get(); }

  void shed() noexcept override { has_finished(submitted()); }

  /// The caller's graph would keep addresses that the pool goes on to reuse, and a wait would spoil the capture.
  void admit() const override {
    int capture = 0;
    const int status = context_->attempt(driver_.cuStreamIsCapturing, native(), &capture);
    if (status != error_capture_implicit) context_->check(driver_.cuStreamIsCapturing.name, status);
    if (status != 0 || capture != 0)
      throw_error<DeviceError>(
          "a stream of {} is being captured into a CUDA graph, in which weft cannot take part; call weft outside the "
          "capture, and it makes graphs of its own",
          context_->name);
  }

  void upload(Address to, const void* from, std::size_t bytes) override {
    for (std::size_t done = 0; done != bytes;) {
      Stage stage = stages_->take(bytes - done);
      const std::size_t piece = std::min(bytes - done, stage.bytes);
      std::memcpy(stage.data(), static_cast<const std::byte*>(from) + done, piece);
      context_->invoke(driver_.cuMemcpyHtoDAsync_v2, to + done, stage.data(), piece, native());
      stages_->mark_busy(stage, native());
      stages_->give_back(std::move(stage));
      done += piece;
    }
  }

  void copy(Address to, Address from, std::size_t bytes) override {
    context_->invoke(driver_.cuMemcpyDtoDAsync_v2, to, from, bytes, native());
  }

  bool has_peer(Queue& other) override {
    auto& peer = static_cast<StreamQueue&>(other);
    return context_->reaches(*peer.context_, [&] { return copies_intact_from(peer); });
  }

  void copy_from_peer(Address to, Address from, std::size_t bytes, const Queue& other) override {
    const Context& peer = *static_cast<const StreamQueue&>(other).context_;
    context_->invoke(driver_.cuMemcpyPeerAsync, to, context_->native(), from, peer.native(), bytes, native());
  }

  void zero(Address to, std::size_t bytes) override {
    context_->invoke(driver_.cuMemsetD8Async, to, 0, bytes, native());
  }

 private:
  /// Of a large download. The host empties the oldest stage while the device fills the others.
  static constexpr std::size_t stages_in_flight = 8;

  /// A stage that a download is filling, and where its contents belong.
  struct Arrival {
    struct Part {
      std::byte* to;
      std::size_t bytes;
    };

    Stage stage;
    SmallVector<Part, 4> parts = {};
    std::size_t used = 0;
  };

  static std::size_t padded(std::size_t bytes) { return (bytes + 63) / 64 * 64; }

  void fetch(std::span<const Download> pieces) override {
    std::size_t left = 0;
    for (const Download& piece : pieces) left += padded(piece.bytes);
    SmallVector<Arrival, 1> arrivals;
    for (const Download& piece : pieces) {
      if (piece.bytes > allocation_granule && is_pinned(piece.to, piece.bytes)) {
        context_->invoke(driver_.cuMemcpyDtoHAsync_v2, piece.to, piece.from, piece.bytes, native());
        left -= padded(piece.bytes);
        continue;
      }
      for (std::size_t done = 0; done != piece.bytes;) {
        if (arrivals.empty() || arrivals.back().used == arrivals.back().stage.bytes) add_arrival(arrivals, left);
        Arrival& last = arrivals.back();
        const std::size_t bytes = std::min(piece.bytes - done, last.stage.bytes - last.used);
        context_->invoke(driver_.cuMemcpyDtoHAsync_v2, last.stage.data() + last.used, piece.from + done, bytes,
                         native());
        last.parts.push_back({static_cast<std::byte*>(piece.to) + done, bytes});
        last.used += padded(bytes);
        left -= padded(bytes);
        done += bytes;
      }
    }
    drain();
    for (Arrival& arrival : arrivals) deliver(arrival);
  }

  void add_arrival(SmallVector<Arrival, 1>& arrivals, std::size_t bytes_left) {
    if (!arrivals.empty()) stages_->mark_busy(arrivals.back().stage, native());
    if (arrivals.size() == stages_in_flight) {
      stages_->wait_for(arrivals.front().stage);
      deliver(arrivals.front());
      arrivals.erase(0);
    }
    arrivals.push_back({stages_->take(bytes_left)});
  }

  /// The stage's copies have finished.
  void deliver(Arrival& arrival) {
    const std::byte* from = arrival.stage.data();
    for (const Arrival::Part& part : arrival.parts) {
      std::memcpy(part.to, from, part.bytes);
      from += padded(part.bytes);
    }
    arrival.stage.is_busy = false;
    stages_->give_back(std::move(arrival.stage));
  }

  /// Sends a pattern. The driver takes another path for a small copy than for a large one, so it sends one of each.
  bool copies_intact_from(StreamQueue& peer) {
    constexpr std::size_t words = std::size_t{1} << 16, small = 64, bytes = words * sizeof(Bits);
    SmallVector<Bits> sent(words);
    SmallVector<Bits> arrived(words);
    std::iota(sent.begin(), sent.end(), Bits{0x5ee0'7e57'0000'0001});
    const OwnMemory source(peer.context_, bytes);
    const OwnMemory target(context_, bytes);
    peer.upload(source.address(), sent.data(), bytes);
    peer.drain();
    zero(target.address(), bytes);
    copy_from_peer(target.address(), source.address(), small, peer);
    copy_from_peer(target.address() + small, source.address() + small, bytes - small, peer);
    fetch(std::array{Download{arrived.data(), target.address(), bytes}});
    return arrived == sent;
  }

  void drain() override {
    admit();
    context_->invoke(driver_.cuStreamSynchronize, native());
  }

  bool is_drained() override {
    admit();
    const int status = context_->attempt(driver_.cuStreamQuery, native());
    if (status != error_not_ready) context_->check(driver_.cuStreamQuery.name, status);
    return status == 0;
  }

  /// A wait uses the recording that is current at the call, so one event serves every wait.
  void wait_for(Queue& other) override {
    admit();
    other.admit();
    if (!handover_) handover_ = make_event(context_);
    context_->invoke(driver_.cuEventRecord, handover_.get(), other.native());
    context_->invoke(driver_.cuStreamWaitEvent, native(), handover_.get(), 0);
  }

  [[nodiscard]] bool is_pinned(const void* memory, std::size_t bytes) const {
    const auto first = reinterpret_cast<Address>(memory);
    return attributes_of(first, driver_.cuPointerGetAttributes).memory_type == memory_type_host &&
           attributes_of(first + bytes - 1, driver_.cuPointerGetAttributes).memory_type == memory_type_host;
  }

  std::shared_ptr<const Context> context_;
  const Driver& driver_;
  std::shared_ptr<StagePool> stages_;
  Handle stream_, handover_;
};

}  // namespace weft::inline WEFT_ABI::detail::cuda
