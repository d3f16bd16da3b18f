// The one cost by which an array is computed where it is read, and not stored: the bytes that this spares memory,
// against the work that it repeats.
#pragma once

#include "weft/core/tunings.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Both sides are for one cell, and in a loop for one iteration.
struct Balance {
  double saved_bytes = 0;
  double repeated_additions = 0;

  /// In additions.
  [[nodiscard]] double gain() const { return saved_bytes * Tunings::additions_per_byte - repeated_additions; }
  [[nodiscard]] bool pays() const { return gain() >= 0; }
};

}  // namespace weft::inline WEFT_ABI::detail
