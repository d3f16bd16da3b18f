// Defines the builders of selection.hpp.
#pragma once

#include "weft/builders/selection.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API NodeRef starts_run(const Frame& frame, const NodeRef& array) {
  const NodeList before =
      make_stencil_read(frame, array, shape_of(array), std::array{std::int64_t{-1}}, {{Edge::clamp}});
  return equals(frame.index(0), 0) | ~all_equal(before, frame.element(array));
}

WEFT_API NodeRef make_unique(const NodeRef& array) {
  return make_filter(make_generate(shape_node(array), {}, [&](const Frame& frame) {
    return joined(frame.element(array), {starts_run(frame, array)});
  }));
}

}  // namespace weft::inline WEFT_ABI::detail
