// Hashes that processes can compare.
#pragma once

#include <array>
#include <cstring>
#include <string_view>

#include "weft/core/key_map.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Joins words into a hash that is the same in every process.
inline std::uint64_t mixed(std::uint64_t hash, std::uint64_t word) {
  const __uint128_t product = __uint128_t{hash ^ word ^ 0x243f'6a88'85a3'08d3} * 0x9e37'79b9'7f4a'7c15;
  return static_cast<std::uint64_t>(product >> 64) ^ static_cast<std::uint64_t>(product);
}

/// Every byte counts. Four chains of multiplications run side by side, so that it keeps up with memory.
inline std::uint64_t hash_of_bytes(std::string_view bytes) {
  std::array<std::uint64_t, 4> lanes{};
  std::uint64_t hash = 0;
  for (; bytes.size() >= sizeof lanes; bytes.remove_prefix(sizeof lanes)) {
    std::array<std::uint64_t, 4> words{};
    std::memcpy(words.data(), bytes.data(), sizeof words);
    lanes = {mixed(lanes[0], words[0]), mixed(lanes[1], words[1]), mixed(lanes[2], words[2]),
             mixed(lanes[3], words[3])};
  }
  for (const std::uint64_t lane : lanes) hash = mixed(hash, lane);
  for (const std::uint64_t word : text_key(bytes)) hash = mixed(hash, word);
  return hash;
}

}  // namespace weft::inline WEFT_ABI::detail
