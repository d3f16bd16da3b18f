// Defines the functions of script.hpp that are not templates.
#pragma once

#include "weft/handwritten/script.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API std::size_t find_size(const NamedSizes& sizes, std::string_view name) {
  std::string known;
  for (std::size_t k = 0; k != sizes.size(); ++k) {
    if (sizes[k].name == name) return k;
    known += format_text(" \"{}\"", sizes[k].name);
  }
  throw_error<Error>("the kernel has no size \"{}\"; it has{}", name, known.empty() ? " none" : known);
}

}  // namespace weft::inline WEFT_ABI::detail
