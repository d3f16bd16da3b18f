// Defines the functions of engine_api.hpp that run programs and read their results.
#pragma once

#include <algorithm>
#include <memory>
#include <new>
#include <string>
#include <utility>

#include "weft/engine/binding.hpp"
#include "weft/ir/print.hpp"
#include "weft/runtime/system.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API ArrayRefs launch_arrays(const Place& place, const Options& options, NodeList roots, bool detach) try {
  Invocation invocation(place.device, *place.stream);
  const std::shared_ptr<const Executable> executable = bind_expression(invocation, options, roots);
  return invocation.run(*executable, detach);
} catch (const std::exception&) {
  fail_launch(place);
}

WEFT_API std::shared_ptr<const CompiledProgram> compile_arrays(const DeviceRef& device, const Options& options,
                                                               NodeList roots, const NodeList& parameters) try {
  const Options trapped = add_nan_trap(options, roots);
  const Trace trace(roots, options_key(trapped));
  const auto positions = [&](const Trace::Nodes& nodes, Op kind) {
    KeySet numbered;
    for (const NodeRef& parameter : parameters) {
      if (parameter->op == kind) numbered.insert(parameter.get());
    }
    Ids found;
    for (const Node* node : nodes) found.push_back(numbered.find(node));
    return found;
  };
  auto* const made = new CompiledProgram{device,
                                         trapped,
                                         std::move(roots),
                                         parameters,
                                         nullptr,
                                         trace.current_host_values(),
                                         trace.sources(),
                                         positions(trace.host_values(), Op::host_value),
                                         positions(trace.sources(), Op::source)};
  auto owner = share<const CompiledProgram>(made);
  CompiledProgram& program = *made;
  for (std::size_t k = 0; k != program.host_values.size(); ++k) {
    const Node& value = *trace.host_values()[k];
    if (value.source && program.host_value_arguments[k] == no_id)
      program.dependences.push_back(&unsettled_array_of(value));
  }
  program.executable = device->executable_for(trace, trapped);
  return owner;
} catch (const std::bad_alloc&) {
  throw_host_is_full();
}

WEFT_API ArrayRefs call_program(const Place& place, const CompiledProgram& program, const Arguments& arguments) try {
  Invocation invocation(place.device, *place.stream);
  bind_call(invocation, program, arguments);
  return invocation.run(*program.executable, true);
} catch (const std::exception&) {
  fail_launch(place);
}

WEFT_API void note_dropped(const DeviceArray& array) noexcept {
  static const bool strict = is_switched_on("WEFT_STRICT");
  if (!strict || std::uncaught_exceptions() != 0) return;
  const std::string text =
      format_text("weft: a handle to {} of {} on {} was dropped without being consumed\n", format_shape(array.extents),
                  format_fields(array.types), info_of(*array.device).name);
  static_cast<void>(std::fputs(text.c_str(), stderr));
}

WEFT_API void await_array(const DeviceArray& array) try {
  // The record comes after the array in its stream, so one wait serves for both.
  if (array.status) throw_if_faulted(*array.status, channel_of(array));
  array.ready.queue->finish(array.ready.command);
  if (array.status) array.status->clean = true;
} catch (const std::bad_alloc&) {
  throw_host_is_full();
}

WEFT_API SmallVector<HostFields, 1> download_arrays(std::span<const ArrayRef> arrays, Ownership ownership) try {
  SmallVector<HostFields, 1> all;
  if (arrays.empty()) return all;
  const TimeLogs::Span span(arrays.front()->device->backend->time_logs, Activity::Kind::downloading);
  const Channel channel = channel_of(*arrays.front());
  SmallVector<Channel::Read, 4> reads;
  SmallVector<FaultStatus*, 1> statuses;
  for (const ArrayRef& array : arrays) {
    const bool is_host = array->device->platform->is_host;
    // A failed launch may have left elements unwritten, and a device that checks accesses would report that instead.
    if (array->shards || is_host || channel.queue().checks_accesses()) await_array(*array);
    if (array->status && !statuses.contains(array->status.get())) statuses.push_back(array->status.get());
    HostFields& fields =
        all.push_back(array->shards ? array->device->backend->distributor()->download(*array) : HostFields());
    for (const Slice& slice : array->fields) {
      slice.memory->require_readable();
      const std::size_t bytes = array->bytes(fields.size());
      if (ownership == Ownership::sole && is_host && is_exclusive(slice) && bytes > slice.memory->capacity() / 2) {
        slice.memory->hand_over();
        fields.push_back({slice.memory, host_pointer(address_of(slice))});
      } else {
        std::byte* const copy = new (std::nothrow) std::byte[bytes];
        if (copy == nullptr) throw_error<OutOfMemory>("the host has no room for an array of {} bytes", bytes);
        reads.push_back({fields.push_back({copy, std::default_delete<std::byte[]>()}).get(), &slice, bytes});
      }
    }
  }
  read_unless_faulted(channel, std::move(reads), statuses);
  for (FaultStatus* const status : statuses) status->clean = true;
  return all;
} catch (const std::bad_alloc&) {
  throw_host_is_full();
}

WEFT_API ArrayRef upload_own_shard(const Place& place, FunctionRef<ArrayRef(const Place&)> upload) {
  Distributor* const distributor = place.device->backend->distributor();
  return distributor != nullptr ? distributor->upload_shard(place, upload) : upload(place);
}

WEFT_API ArrayRef own_shard_of(const ArrayRef& array) {
  return array->shards ? array->device->backend->distributor()->own_shard(array) : array;
}

inline ArrayRef allocate_by(Slice (StreamState::*allocate)(std::size_t) const, const Place& place, Fields types,
                            std::span<const std::int64_t> extents) {
  if (Distributor* const distributor = place.device->backend->distributor())
    return distributor->allocate(place, types, {extents.begin(), extents.end()});
  DeviceArray array{place.device, std::move(types), {extents.begin(), extents.end()}, {}, {}, {}};
  while (array.fields.size() != array.types.size())
    array.fields.push_back((*place.stream.*allocate)(array.bytes(array.fields.size())));
  array.ready = place.stream->now();
  return std::make_shared<const DeviceArray>(std::move(array));
}

WEFT_API ArrayRef allocate_array(const Place& place, Fields types, std::span<const std::int64_t> extents) {
  return allocate_by(&StreamState::allocate, place, std::move(types), extents);
}

WEFT_API ArrayRef allocate_zeros(const Place& place, Fields types, std::span<const std::int64_t> extents) {
  return allocate_by(&StreamState::allocate_zeros, place, std::move(types), extents);
}

}  // namespace weft::inline WEFT_ABI::detail
