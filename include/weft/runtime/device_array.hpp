// An array on a device, as handles and running programs share it.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>

#include "weft/core/scalar_type.hpp"

namespace weft::inline WEFT_ABI::detail {

class Allocation;
class DeviceState;
class Queue;
namespace distribution {
struct Shards;
}

enum class Mutability : std::uint8_t { writable, read_only };

/// Says that a queue has run up to one of its commands. With no queue, there is nothing to wait for.
struct Event {
  std::shared_ptr<Queue> queue;
  std::uint64_t command = 0;
};

/// One field of an array: its elements follow one another from a byte offset into an allocation.
struct Slice {
  std::shared_ptr<Allocation> memory;
  std::size_t offset = 0;
};

/// Whether a launch, or one whose results it used, went wrong.
struct FaultStatus {
  Slice record;                    // a FaultRecord on the device
  std::exception_ptr failure;      // or else the error, if the host has seen it already
  std::atomic<bool> clean{false};  // the record has been read, and was empty
};

using ArrayExtents = SmallVector<std::int64_t, 4>;
using Slices = SmallVector<Slice, 4>;

using HostFields = SmallVector<std::shared_ptr<std::byte>>;

struct DeviceArray {
  std::shared_ptr<DeviceState> device;
  Fields types;
  ArrayExtents extents;
  Slices fields;
  std::shared_ptr<FaultStatus> status;  // null if nothing could go wrong
  Event ready;
  std::shared_ptr<distribution::Shards> shards = {};  // on a distributed device, in place of the fields

  [[nodiscard]] std::int64_t size() const {
    std::int64_t product = 1;
    for (const std::int64_t extent : extents) product *= extent;
    return product;
  }
  [[nodiscard]] std::size_t bytes(std::size_t field) const {
    return static_cast<std::size_t>(size() * size_of(types[field]));
  }
};

}  // namespace weft::inline WEFT_ABI::detail
