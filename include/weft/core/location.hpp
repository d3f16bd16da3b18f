// Places in the user's source, and the numbers that stand for them in kernels.
#pragma once

#include <cstdint>
#include <string>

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
