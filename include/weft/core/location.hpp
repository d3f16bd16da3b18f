// Places in the user's source, and the numbers that stand for them in kernels.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "weft/core/config.hpp"

namespace weft::inline WEFT_ABI::detail {

/// A place in the user's source. As a default argument, `Location where = {}` names the caller.
struct Location {
  const char* file;
  int line;

  constexpr Location(const char* file_name = __builtin_FILE(), int line_number = __builtin_LINE())
      : file(file_name), line(line_number) {}
};

/// For operators, which cannot take a default argument.
inline constexpr Location unknown_location{nullptr, 0};

/// Numbers the places that may fault. A kernel gets the number as an argument, so no path enters its text.
class Sites {
 public:
  static std::uint32_t number(Location where) {
    if (where.file == nullptr) return 0;
    Sites& sites = instance();
    const std::scoped_lock lock(sites.mutex_);
    const auto [entry, added] = sites.numbers_.try_emplace({where.file, where.line}, sites.next());
    if (added) sites.names_.push_back(fmt::format(" (at {}:{})", where.file, where.line));
    return entry->second;
  }

  /// The first of consecutive numbers that stand for these texts.
  static std::uint32_t number_all(const std::vector<std::string>& texts) {
    Sites& sites = instance();
    const std::scoped_lock lock(sites.mutex_);
    const auto [entry, added] = sites.runs_.try_emplace(texts, sites.next());
    if (added) sites.names_.insert(sites.names_.end(), texts.begin(), texts.end());
    return entry->second;
  }

  /// The end of a message about that place.
  static std::string suffix(std::uint32_t number) {
    Sites& sites = instance();
    const std::scoped_lock lock(sites.mutex_);
    return sites.names_.at(number);
  }

 private:
  static Sites& instance() {
    static auto* const sites = new Sites;  // never destroyed: programs may run from other destructors
    return *sites;
  }

  [[nodiscard]] std::uint32_t next() const { return static_cast<std::uint32_t>(names_.size()); }

  std::mutex mutex_;
  std::map<std::pair<const char*, int>, std::uint32_t> numbers_;
  std::map<std::vector<std::string>, std::uint32_t> runs_;
  std::vector<std::string> names_{""};
};

}  // namespace weft::inline WEFT_ABI::detail
