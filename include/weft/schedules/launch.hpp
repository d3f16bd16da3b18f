// What a schedule decides for one launch: which variant of the kernel, and how many blocks.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "weft/core/scalar_type.hpp"

namespace weft::inline WEFT_ABI::detail {

struct Target {
  enum class Kind : std::uint8_t { gpu, cpu };
  Kind kind;
  int processors;      // multiprocessors, or threads
  int block_size = 0;  // of a map, if the caller chose one
};

/// Everything beside the Work that the kernel's text depends on.
struct Variant {
  /// What the launch's values show about a node. A store's is on its position. A transposed load is contiguous from row
  /// to row.
  enum Finding : char {
    nothing = 0,
    holds = 1,
    rising = 2,
    falling = 4,
    store_rising = 8,
    store_falling = 16,
    transposed = 32
  };

  std::string findings;         // one a node
  int width = 1;                // consecutive columns in a vector access
  std::array<int, 4> layout{};  // the schedule's own
  int columns = 0;              // if they are so few that the text has their number
  bool whole = false;           // of the Work that it is for

  [[nodiscard]] bool found(std::uint32_t node, int finding) const { return (findings[node] & finding) != 0; }
  bool operator==(const Variant&) const = default;
};

/// The values of one launch. Pointers are given by their addresses.
struct Call {
  std::span<const Bits> arguments, inputs, outputs;
  std::int64_t rounds = 1;  // that a loop has left
};

struct Sizes {
  std::int64_t rows, columns, results, segments;
  bool column_major;       // most loads are contiguous from row to row, not along a row
  bool all_pairs = false;  // every row loads the same columns
  std::int64_t rounds = 1;
};

struct Launch {
  Variant variant;
  std::int64_t blocks = 0;
  std::array<std::int64_t, 4> geometry{};  // the schedule's own scalar arguments
  std::int64_t scratch = 0;                // elements in each scratch array
  std::int64_t zeroed = 0;                 // elements in the zeroed one
  std::int64_t rounds = 1;                 // of a loop, that it does
};

}  // namespace weft::inline WEFT_ABI::detail
