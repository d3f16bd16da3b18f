// A strict stand-in for the CUDA driver. It checks the current context, handles, pointers and launch limits; runs a
// stream's work only when something waits for it, so that a missing dependency gives a wrong answer; counts what is
// alive; and can fail any call. How kernels run is left to the Hardware of the library that it is built into.
#include "driver_double/driver.hpp"

#include <algorithm>

using namespace driver_double;

namespace driver_double {

/// Checks a launch and copies its arguments, as the driver does at the call. The result queues it on a stream.
Enqueue prepare_launch(void* handle, const LaunchShape& shape, void** given) {
  const std::shared_ptr<Function> function = find_function(handle);
  const auto [grid, block, shared_bytes] = shape;
  const unsigned threads = block[0] * block[1] * block[2];
  if (std::ranges::min(grid) == 0 || grid[0] >> 31 != 0 || std::max(grid[1], grid[2]) > 65535 || threads == 0 ||
      threads > function->max_threads || shared_bytes > function->max_dynamic_shared_bytes)
    violation("a launch is past the limits");
  if (function->parameters.size() > 512) violation("a launch has more than 4096 bytes of arguments");
  std::vector<Argument> arguments;
  std::vector<Pointer> pointers;
  for (const auto& [bytes, alignment] : function->parameters) {
    const auto* const value = static_cast<const std::byte*>(*given++);
    arguments.emplace_back(value, value + bytes);
    if (alignment == 0) continue;
    std::memcpy(&pointers.emplace_back(), value, sizeof(Pointer));
    if (pointers.back() % alignment != 0) violation("a pointer argument is misaligned");
  }
  // A graph may outlive its memory, but may not be launched then.
  return [=](void* stream) {
    std::vector<std::shared_ptr<Block>> held;
    held.reserve(pointers.size());
    for (const Pointer pointer : pointers) held.push_back(device_block(pointer, 0));
    enqueue(stream, {Command::Kind::kernel},
            [=, arguments = arguments, held = std::move(held)]() mutable { function->run(shape, arguments); });
  };
}

/// The memory is checked now, and again whenever the result is called.
Enqueue prepare_fill(Pointer to, unsigned char value, std::size_t bytes) {
  device_block(to, bytes);
  return [=](void* stream) {
    enqueue(stream, {Command::Kind::fill, bytes},
            [=, held = device_block(to, bytes)] { std::memset(host(to), value, bytes); });
  };
}

Enqueue prepare_copy(Pointer to, Pointer from, std::size_t bytes) {
  device_block(to, bytes);
  return [=](void* stream) {
    enqueue(stream, {Command::Kind::copy, 2 * bytes},
            [=, held = std::pair(device_block(to, bytes), device_block(from, bytes))] {
              std::memcpy(host(to), host(from), bytes);
            });
  };
}

}  // namespace driver_double

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

/// Makes the call that is `later` calls from now return `status`; none if it is negative. Gives the count so far.
long double_fail(long later, int status) {
  const std::scoped_lock lock(state().mutex);
  state().failing_call = later < 0 ? -1 : state().calls + later;
  state().failure = status;
  return state().calls;
}

/// Leaves the device no more free memory than `bytes`.
void double_leave_memory(std::size_t bytes) {
  const std::scoped_lock lock(state().mutex);
  state().memory_limit = std::min(hardware.memory_bytes, memory_in_use() + bytes);
}

std::size_t double_live_objects() {
  const State& s = state();
  return static_cast<std::size_t>(s.retained) + context_stack.depth + s.streams.size() + s.events.size() +
         s.modules.size() + s.graphs.size() + s.blas_handles.size() + s.solver_handles.size() + s.fft_plans.size() +
         s.blocks.size();
}

long double_graph_launches() { return state().graph_launches; }
long double_graph_updates() { return state().graph_updates; }
long double_products() { return state().products; }
long double_waits() { return state().waits; }
/// The kernels, library calls, memsets and copies within the device that were in no graph.
long double_plain_commands() { return state().plain_commands; }

