// Faults: what a running program can get wrong, and the error that says so.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "weft/core/extents.hpp"
#include "weft/core/location.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Each kind lists the values that it carries. `first` and `second` are two lists of them.
enum class FaultKind : std::uint8_t {
  index,              // index; extents
  unsigned_index,     // the same, for an index that came as a 64-bit unsigned number
  division,           // dividend
  unsigned_division,  // the same, for a 64-bit unsigned dividend
  unequal_shapes,     // extents; extents
  unequal_sizes,      // extents; extents
  concat_shapes,      // extents; extents
  empty_reduction,    // extents
  bad_range,          // begin, end, step; extent
  bad_length,         // segment, length
  segment_total,      // total; extent
  bad_offsets,        // segment, begin, end; extent
  no_offsets,         //
  empty_segment,      // segment
  bad_count,          // position, count
  launch_items,       // extents; items
  product_shapes,     // extents; extents
  bad_step,           // step
  diagnosis,          // none: the site is the whole message
};

struct FaultCode {
  FaultKind kind;
  std::uint8_t first;   // how many values are in the first list
  std::uint8_t second;  // and in the second

  /// Never 0, which means no fault.
  [[nodiscard]] constexpr std::uint32_t packed() const {
    return 1U << 24 | static_cast<std::uint32_t>(kind) << 16 | std::uint32_t{first} << 8 | second;
  }
  static constexpr FaultCode unpack(std::uint64_t word) {
    return {static_cast<FaultKind>(word >> 16 & 0xff), static_cast<std::uint8_t>(word >> 8),
            static_cast<std::uint8_t>(word)};
  }
};

/// The first fault of a run, as kernels write it: 64-bit words holding the code, the site and then the values.
using FaultRecord = std::array<std::int64_t, 2 + 2 * max_rank>;

[[noreturn]] inline void throw_fault(const FaultRecord& record) {
  const FaultCode code = FaultCode::unpack(static_cast<std::uint64_t>(record[0]));
  const std::string site = Sites::suffix(static_cast<std::uint32_t>(record[1]));
  const std::span<const std::int64_t> values = std::span(record).subspan(2);
  std::string first = format_shape(values.first(code.first));
  const std::string second = format_shape(values.subspan(code.first, code.second));
  const std::int64_t a = values[0];
  const std::int64_t b = values[1];
  const auto shape_error = [&](const std::string& message) { return ShapeError(message + site); };
  switch (code.kind) {
    case FaultKind::unsigned_index:
      first = format_list<std::uint64_t>(std::vector<std::uint64_t>(values.begin(), values.begin() + code.first));
      [[fallthrough]];
    case FaultKind::index: throw IndexError(fmt::format("index {} is outside extents {}{}", first, second, site));
    case FaultKind::division: throw ArithmeticError(fmt::format("integer division by zero ({} / 0){}", a, site));
    case FaultKind::unsigned_division:
      throw ArithmeticError(fmt::format("integer division by zero ({} / 0){}", static_cast<std::uint64_t>(a), site));
    case FaultKind::unequal_shapes:
      throw shape_error(fmt::format("shapes must be equal, but they are {} and {}", first, second));
    case FaultKind::unequal_sizes:
      throw shape_error(fmt::format("cannot reshape {} to {}: the sizes differ", first, second));
    case FaultKind::concat_shapes:
      throw shape_error(fmt::format("cannot concatenate {} and {}: they differ on another axis", first, second));
    case FaultKind::empty_reduction:
      throw shape_error(fmt::format("a reduction with no seed got an empty axis in extents {}", first));
    case FaultKind::bad_range:
      throw IndexError(fmt::format(
          "range({}, {}, {}) does not fit extent {}: it needs 0 <= begin <= end <= extent and a positive step{}", a, b,
          values[2], values[3], site));
    case FaultKind::bad_length:
      throw shape_error(fmt::format("segment {} has length {}, which is negative or longer than the array", a, b));
    case FaultKind::segment_total:
      throw shape_error(fmt::format("segment lengths sum to {}, but the extent is {}", a, b));
    case FaultKind::bad_offsets:
      throw shape_error(fmt::format("segment {} runs from {} to {}, but offsets must rise from 0 to the extent, {}", a,
                                    b, values[2], values[3]));
    case FaultKind::launch_items:
      throw shape_error(fmt::format("a launch of {} items cannot compute extents {}", values[code.first], first));
    case FaultKind::product_shapes: throw shape_error(fmt::format("cannot multiply matrices {} and {}", first, second));
    case FaultKind::bad_step:
      throw ArithmeticError(fmt::format("a loop's step is {}, but must be positive{}", a, site));
    case FaultKind::diagnosis: throw KernelError(site);
    case FaultKind::no_offsets: throw shape_error("offsets need at least one entry, but there are none");
    case FaultKind::empty_segment:
      throw shape_error(fmt::format("a reduction with no seed got the empty segment {}", a));
    case FaultKind::bad_count:
      throw shape_error(fmt::format("element {} expands to {} results, which is negative or past the limit", a, b));
  }
  throw InternalError("a kernel reported an unknown kind of fault");
}

}  // namespace weft::inline WEFT_ABI::detail
