// Places in the user's source, and the numbers that stand for them in kernels.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "weft/core/small_vector.hpp"

namespace weft::inline WEFT_ABI::detail {

/// A place in the user's source. As a default argument, `Location where = {}` names the caller.
struct Location {
  const char* file;
  int line;
  constexpr Location(const char* file_name = __builtin_FILE(), int line_number = __builtin_LINE())
      : file(file_name), line(line_number) {}
};

/// For an operation that cannot fail.
inline constexpr Location unknown_location{nullptr, 0};

/// For a function or an operator that cannot take a default argument. Its messages give its name.
constexpr Location operands_of(const char* function) { return {function, 0}; }

/// The line that the arrays which this thread makes are credited to.
WEFT_PROCESS_WIDE inline thread_local Location traced_line = unknown_location;

/// As a default argument, `const CallSite& where = {}` names the caller too. Until the end of the caller's statement,
/// it is also the `traced_line`, unless the caller is weft itself.
struct CallSite : Location {
  CallSite(const char* file_name = __builtin_FILE(), int line_number = __builtin_LINE())
      : CallSite(Location(file_name, line_number)) {}
  CallSite(Location given) : Location(given) {
    ++alive;
    if (line != 0 && !is_in_weft(file)) traced_line = given;
  }
  CallSite(const CallSite&) = delete;
  CallSite& operator=(const CallSite&) = delete;
  /// The statements of coroutines may end out of turn, and what one of those restores must not outlive them all.
  ~CallSite() { traced_line = --alive > 0 ? outer_ : unknown_location; }

 private:
  static bool is_in_weft(std::string_view path) {
    constexpr std::string_view own = __FILE__;
    return path.starts_with(own.substr(0, own.size() - std::string_view("core/location.hpp").size()));
  }

  WEFT_PROCESS_WIDE static inline thread_local int alive = 0;

  Location outer_ = traced_line;
};

// A place that may fault is a site. A kernel gets its number as an argument, so no path enters the kernel's text.

WEFT_API std::uint32_t site_number(Location where);

/// The first of consecutive numbers that stand for these texts.
WEFT_API std::uint32_t site_numbers(const SmallVector<std::string>& texts);

/// The end of a message about a site.
WEFT_API std::string site_suffix(std::uint32_t number);

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/core/location.ipp"
#endif
