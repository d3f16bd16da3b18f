// The data behind a `use`.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "weft/core/limits.hpp"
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
  bool is_parameter = false;  // of a Program, whose calls replace it
  std::weak_ptr<const DeviceArray> borrowed;
  /// A consumed buffer. The launch that alone can still reach this source takes it.
  mutable std::shared_ptr<const DeviceArray> owned;
};

inline const Input& input_of(const Node& source) { return static_cast<const Input&>(*source.source); }

/// Why a host value may not be what its bits say.
struct ValueOrigin final : Source {
  /// The value is an extent of this array, whose launch may have failed. It has no fields, so it holds no memory.
  /// Without one, the value is a parameter of a Program, and only a call of that gives it bits.
  std::optional<DeviceArray> unsettled;
};

inline const ValueOrigin& origin_of(const Node& host_value) {
  return static_cast<const ValueOrigin&>(*host_value.source);
}

/// A host value that each call of a Program replaces.
WEFT_API NodeRef make_parameter(ScalarType type);

/// The array that a host value with an origin is an extent of. Throws if the value is a parameter.
WEFT_API const DeviceArray& unsettled_array_of(const Node& host_value);

[[noreturn]] WEFT_API void throw_unbound_parameter();

/// What one call of a Program or a kernel is given, each kind in the order of the parameters.
struct Arguments {
  struct Array {
    Input data;

    std::array<std::int64_t, max_rank> extents = {};
  };

  SmallVector<Bits, 16> scalars;  // with the extents that are not static
  SmallVector<Array, 4> arrays;
};

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/engine/sources.ipp"
#endif