std::size_t double_pinned_bytes() {
  std::size_t bytes = 0;
  for (const auto& [pointer, block] : state().blocks) bytes += block->pinned ? block->bytes : 0;
  return bytes;
}

int cuInit(unsigned flags) { return flags != 0 ? 1 : setting("DOUBLE_INIT_STATUS", 0); }
int cuDriverGetVersion(int* version) { return *version = setting("DOUBLE_DRIVER_VERSION", 13000), 0; }
int cuGetErrorName(int status, const char** name) {
  return status == 34 ? 34 : (*name = "CUDA_ERROR_FROM_THE_DOUBLE", 0);
}
int cuDeviceGetCount(int* count) {
  return api(anywhere, [&] { *count = static_cast<int>(capabilities().size()); });
}
int cuDeviceGet(int* device, int ordinal) {
  return api(anywhere, [&] { return *device = ordinal, ordinal < std::ssize(capabilities()) ? 0 : 101; });
}
int cuDeviceGetName(char* name, int size, int /*device*/) {
  return api(anywhere, [&] { std::strncpy(name, hardware.model, static_cast<std::size_t>(size)); });
}
int cuDeviceTotalMem_v2(std::size_t* bytes, int /*device*/) {
  return api(anywhere, [&] { *bytes = hardware.memory_bytes; });
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  namespace cuda = weft::detail::cuda;
  const int capability = capabilities().at(static_cast<std::size_t>(device));
  const std::map<int, int> attributes{{cuda::attribute_multiprocessors, hardware.multiprocessors},
                                      {cuda::attribute_shared_bytes, hardware.shared_bytes},
                                      {cuda::attribute_major, capability / 10},
                                      {cuda::attribute_minor, capability % 10},
                                      {cuda::attribute_pageable_access, 0}};
  return api(anywhere, [&] { *value = attributes.at(attribute); });
}

int cuDevicePrimaryCtxRetain(void** context, int device) {
  return api(anywhere, [&] {
    ++state().retained;
    *context = &state().contexts.at(static_cast<std::size_t>(device));
  });
}

int cuDevicePrimaryCtxRelease_v2(int /*device*/) {
  return api(cleanup, [] {
    if (--state().retained < 0) violation("the context was released too often");
  });
}

int cuCtxPushCurrent_v2(void* context) {
  const std::scoped_lock lock(state().mutex);
  context_stack.devices.at(context_stack.depth++) = device_of(context);
  return 0;
}

int cuCtxPopCurrent_v2(void** context) {
  if (!has_context()) violation("a context was popped that was not pushed");
  *context = &state().contexts.at(static_cast<std::size_t>(current_device()));
  return --context_stack.depth, 0;
}

/// Only for the address at which the current device sees a pointer. No device has another as its peer.
int cuPointerGetAttribute(void* answer, int attribute, Pointer pointer) {
  return api(in_context, [&] {
    if (attribute != weft::detail::cuda::pointer_device_address) violation("an attribute of a pointer is not modelled");
    const std::shared_ptr<Block> block = block_at(pointer, 1);
    if (!block || (!block->pinned && block->device != current_device())) return invalid_value;
    return *static_cast<Pointer*>(answer) = pointer, 0;
  });
}

/// It gives zeros for a pointer that the driver does not know, and so cannot fail.
int cuPointerGetAttributes(unsigned count, int* attributes, void** answers, Pointer pointer) {
  namespace cuda = weft::detail::cuda;
  const std::scoped_lock lock(state().mutex);
  const std::shared_ptr<Block> block = block_at(pointer, 1);
  const std::map<int, int> known{{cuda::pointer_memory_type, !block          ? 0
                                                             : block->pinned ? 1
                                                                             : cuda::memory_type_device},
                                 {cuda::pointer_is_managed, block && block->managed ? 1 : 0},
                                 {cuda::pointer_device_ordinal, block ? block->device : 0}};
  for (unsigned k = 0; k != count; ++k) {
    if (attributes[k] != cuda::pointer_context) {
      *static_cast<int*>(answers[k]) = known.at(attributes[k]);
    } else {
      *static_cast<void**>(answers[k]) =
          block ? &state().contexts.at(static_cast<std::size_t>(block->device)) : nullptr;
    }
  }
  return 0;
}

