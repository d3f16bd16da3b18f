// Hashing of word sequences, the keys of weft's in-memory tables.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "weft/core/config.hpp"

namespace weft::inline WEFT_ABI::detail {

using Key = std::vector<std::uint64_t>;

// Both take a span too, so that a lookup needs no copy.
struct KeysEqual {
  using is_transparent = void;
  bool operator()(std::span<const std::uint64_t> a, std::span<const std::uint64_t> b) const {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }
};

struct KeyHash {
  using is_transparent = void;
  std::size_t operator()(std::span<const std::uint64_t> key) const {
    return std::hash<std::string_view>{}({reinterpret_cast<const char*>(key.data()), key.size_bytes()});
  }
};

constexpr std::uint64_t pair_key(std::uint32_t high, std::uint32_t low) { return std::uint64_t{high} << 32 | low; }

}  // namespace weft::inline WEFT_ABI::detail
