// Formats the engine's messages and generated source.
//
// fmt::format checks its format string by instantiating a parser for each type, which costs every source file that sees
// the call. Here only the number of fields is checked at compile time, and the rest is left to fmt's compiled library.
#pragma once

#include <fmt/format.h>
#include <type_traits>

#include <cstddef>
#include <string>

#include "weft/core/config.hpp"

namespace weft::inline WEFT_ABI::detail {

/// A literal format string for `Count` values. Its fields may be numbered by one digit.
template <std::size_t Count>
struct FormatString {
  consteval FormatString(const char* literal) : text(literal) {
    std::size_t fields = 0;
    for (; *literal != '\0'; ++literal) {
      if (*literal != '{' || *++literal == '{') continue;
      const bool is_numbered = *literal >= '0' && *literal <= '9';
      const std::size_t position = is_numbered ? static_cast<std::size_t>(*literal - '0') : fields;
      if (position >= fields) fields = position + 1;
    }
    if (fields != Count) throw fmt::format_error("the number of fields is not the number of values");
  }

  const char* text;
};

/// nvcc tries to deduce the count from the literal unless the type is hidden from deduction.
template <class... Values>
using FormatStringFor = std::type_identity_t<FormatString<sizeof...(Values)>>;

[[gnu::noinline]] inline std::string format_erased(const char* text, fmt::format_args values) {
  return fmt::vformat(text, values);
}

template <class... Values>
WEFT_LIGHTLY_OPTIMISED std::string format_text(FormatStringFor<Values...> format, const Values&... values) {
  return format_erased(format.text, fmt::make_format_args(values...));
}

}  // namespace weft::inline WEFT_ABI::detail