int cuMemAlloc_v2(Pointer* pointer, std::size_t bytes) {
  return api(in_context, [&] { return has_room_for(bytes) ? (*pointer = allocate(bytes, false), 0) : out_of_memory; });
}
int cuMemAllocManaged(Pointer* pointer, std::size_t bytes, unsigned /*flags*/) {
  return api(in_context, [&] { state().blocks.at(*pointer = allocate(bytes, false))->managed = true; });
}
int cuMemAllocHost_v2(void** pointer, std::size_t bytes) {
  return api(in_context, [&] { *pointer = host(allocate(bytes, true)); });
}
int cuMemFree_v2(Pointer pointer) {
  return api(cleanup, [&] { release(pointer, false); });
}
int cuMemFreeHost(void* pointer) {
  return api(cleanup, [&] { release(reinterpret_cast<Pointer>(pointer), true); });
}

int cuMemcpyHtoDAsync_v2(Pointer to, const void* from, std::size_t bytes, void* stream) {
  return api(in_context, [&] {
    const auto source = block_at(reinterpret_cast<Pointer>(from), bytes);
    if (!source) violation("an upload from pageable memory, which may block");
    enqueue(stream, {Command::Kind::upload, bytes},
            [=, held = std::pair(source, device_block(to, bytes))] { std::memcpy(host(to), from, bytes); });
  });
}

/// To pageable memory, the driver returns only when the copy is done.
int cuMemcpyDtoHAsync_v2(void* to, Pointer from, std::size_t bytes, void* stream) {
  return api(in_context, [&] {
    const auto target = block_at(reinterpret_cast<Pointer>(to), bytes);
    enqueue(stream, {Command::Kind::download, bytes},
            [=, held = std::pair(target, device_block(from, bytes))] { std::memcpy(to, host(from), bytes); });
    if (!target) ++state().waits, find_stream(stream)->wait();
  });
}

int cuMemcpyDtoDAsync_v2(Pointer to, Pointer from, std::size_t bytes, void* stream) {
  return api(in_context, [&] { prepare_copy(to, from, bytes)(stream); });
}

/// The first two GPUs can reach each other, and no others can.
int cuDeviceCanAccessPeer(int* can_access, int device, int peer) {
  return api(anywhere, [&] { *can_access = device + peer == 1 ? 1 : 0; });
}

int cuCtxEnablePeerAccess(void* peer, unsigned /*flags*/) {
  return api(in_context, [&] {
    if (current_device() + device_of(peer) != 1) violation("access was enabled to a GPU that is no peer");
    if (const int status = setting("DOUBLE_PEER_STATUS", 0); status != 0) return status;
    return state().peers.insert({current_device(), device_of(peer)}).second ? 0 : 704;
  });
}

int cuCtxDisablePeerAccess(void* peer) {
  return api(in_context, [&] { return state().peers.erase({current_device(), device_of(peer)}) == 1 ? 0 : 705; });
}

/// With DOUBLE_PEER_LOSES, a copy that goes straight over the bus is lost in silence, as behind some IOMMUs.
int cuMemcpyPeerAsync(Pointer to, void* to_context, Pointer from, void* from_context, std::size_t bytes, void* stream) {
  return api(in_context, [&] {
    const auto source = block_at(from, bytes);
    if (!source || source->pinned || source->device != device_of(from_context) ||
        device_of(to_context) != current_device())
      violation("a peer copy names the wrong context");
    if (setting("DOUBLE_PEER_LOSES", 0) != 0 && state().peers.contains({current_device(), source->device})) return;
    enqueue(stream, {Command::Kind::copy, 2 * bytes},
            [=, held = std::pair(source, device_block(to, bytes))] { std::memcpy(host(to), host(from), bytes); });
  });
}

