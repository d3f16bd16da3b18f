// The limits that weft states. Past one of them, it refuses with a LimitError or a compile error.
#pragma once

#include <cstddef>
#include <cstdint>

#include "weft/core/config.hpp"

namespace weft::inline WEFT_ABI::detail {

inline constexpr std::size_t max_rank = 8;
inline constexpr int max_block_size = 1024;
/// Elements of one array, stored or not. Byte counts and index arithmetic stay within 64 bits below it.
inline constexpr std::int64_t max_elements = std::int64_t{1} << 56;
/// Operations in the scalar functions of one kernel.
inline constexpr std::size_t max_kernel_nodes = 100'000;
/// Scalars in an element that a fold, a scan or a permute combines.
inline constexpr std::size_t max_combined_fields = 64;
/// Separate guards under which one value that may fault or loop is needed.
inline constexpr std::size_t max_guards = 256;
/// Nested `acond`, `awhile` and `iterate`.
inline constexpr std::size_t max_control_depth = 1'000;

/// A distributed device splits an array of this many elements. It is quicker to compute a smaller one on every rank
/// than to exchange it.
inline constexpr std::int64_t least_split_elements = 1 << 14;

/// Each of a device's caches of plans and kernels holds at least this many of the latest, and at most twice as many.
inline constexpr std::size_t cached_kernels = 512;

}  // namespace weft::inline WEFT_ABI::detail
