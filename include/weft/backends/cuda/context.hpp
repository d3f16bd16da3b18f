// One GPU's primary context. Every call is made with it pushed, and leaves the caller's own context as it was.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <utility>

#include "weft/backends/cuda/driver.hpp"
#include "weft/runtime/memory_pool.hpp"

namespace weft::inline WEFT_ABI::detail::cuda {

class Context {
 public:
  explicit Context(int ordinal) : driver(Driver::instance()), name(format_text("cuda:{}", ordinal)) {
    int count = 0;
    query(driver.cuDeviceGetCount, &count);
    if (ordinal >= count)
      throw_error<DeviceError>("there is no {}: the driver finds {} GPU{}", name, count, count == 1 ? "" : "s");
    query(driver.cuDeviceGet, &device_, ordinal);
    query(driver.cuDevicePrimaryCtxRetain, &context_, device_);
  }
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context() {
    if (!Driver::forked) driver.cuDevicePrimaryCtxRelease_v2.call(device_);
  }

  [[nodiscard]] int device() const { return device_; }

  [[nodiscard]] void* native() const { return context_; }

  /// Whether copies from `peer` arrive intact, which `try_copy` finds out the first time. They go straight over the bus
  /// if the hardware says that they can. Behind an IOMMU it may say so, and then lose the data.
  [[nodiscard]] bool reaches(const Context& peer, FunctionRef<bool()> try_copy) const {
    const std::scoped_lock lock(peers_mutex_);
    if (const bool* const known = peers_.find(to_bits(peer.device_))) return *known;
    int can_access = 0;
    query(driver.cuDeviceCanAccessPeer, &can_access, device_, peer.device_);
    // If this fails, the caller has enabled it already, or else the driver stages each copy on the host.
    const bool has_enabled = can_access != 0 && attempt(driver.cuCtxEnablePeerAccess, peer.context_, 0) == 0;
    const bool is_intact = try_copy();
    if (has_enabled && !is_intact) invoke(driver.cuCtxDisablePeerAccess, peer.context_);
    return peers_[to_bits(peer.device_)] = is_intact;
  }

  /// A call that needs no current context.
  template <class... Parameters>
  void query(const Entry<Parameters...>& entry, std::type_identity_t<Parameters>... arguments) const {
    require_usable();
    check(entry.name, entry.call(arguments...));
  }

  /// Returns the status of the call itself, for the caller to judge.
  template <class... Parameters>
  [[nodiscard]] int attempt(const Entry<Parameters...>& entry, std::type_identity_t<Parameters>... arguments) const {
    query(driver.cuCtxPushCurrent_v2, context_);
    const int status = entry.call(arguments...);
    pop();
    return status;
  }

  template <class... Parameters>
  void invoke(const Entry<Parameters...>& entry, std::type_identity_t<Parameters>... arguments) const {
    check(entry.name, attempt(entry, arguments...));
  }

  /// For a call that takes device memory of its own, such as a module's load. If there is none, the pool gives up its
  /// cache and the call is made once more. The pool itself must not come here, since it would wait for its own lock.
  template <class... Parameters>
  void invoke_reclaiming(const Entry<Parameters...>& entry, std::type_identity_t<Parameters>... arguments) const {
    const int status = attempt(entry, arguments...);
    if (status != error_out_of_memory) return check(entry.name, status);
    reclaim_memory();
    invoke(entry, arguments...);
  }

  void reclaim_memory() const {
    if (const std::shared_ptr<MemoryPool> alive = pool.lock()) alive->release_cache();
  }

  /// For destructors. The driver may have shut down, or belong to the parent of a fork, and nothing can be done then.
  template <class Handle>
  void destroy(const Entry<Handle>& entry, std::type_identity_t<Handle> handle) const noexcept {
    if (Driver::forked || driver.cuCtxPushCurrent_v2.call(context_) != 0) return;
    entry.call(handle);
    pop();
  }

  /// For many calls in a row, which are made directly.
  void with_current(FunctionRef<void()> calls) const {
    query(driver.cuCtxPushCurrent_v2, context_);
    const std::unique_ptr<const Context, void (*)(const Context*)> pops(this, [](const Context* own) { own->pop(); });
    calls();
  }