int cuMemsetD8Async(Pointer to, unsigned char value, std::size_t bytes, void* stream) {
  return api(in_context, [&] { prepare_fill(to, value, bytes)(stream); });
}

int cuStreamCreate(void** stream, unsigned /*flags*/) {
  return api(in_context, [&] { *stream = add(state().streams, {}); });
}

int cuStreamDestroy_v2(void* stream) {
  return api(cleanup, [&] {
    const auto queue = find(state().streams, stream);
    queue->run_up_to(queue->end());
    remove(state().streams, stream);
  });
}

int cuStreamSynchronize(void* stream) {
  return api(in_context, [&] { ++state().waits, find_stream(stream)->wait(); });
}

int cuStreamQuery(void* stream) {
  return api(in_context, [&] {
    const auto queue = find_stream(stream);
    if (queue->capture) violation("a stream was queried that is capturing");
    const bool idle = queue->work.empty();
    queue->run_up_to(queue->done + (queue->work.size() + 1) / 2);
    return idle ? 0 : 600;
  });
}

int cuStreamWaitEvent(void* stream, void* event, unsigned /*flags*/) {
  return api(in_context, [&] {
    if (const Event now = *find(state().events, event); now.stream)
      find_stream(stream)->work.emplace_back([now] { now.stream->run_up_to(now.count); });
  });
}

int cuEventCreate(void** event, unsigned /*flags*/) {
  return api(in_context, [&] { *event = add(state().events, {}); });
}
int cuEventDestroy_v2(void* event) {
  return api(cleanup, [&] { remove(state().events, event); });
}

int cuEventRecord(void* event, void* stream) {
  return api(in_context, [&] { *find(state().events, event) = {find_stream(stream), find_stream(stream)->end()}; });
}

/// No time passes while the host looks.
int cuEventQuery(void* event) {
  return api(in_context, [&] {
    const Event now = *find(state().events, event);
    return !now.stream || now.stream->done >= now.count ? 0 : 600;
  });
}

int cuEventSynchronize(void* event) {
  return api(in_context, [&] {
    ++state().waits;
    if (const Event now = *find(state().events, event); now.stream) now.stream->wait_up_to(now.count);
  });
}

int cuModuleLoadData(void** module, const void* image) {
  return api(in_context, [&] {
    if (!has_room_for(object_bytes)) return out_of_memory;
    int status = 0;
    const auto loaded = hardware.load(image, capabilities().at(static_cast<std::size_t>(current_device())), status);
    if (loaded) *module = state().modules.emplace(loaded.get(), loaded).first->first;
    return status;
  });
}

int cuModuleUnload(void* module) {
  return api(cleanup, [&] { remove(state().modules, module); });
}

int cuModuleGetFunction(void** function, void* module, const char* name) {
  return api(in_context, [&] {
    const std::shared_ptr<Function> found = find(state().modules, module)->function(name);
    if (!found) return 500;
    state().functions[found.get()] = found;
    return *function = found.get(), 0;
  });
}

int cuFuncSetAttribute(void* function, int attribute, int value) {
  return api(in_context, [&] {
    if (attribute != weft::detail::cuda::function_shared_bytes || std::cmp_greater(value, hardware.shared_bytes))
      return invalid_value;
    return find_function(function)->max_dynamic_shared_bytes = static_cast<unsigned>(value), 0;
  });
}

int cuLaunchKernel(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, void* stream, void** arguments,
                   void** extra) {
  return api(in_context, [&] {
    if (extra != nullptr) violation("packed arguments are not modelled");
    prepare_launch(function, {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes}, arguments)(stream);
  });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
