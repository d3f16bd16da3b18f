// Environment variables.
#pragma once

#include <strings.h>

#include <atomic>
#include <cstdlib>
#include <optional>
#include <string>

#include "weft/core/config.hpp"

namespace weft::inline WEFT_ABI::detail {

/// An empty variable counts as unset.
inline std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

/// Whether a variable is set, to anything but a word for "off".
inline bool is_switched_on(const char* name) {
  const std::string value = environment(name).value_or("0");
  for (const char* off : {"0", "false", "no", "off"}) {
    if (::strcasecmp(value.c_str(), off) == 0) return false;
  }
  return true;
}

/// Whether programs are to fault where they make a NaN. It must not change between building a program and running it.
WEFT_PROCESS_WIDE inline std::atomic<bool>& traps_nan() {
  static std::atomic<bool> is_on{is_switched_on("WEFT_TRAP_NAN")};
  return is_on;
}

}  // namespace weft::inline WEFT_ABI::detail