  /// The calls are made even if the context has failed, since other processes may be waiting for them.
  void while_current(FunctionRef<void()> calls) const noexcept {
    const bool is_pushed = driver.cuCtxPushCurrent_v2.call(context_) == 0;
    calls();
    if (is_pushed) pop();
  }

  void check(const char* call, int status) const {
    if (status == 0) return;
    if (int none = 0; is_sticky(status)) sticky_.compare_exchange_strong(none, status);
    if (status == error_out_of_memory) throw OutOfMemory(driver.error(call, status, name).what());
    throw driver.error(call, status, name);
  }

  /// A queue is listed for as long as it lives.
  void add_queue(Queue& queue) const {
    const std::scoped_lock lock(mutex_);
    queues_.push_back(&queue);
  }
  void remove_queue(Queue& queue) const {
    const std::scoped_lock lock(mutex_);
    queues_.erase(queues_.index_of(&queue));
  }

  /// Waits for all that weft has queued. Unlike cuCtxSynchronize, it does not disturb a stream that others capture.
  void finish_queues() const noexcept try {
    const std::scoped_lock lock(mutex_);
    for (Queue* const queue : queues_) queue->finish(queue->submitted());
  } catch (const Error&) {
    return;  // The error goes to those who wait for the results.
  }

  const Driver& driver;
  const std::string name;
  /// Set once, while the device is being opened.
  std::weak_ptr<MemoryPool> pool;

 private:
  void require_usable() const {
    if (Driver::forked)
      throw_error<DeviceError>("{} cannot be used in a process that was forked after CUDA started", name);
    if (const int status = sticky_; status != 0)
      throw DeviceError(
          format_text("{} is unusable until the process restarts, after {}", name, driver.describe(status)), "", status,
          name);
  }

  /// A failure here must not hide what the call did: it may have made something that needs an owner.
  void pop() const noexcept {
    void* popped = nullptr;
    driver.cuCtxPopCurrent_v2.call(&popped);
  }

  int device_ = 0;
  void* context_ = nullptr;
  mutable std::atomic<int> sticky_{0};
  mutable Mutex mutex_, peers_mutex_;
  mutable SmallVector<Queue*> queues_;
  mutable KeyMap<bool> peers_;  // what `reaches` has found, by device
};

/// Owns a handle of the driver's, and keeps its context alive.
using Handle = std::shared_ptr<void>;

struct DestroyHandle {
  std::shared_ptr<const Context> context;
  Entry<void*> destroy;

  void operator()(void* handle) const { context->destroy(destroy, handle); }
};

template <class... Parameters>
Handle create(const std::shared_ptr<const Context>& context, const Entry<void**, Parameters...>& make,
              const Entry<void*>& destroy, std::type_identity_t<Parameters>... arguments) {
  void* handle = nullptr;
  context->invoke_reclaiming(make, &handle, arguments...);
  return {handle, DestroyHandle{context, destroy}};
}

inline Handle make_stream(const std::shared_ptr<const Context>& context) {
  return create(context, context->driver.cuStreamCreate, context->driver.cuStreamDestroy_v2, stream_non_blocking);
}

inline Handle make_event(const std::shared_ptr<const Context>& context) {
  return create(context, context->driver.cuEventCreate, context->driver.cuEventDestroy_v2, event_disable_timing);
}

/// Device memory outside the pool.
class OwnMemory {
 public:
  OwnMemory(std::shared_ptr<const Context> context, std::size_t bytes) : context_(std::move(context)) {
    context_->invoke_reclaiming(context_->driver.cuMemAlloc_v2, &address_, bytes);
  }
  OwnMemory(const OwnMemory&) = delete;
  OwnMemory& operator=(const OwnMemory&) = delete;
  ~OwnMemory() { context_->destroy(context_->driver.cuMemFree_v2, address_); }

  [[nodiscard]] Address address() const { return address_; }

 private:
  std::shared_ptr<const Context> context_;
  unsigned long long address_ = 0;
};

}  // namespace weft::inline WEFT_ABI::detail::cuda
