// Turns a program's inputs into memory on its device, runs it, and wraps what it gives as arrays.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <utility>

#include "weft/core/float_mode.hpp"
#include "weft/engine/engine_api.hpp"
#include "weft/exec/device_state.hpp"
#include "weft/runtime/host_platform.hpp"

namespace weft::inline WEFT_ABI::detail {

struct ByteRange {
  Address first;
  std::size_t bytes;

  [[nodiscard]] bool overlaps(const ByteRange& other) const {
    return first < other.first + other.bytes && other.first < first + bytes;
  }
};

class Invocation {
 public:
  Invocation(std::shared_ptr<DeviceState> device, StreamState& stream) : device_(std::move(device)), stream_(stream) {
    bindings.device = &device_;
  }

  [[nodiscard]] DeviceState& device() const { return *device_; }

  /// `is_private` says that nobody but this run can reach the source again.
  void add_source(const Input& input, const Fields& types, bool is_private) {
    if (input.is_parameter) throw_unbound_parameter();
    if (!input.on_device) {
      return note_foreign(bindings.sources.push_back(stage(input.host, types)), types, input.host.count);
    }
    const std::shared_ptr<const DeviceArray> array = input.borrowed.lock();
    if (!array)
      throw_error<LifetimeError>(
          "a program borrows a buffer that has been released or consumed since; keep the buffer until the program is "
          "run, or move it into use()");
    add_array(*array);
    if (is_private && input.owned) consumed_.push_back(&input);
  }

  void add_array(const DeviceArray& array) {
    device_->require_own(array);
    add_status(array.status);
    for (const Slice& field : array.fields) field.memory->require_readable();
    bindings.sources.push_back(array.fields);
    if (!array.shards) note_foreign(array.fields, array.types, array.size());
    if (array.shards) bindings.shards.push_back(array.shards);
  }

  /// The results fail if the launch that made `array` does, although they use only its extents.
  void add_dependence(const DeviceArray& array) {
    array.device == device_ ? add_status(array.status) : await_array(array);
  }

  void add_result(const Fields& types, ArrayExtents extents) {
    results_.push_back({device_, types, std::move(extents), {}, {}, {}});
  }

  /// The run will say their extents.
  void add_results(const NodeList& roots) {
    results_.reserve(roots.size());
    for (const NodeRef& root : roots)
      add_result(root->fields, ArrayExtents(root->operands[ArrayView::shape_position]->operands.size()));
  }

  /// The results stay in this object, and may be views of the sources.
  std::span<DeviceArray> compute(const Executable& executable) {
    const TimeLogs::Span span(device_->backend->time_logs, Activity::Kind::running);
    // Only now, because the same buffer may be borrowed as well.
    for (const Input* input : consumed_) input->owned = nullptr;
    try {
      if (!failure_) executable.run(bindings, stream_, results_);
    } catch (const DeferredFault& fault) {
      failure_ = share<FaultStatus>(new FaultStatus);
      failure_->failure = fault.error;
    }
    // Whatever the run has not taken must not count as another holder of a result's memory.
    bindings.sources.clear();
    for (DeviceArray& result : results_) {
      if (failure_) result.status = failure_;
      result.ready = stream_.now();
    }
    return results_;
  }

  ArrayRefs run(const Executable& executable, bool detach) {
    compute(executable);
    if (detach && !failure_) detach_results();
    ArrayRefs arrays;
    for (DeviceArray& result : results_) {
      result.ready.command = stream_.queue().submitted();
      arrays.push_back(std::make_shared<const DeviceArray>(std::move(result)));
    }
    return arrays;
  }

  Bindings bindings;
  SmallVector<ByteRange, 4> foreign_sources;  // what the run reads of memory that is not weft's own

 private:
  /// Such an array has one field. That of a launch which has failed has none.
  void note_foreign(const Slices& fields, const Fields& types, std::int64_t count) {
    if (fields.size() == 1 && !fields.front().memory->is_ours())
      foreign_sources.push_back({address_of(fields.front()), static_cast<std::size_t>(count * size_of(types.front()))});
  }

  void add_status(const std::shared_ptr<FaultStatus>& status) {
    if (status && status->failure && !failure_) failure_ = status;
    if (status && !status->clean && !bindings.statuses.contains(status)) bindings.statuses.push_back(status);
  }

  Slices stage(const HostData& data, const Fields& types) const {
    const bool direct = device_->platform->is_host;
    const auto bytes = [&](ScalarType type) { return static_cast<std::size_t>(data.count * size_of(type)); };
    if (data.split == nullptr) {  // not a conditional within the braces, which crashes nvcc
      if (direct) return {foreign_slice(host_address(data.elements), data.owner, Mutability::read_only)};
      return {stream_.upload(data.elements, bytes(types[0]))};
    }
    Slices slices;
    SmallVector<SmallVector<std::byte>> staged;
    SmallVector<std::byte*> fields;
    for (const ScalarType type : types)
      fields.push_back(direct ? host_pointer(address_of(slices.push_back(stream_.allocate(bytes(type)))))
                              : staged.push_back(SmallVector<std::byte>(bytes(type))).data());
    data.split(data.elements, data.count, fields);
    for (const SmallVector<std::byte>& field : staged) slices.push_back(stream_.upload(field.data(), field.size()));
    return slices;
  }

  /// Copies each field that is a view of an input or overlaps an earlier one, or that would keep much more memory
  /// alive.
  void detach_results() {
    struct Part {
      Slice* slice;
      std::size_t bytes;
      bool copied;
    };
    SmallVector<Part, 4> parts;
    for (DeviceArray& result : results_) {
      for (std::size_t field = 0; field != result.fields.size(); ++field)
        parts.push_back({&result.fields[field], result.bytes(field), false});
    }
    for (Part& part : parts) {
      const Slice& slice = *part.slice;
      long sharers = 0;
      for (const Part& other : parts) {
        if (other.slice->memory != slice.memory) continue;
        ++sharers;
        part.copied = part.copied || (&other < &part && other.slice->offset < slice.offset + part.bytes &&
                                      slice.offset < other.slice->offset + other.bytes);
      }
      part.copied = part.copied || sharers != slice.memory.use_count() || !slice.memory->is_ours() ||
                    slice.memory->capacity() / 8 > part.bytes + allocation_granule;
    }
    for (const Part& part : parts) {
      if (part.copied) *part.slice = stream_.duplicate(*part.slice, part.bytes);
    }
  }

  DefaultFloatMode mode_;
  std::shared_ptr<DeviceState> device_;
  StreamState& stream_;
  SmallVector<const Input*> consumed_;
  SmallVector<DeviceArray, 2> results_;
  std::shared_ptr<FaultStatus> failure_;
};

}  // namespace weft::inline WEFT_ABI::detail
