// Faults: what a running program can get wrong, and the error that says so.
#pragma once

#include <cstdint>
#include <span>
#include <string>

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
  no_room,            // length, step; extent
  bad_length,         // segment, length
  segment_total,      // total; extent
  bad_offsets,        // segment, begin, end; extent
  no_offsets,         //
  empty_segment,      // segment
  bad_count,          // position, count
  launch_items,       // extents; items
  product_shapes,     // extents; extents
  bad_step,           // step
  unequal_batches,    // extent; extent
  unequal_rows,       // extents; extents
  too_many_rows,      // count
  no_broadcast,       // extents; extents
  bad_padding,        // before, after; extent
  bad_top_count,      // k; extent
  bad_quantile,       // the bits of a double
  bad_transform,      // length
  unequal_labels,     // subscript, extent, extent
  not_associative,    // field or -1, and the bits of doubles: two results, and three operands
  not_commutative,    // the same, with two operands
  bad_bins,           // count, and the bits of two doubles
  not_square,         // extents
  solve_shapes,       // extents; extents
  not_finite,         // the place of a matrix in its batch; -1
  singular,           // the same; column
  indefinite,         // likewise
  no_convergence,     // the place of a matrix
  sparse_entry,       // number, row, column; extents
  sparse_no_columns,  // entries
  sparse_extents,     // extents; the largest index
  unsolved,           // iterations, and the bits of two doubles: the relative residual and the tolerance
  destination,        // extents; extents
  diagnosis,          // none: the site is the whole message
  requirement,        // likewise
  cancelled,          // none
  made_nan,           // the bits of the operands as doubles; the site says what was done with them
  print,              // the bits of each field. It is no fault: the run prints them and goes on.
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

/// Whether a fault says that a slice has no valid length.
constexpr bool is_about_slice_length(FaultKind kind) {
  return kind == FaultKind::bad_range || kind == FaultKind::no_room;
}

/// Whether a fault's first list is the place of a matrix in its batch.
constexpr bool has_place_in_batch(FaultKind kind) {
  return kind == FaultKind::not_finite || kind == FaultKind::singular || kind == FaultKind::indefinite ||
         kind == FaultKind::no_convergence;
}

/// The first fault of a run, as kernels write it: 64-bit words holding the code, the site and then the values.
using FaultRecord = std::array<std::int64_t, 2 + 2 * max_rank>;

constexpr bool is_print(std::uint64_t code) { return FaultCode::unpack(code).kind == FaultKind::print; }

/// In a run whose kernels print, the FaultRecord is followed by a word that counts the prints, and then by room for
/// the records of this many.
inline constexpr std::int64_t most_logged_prints = 128;

[[noreturn]] WEFT_API void throw_fault(const FaultRecord& record);

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/core/fault.ipp"
#endif
