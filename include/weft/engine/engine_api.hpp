// The few functions through which the templates reach the engine. With WEFT_COMPILED they are all that a source file
// sees of it.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weft/core/device_info.hpp"
#include "weft/core/function_ref.hpp"
#include "weft/core/options.hpp"
#include "weft/core/report.hpp"
#include "weft/engine/sources.hpp"

namespace weft::inline WEFT_ABI::detail {

class StreamState;
struct Tunings;
class LeasePool;
class LeaseTicket;
struct CompiledProgram;

using DeviceRef = std::shared_ptr<DeviceState>;
using ArrayRef = std::shared_ptr<const DeviceArray>;
using ArrayRefs = SmallVector<ArrayRef, 2>;

/// Where work is queued.
struct Place {
  DeviceRef device;
  std::shared_ptr<StreamState> stream;
};

/// Memory that belongs to the caller.
struct ForeignMemory {
  /// Where the work that fills it may still be queued.
  enum class Producer : std::uint8_t { given_stream, cuda_default_stream };

  void* address;
  std::shared_ptr<const void> owner;
  Producer producer;
  Mutability mutability;
};

struct LaunchShape {
  std::array<std::int64_t, 3> grid;
  std::array<int, 3> block;
  std::size_t max_shared_bytes;
};

WEFT_API DeviceRef open_device(std::string_view name);
WEFT_API DeviceRef open_default_device();
/// The default device, for a process that is number `turn` of several on this host.
WEFT_API DeviceRef open_device_in_turn(int turn);
/// Leaves the other cores to other processes, if the device runs on them and WEFT_THREADS does not say otherwise.
WEFT_API void keep_to_threads(DeviceState& device, int threads);
/// Makes `device` the default whatever WEFT_DEVICE says, so that a suite of tests can run on a group.
WEFT_API void impose_default_device(DeviceRef device);
WEFT_API SmallVector<DeviceRef> open_all_devices();
WEFT_API std::string describe_devices();
WEFT_API void close_devices() noexcept;

WEFT_API const DeviceInfo& info_of(const DeviceState& device);
WEFT_API DeviceStatistics statistics_of(const DeviceState& device);
WEFT_API void limit_memory(DeviceState& device, std::size_t bytes);
WEFT_API void trim_memory(DeviceState& device);
/// The tunings of a device that runs kernels. They may be changed until its first program is planned.
WEFT_API Tunings& tunings_of(DeviceState& device);

WEFT_API Place default_place(const DeviceRef& device);
WEFT_API Place new_place(const DeviceRef& device);
WEFT_API void finish_stream(const Place& place);
WEFT_API Place wrap_place(const DeviceRef& device, void* native);
WEFT_API void* native_stream(const Place& place);

WEFT_API Event mark_stream(const Place& place);
WEFT_API bool poll_event(const Event& event);
WEFT_API void await_event(const Event& event);
WEFT_API void follow_event(const Place& place, const Event& event);

WEFT_API std::shared_ptr<LeasePool> make_stream_pool(const DeviceRef& device, int capacity);
WEFT_API std::shared_ptr<LeasePool> blas_pool(const DeviceRef& device);
/// A place in a pool's line, which is given up when the last copy ends.
WEFT_API std::shared_ptr<LeaseTicket> join_line(const std::shared_ptr<LeasePool>& pool);
/// Whether taking would wait for no other holder; with `idle`, nor for the device.
WEFT_API bool is_served(const LeaseTicket& ticket, bool idle);
WEFT_API Place take_stream(const DeviceRef& device, LeaseTicket& ticket);
WEFT_API std::shared_ptr<void> take_blas(const Place& place, LeaseTicket& ticket);

/// Orders `place` after the array's earlier uses. When the result ends, later uses are ordered after `place`.
WEFT_API std::shared_ptr<const SmallVector<void*>> open_access(const Place& place, const ArrayRef& array, bool writes);
WEFT_API ArrayRef wrap_array(const Place& place, ForeignMemory memory, ScalarType type,
                             std::span<const std::int64_t> extents);
/// Whether the array's memory belongs to someone who forbids writing it.
WEFT_API bool is_read_only(const DeviceArray& array);

/// Queues a program. With `detach`, each result has memory of its own, which it shares with no input or other result.
WEFT_API ArrayRefs launch_arrays(const Place& place, const Options& options, NodeList roots, bool detach);
/// For an sm_90 if `device` is null.
WEFT_API Report explain_arrays(const DeviceState* device, const Options& options, const NodeList& roots);

/// `parameters` are the host values and sources of `roots` that each call replaces.
WEFT_API std::shared_ptr<const CompiledProgram> compile_arrays(const DeviceRef& device, const Options& options,
                                                               NodeList roots, const NodeList& parameters);

WEFT_API ArrayRefs call_program(const Place& place, const CompiledProgram& program, const Arguments& arguments);

/// Its elements are whatever the memory held, so a caller must set them all before users can see it.
WEFT_API ArrayRef allocate_array(const Place& place, Fields types, std::span<const std::int64_t> extents);
WEFT_API ArrayRef allocate_zeros(const Place& place, Fields types, std::span<const std::int64_t> extents);

/// The array whose rows `upload` puts on each rank's own device, and the rows of one that this process holds.
WEFT_API ArrayRef upload_own_shard(const Place& place, FunctionRef<ArrayRef(const Place&)> upload);
WEFT_API ArrayRef own_shard_of(const ArrayRef& array);

/// Called when a handle ends unconsumed.
WEFT_API void note_dropped(const DeviceArray& array) noexcept;
/// Waits until an array has been computed, and throws if that failed.
WEFT_API void await_array(const DeviceArray& array);

enum class Ownership : std::uint8_t {
  shared,
  sole,  // Nobody will use the arrays again, so host memory that only they hold is handed over instead of copied.
};

/// Each field of each array on the host, in one round trip. The arrays come from one launch, and if that failed, it
/// throws.
WEFT_API SmallVector<HostFields, 1> download_arrays(std::span<const ArrayRef> arrays, Ownership ownership);

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/engine/devices.ipp"
#include "weft/engine/explain.ipp"
#include "weft/engine/programs.ipp"
#include "weft/engine/streams.ipp"
#endif
