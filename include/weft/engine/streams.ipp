// Defines the functions of engine_api.hpp that concern streams, leases and foreign code.
#pragma once

#include <memory>
#include <utility>

#include "weft/backends/cuda/pointers.hpp"
#include "weft/engine/engine_api.hpp"
#include "weft/exec/device_state.hpp"
#include "weft/runtime/host_platform.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Foreign code works with the memory and the streams of one device.
inline void require_single(const DeviceState& device, const char* what) {
  if (device.backend->distributor() == nullptr) return;
  throw_error<DeviceError>("{} is spread over several devices, so it has no {}; use one of them",
                           device.platform->info.name, what);
}

WEFT_API Place wrap_place(const DeviceRef& device, void* native) {
  require_single(*device, "native streams");
  const auto give_back = [](StreamState* stream) {
    Ledger everything;
    everything.after_write(stream->now());
    everything.finish();
    stream->queue().retired = true;
    delete stream;
  };
  return {device, {new StreamState(device->pool, device->platform->adopt_queue(native)), give_back}};
}

WEFT_API void* native_stream(const Place& place) { return place.stream->queue().native(); }

WEFT_API Event mark_stream(const Place& place) { return place.stream->mark(); }
WEFT_API bool poll_event(const Event& event) { return event.queue->poll(event.command); }
WEFT_API void await_event(const Event& event) { event.queue->finish(event.command); }
WEFT_API void follow_event(const Place& place, const Event& event) {
  place.stream->queue().follow(*event.queue, event.command);
}

WEFT_API std::shared_ptr<LeasePool> make_stream_pool(const DeviceRef& device, int capacity) {
  if (capacity < 1) throw_error<LimitError>("a stream pool needs at least 1 stream, but was given {}", capacity);
  return share<LeasePool>(new LeasePool(capacity, [device] { return device->make_stream(); }));
}

WEFT_API std::shared_ptr<LeasePool> blas_pool(const DeviceRef& device) {
  require_single(*device, "cuBLAS handles");
  std::shared_ptr<LeasePool> pool = device->backend->driver->blas_handles();
  if (!pool)
    throw_error<DeviceError>("{} has no cuBLAS; on a GPU, install it or set WEFT_CUBLAS to the library",
                             device->platform->info.name);
  return pool;
}

WEFT_API std::shared_ptr<LeaseTicket> join_line(const std::shared_ptr<LeasePool>& pool) {
  return share<LeaseTicket>(new LeaseTicket(pool));
}
WEFT_API bool is_served(const LeaseTicket& ticket, bool idle) { return ticket.is_served(idle); }

WEFT_API Place take_stream(const DeviceRef& device, LeaseTicket& ticket) {
  return {device, std::static_pointer_cast<StreamState>(
                      ticket.take(nullptr, [](void* stream) { return static_cast<StreamState*>(stream)->mark(); }))};
}

WEFT_API std::shared_ptr<void> take_blas(const Place& place, LeaseTicket& ticket) {
  std::shared_ptr<void> handle = ticket.take(&place.stream->queue(), [place](void*) { return place.stream->mark(); });
  place.device->backend->driver->bind_blas(handle.get(), place.stream->queue());
  return handle;
}

/// Foreign code's use of an array, as one long command.
class ForeignAccess {
 public:
  ForeignAccess(Place place, bool writes) : place_(std::move(place)), writes_(writes) {}
  ForeignAccess(const ForeignAccess&) = delete;
  ForeignAccess& operator=(const ForeignAccess&) = delete;
  ~ForeignAccess() {
    const Event done = place_.stream->mark();
    for (const std::shared_ptr<Allocation>& memory : open_) {
      memory->with_ledger([&](Ledger& ledger) { writes_ ? ledger.after_write(done) : ledger.after_read(done); });
      memory->close_access();
    }
  }

  void add(const Slice& field) {
    Queue& queue = place_.stream->queue();
    field.memory->with_ledger(
        [&](const Ledger& ledger) { writes_ ? ledger.before_write(queue) : ledger.before_read(queue); });
    field.memory->open_access(writes_);
    open_.push_back(field.memory);
    pointers.push_back(host_pointer(address_of(field)));
  }

  SmallVector<void*> pointers;

 private:
  Place place_;
  bool writes_;
  SmallVector<std::shared_ptr<Allocation>> open_;
};

WEFT_API std::shared_ptr<const SmallVector<void*>> open_access(const Place& place, const ArrayRef& array, bool writes) {
  place.device->require_own(*array);
  require_single(*place.device, "pointers to its buffers");
  const auto access = share<ForeignAccess>(new ForeignAccess(place, writes));
  for (const Slice& field : array->fields) access->add(field);
  return {access, &access->pointers};
}

/// Throws unless the device can use the first and the last of `bytes` at `first`.
inline void require_reachable(const Platform& platform, Address first, std::size_t bytes) {
  for (const Address address : {first, first + bytes - 1}) {
    if (!platform.is_host && platform.can_reach(address)) continue;
    const std::optional<int> gpu = cuda::owning_gpu(address);
    if (platform.is_host && !gpu) continue;
    const std::string cause = address != first ? "they run past the end of their allocation"
                              : gpu            ? format_text("they are in the memory of cuda:{}", *gpu)
                                               : "they are not in memory that the GPU can reach; copy them with upload";
    throw_error<DeviceError>("cannot wrap {} bytes at {:#x} on {}: {}", bytes, first, platform.info.name, cause);
  }
}

WEFT_API bool is_read_only(const DeviceArray& array) { return !array.shards && array.fields[0].memory->is_read_only(); }

WEFT_API ArrayRef wrap_array(const Place& place, ForeignMemory memory, ScalarType type,
                             std::span<const std::int64_t> extents) {
  require_single(*place.device, "memory that could be wrapped");
  Platform& platform = *place.device->platform;
  if (platform.info.kind == DeviceKind::simulator)
    throw_error<DeviceError>("the simulator has no memory but its own to wrap");
  const Address address = host_address(memory.address);
  const auto bytes = static_cast<std::size_t>(checked_size(extents) * size_of(type));
  if ((address == 0 && bytes != 0) || address % static_cast<Address>(size_of(type)) != 0) {
    throw_error<DeviceError>("cannot wrap {} as {} of {}: it is null or misaligned", memory.address,
                             format_shape(extents), name_of(type));
  }
  if (bytes != 0) require_reachable(platform, address, bytes);
  if (bytes != 0 && platform.is_host) cuda::await_default_stream_of(address);
  if (memory.producer == ForeignMemory::Producer::cuda_default_stream)
    platform.follow_foreign_default(place.stream->queue());
  const Slice slice = foreign_slice(address, std::move(memory.owner), memory.mutability);
  const Event filled = place.stream->mark();
  slice.memory->with_ledger([&](Ledger& ledger) { ledger.after_write(filled); });
  return std::make_shared<const DeviceArray>(
      DeviceArray{place.device, {type}, {extents.begin(), extents.end()}, {slice}, {}, filled});
}

}  // namespace weft::inline WEFT_ABI::detail
