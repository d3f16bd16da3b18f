// The data behind a `use`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "weft/ir/node.hpp"
#include "weft/runtime/device_array.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Elements on the host, one after another.
struct HostData {
  const void* elements = nullptr;
  std::int64_t count = 0;
  /// Copies the elements into one array for each field. Null for scalars, which are such an array already.
  void (*split)(const void* elements, std::int64_t count, std::span<std::byte* const> fields) = nullptr;
  std::shared_ptr<const void> owner = {};  // null if they are borrowed
};

struct Input final : Source {
  HostData host;
  bool on_device = false;
  std::weak_ptr<const DeviceArray> borrowed;
  /// A consumed buffer. The launch that alone can still reach this source takes it.
  mutable std::shared_ptr<const DeviceArray> owned;
};

}  // namespace weft::inline WEFT_ABI::detail
