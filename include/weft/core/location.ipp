// The table of sites, which the whole process shares.
#pragma once

#include <mutex>
#include <string>

#include "weft/core/key_map.hpp"
#include "weft/core/location.hpp"
#include "weft/core/mutex.hpp"

namespace weft::inline WEFT_ABI::detail {

struct Sites {
  /// It is never destroyed, since programs may run from other destructors.
  WEFT_PROCESS_WIDE static Sites& instance() {
    static auto* const sites = new Sites;
    return *sites;
  }

  [[nodiscard]] std::uint32_t next() const { return static_cast<std::uint32_t>(suffixes.size()); }

  Mutex mutex;
  KeyMap<std::uint32_t> by_location, by_texts;
  SmallVector<std::string> suffixes{""};
};

WEFT_API std::uint32_t site_number(Location where) {
  if (where.file == nullptr) return 0;
  Sites& sites = Sites::instance();
  const std::scoped_lock lock(sites.mutex);
  const Key key{reinterpret_cast<std::uintptr_t>(where.file), static_cast<std::uint64_t>(where.line)};
  const std::uint32_t number = sites.by_location.find_or_add(key, sites.next());
  if (number == sites.next()) {
    sites.suffixes.push_back(where.line == 0 ? format_text(" (the operands of {})", where.file)
                                             : format_text(" (at {}:{})", where.file, where.line));
  }
  return number;
}

WEFT_API std::uint32_t site_numbers(const SmallVector<std::string>& texts) {
  Key key{texts.size()};
  for (const std::string& text : texts) key.append(text_key(text));
  Sites& sites = Sites::instance();
  const std::scoped_lock lock(sites.mutex);
  const std::uint32_t first = sites.by_texts.find_or_add(key, sites.next());
  if (first == sites.next()) sites.suffixes.append(texts);
  return first;
}

WEFT_API std::string site_suffix(std::uint32_t number) {
  Sites& sites = Sites::instance();
  const std::scoped_lock lock(sites.mutex);
  return sites.suffixes.at(number);
}

}  // namespace weft::inline WEFT_ABI::detail
