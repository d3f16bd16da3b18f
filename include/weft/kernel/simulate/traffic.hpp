// Counts what one launch's accesses would cost a GPU, a warp's instruction at a time.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "weft/core/device_info.hpp"
#include "weft/kernel/kernel.hpp"

namespace weft::inline WEFT_ABI::detail::machine {

class TrafficMeter {
 public:
  explicit TrafficMeter(Traffic& total) : total_(total) {}

  /// Notes one lane's part of the current instruction.
  void touch(Space space, std::uint64_t address, std::size_t bytes) {
    if (space == Space::global) total_.requested_bytes += bytes;
    const std::uint64_t unit = space == Space::global ? sector_bytes : bank_bytes;
    for (std::uint64_t at = address / unit; at * unit < address + bytes; ++at) {
      if (units_.empty() || units_.back() != at) units_.push_back(at);
    }
  }

  void finish_instruction(Space space, bool writes) {
    std::sort(units_.begin(), units_.end());
    units_.truncate(static_cast<std::size_t>(std::unique(units_.begin(), units_.end()) - units_.begin()));
    if (space == Space::global) {
      count_sectors(writes);
    } else if (space == Space::shared && !units_.empty()) {
      std::array<std::uint64_t, banks> words{};
      for (const std::uint64_t word : units_) ++words[word % banks];
      ++total_.shared_accesses;
      total_.bank_conflicts += *std::max_element(words.begin(), words.end()) - (units_.size() + banks - 1) / banks;
    }
    units_.clear();
  }

 private:
  static constexpr std::uint64_t sector_bytes = 32, bank_bytes = 4, banks = 32, cache_sets = 8192;

  /// The cache holds four sectors a set, the most recent first, each as its number and whether it has been written.
  void count_sectors(bool writes) {
    cache_.resize(cache_sets);
    total_.transactions += units_.size();
    for (const std::uint64_t sector : units_) {
      auto& set = cache_[sector % cache_sets];
      auto* const found =
          std::find_if(set.begin(), set.end() - 1, [&](std::uint64_t line) { return line / 2 == sector; });
      const bool hit = *found / 2 == sector;
      const bool dirty = hit && *found % 2 == 1;
      if (writes ? !dirty : !hit) total_.moved_bytes += sector_bytes;
      *found = sector * 2 + (writes || dirty ? 1 : 0);
      for (auto* line = found; line != set.begin(); --line) std::swap(*line, line[-1]);
    }
  }

  Traffic& total_;
  SmallVector<std::uint64_t> units_;  // sectors, or words
  SmallVector<std::array<std::uint64_t, 4>> cache_;
};

}  // namespace weft::inline WEFT_ABI::detail::machine
