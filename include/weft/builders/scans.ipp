// Defines the builders of scans.hpp.
#pragma once

#include "weft/builders/scans.hpp"
#include "weft/builders/wide_sums.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API NodeRef make_scan(const NodeRef& vector, const NodeList& seed, Combiner combiner, bool from_right) {
  return with_wide_sums(ScalarType::f32, vector->fields, {vector, seed, combiner}, [&](const Collecting& given) {
    return make_vector_scan(given.input, given.starts, given.combiner, from_right);
  });
}

WEFT_API std::pair<NodeRef, NodeRef> split_total(const NodeRef& scanned, const NodeList& shape, std::size_t axis,
                                                 bool from_right) {
  const auto view = [&](const NodeList& extents, ScalarFunction index) {
    return make_generate(make_list(extents), {},
                         [&](const Frame& frame) { return make_read(scanned, index(frame.indices())); });
  };
  const auto partial = [&](NodeList index) {
    if (from_right) index[axis] = index[axis] + 1;
    return index;
  };
  const auto total = [&](NodeList index) {
    index.insert(axis, from_right ? make_index_constant(0) : shape[axis]);
    return index;
  };
  NodeList others = shape;
  others.erase(axis);
  return {view(shape, partial), view(others, total)};
}

}  // namespace weft::inline WEFT_ABI::detail
