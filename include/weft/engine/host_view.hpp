// Arrays in the caller's memory, without their C++ types, and the functions of the engine that read and write them.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "weft/engine/engine_api.hpp"

namespace weft::inline WEFT_ABI::detail {

/// How an element lies in the host's memory.
struct ElementLayout {
  std::size_t bytes;
  Fields fields;
  SmallVector<std::size_t> offsets = {};
  /// Kernels take the element as a few of these, unless its type or its length forbids that.
  std::optional<ScalarType> word = {};

  /// With more, a vector of each field would be as slow as the host's own copy.
  static constexpr std::size_t most_words = 16;

  [[nodiscard]] bool is_scalar() const { return bytes == static_cast<std::size_t>(size_of(fields.front())); }
  [[nodiscard]] std::int64_t words() const {
    return static_cast<std::int64_t>(bytes) / size_of(word.value_or(ScalarType::u8));
  }
};

/// The word for a layout that may be copied as bytes, and is aligned to `alignment`.
WEFT_API std::optional<ScalarType> word_for(const ElementLayout& layout, std::size_t alignment);

enum class Spacing : std::uint8_t {
  dense,      // The elements follow one another in row-major order.
  pitched,    // Those of each row do.
  scattered,  // Every axis has a stride of its own.
};

struct HostView {
  const ElementLayout* element;
  std::byte* data;
  ArrayExtents extents;
  Spacing spacing = Spacing::dense;
  ArrayExtents strides = {};     // in bytes; none if it is dense
  bool takes_any_shape = false;  // It is a plain range, in which any array of its size fits.
};

using HostViews = SmallVector<HostView, 2>;

/// The arguments of a call that reads the caller's structs and strided arrays where they lie.
struct ArgumentsInPlace : Arguments {
  HostViews views;
  Ids viewed;  // the number of the array that each of those is
};

/// These copy between the elements of a view, and one dense array for each field.
WEFT_API void split_fields(const HostView& from, std::span<std::byte* const> fields);
WEFT_API void merge_fields(const HostView& to, std::span<const std::byte* const> fields);

/// The array that reads a view whose element has a word. `shape` has its extents.
WEFT_API NodeRef borrow_view(const HostView& view, const NodeList& shape);

// These three return when each result is in its destination.
WEFT_API void launch_into(const Place& place, const Options& options, NodeList roots, const HostViews& destinations);
WEFT_API void call_into(const Place& place, const CompiledProgram& program, ArgumentsInPlace& arguments,
                        const HostViews& destinations);
WEFT_API void download_to(const DeviceArray& array, const HostView& destination);

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/engine/border/border.ipp"
#endif
