// Defines the builders of scans.hpp.
#pragma once

#include "weft/ops/scans.hpp"
#include "weft/ops/wide_sums.hpp"

namespace weft::inline WEFT_ABI::detail {

/// `array` with `seed` put before, or after, each row.
inline NodeRef seeded_rows(const NodeRef& array, const NodeList& seed, bool after) {
  const NodeRef& length = shape_of(array).back();
  return make_generate(make_list(with_last(shape_of(array), length + 1)), {}, [&](const Frame& frame) {
    const NodeList index = frame.indices();
    const NodeRef& column = index.back();
    return make_cond(after ? equals(column, length) : equals(column, 0), seed,
                     make_read(array, after ? index : with_last(index, column + -1), read_guarded));
  });
}

/// The same as `make_scan`, in the types that it is given.
inline NodeRef make_plain_scan(const NodeRef& array, const NodeList& seed, Combiner combiner, bool from_right) {
  const NodeList& shape = shape_of(array);
  if (shape.size() == 1) return make_vector_scan(array, seed, combiner, from_right);
  if (!seed.empty()) return make_plain_scan(seeded_rows(array, seed, from_right), {}, combiner, from_right);
  // All rows as one vector, whose elements carry a flag at which the scan starts again.
  const NodeRef flagged = make_generate(shape_node(array), {}, [&](const Frame& frame) {
    return joined(frame.element(array),
                  {equals(frame.indices().back(), from_right ? shape.back() + -1 : make_index_constant(0))});
  });
  const auto restarting = [&](const NodeList& a, const NodeList& b) {
    const NodeList& later = from_right ? a : b;
    return joined(make_cond(later.back(), without_last(later), combiner(without_last(a), without_last(b))),
                  {a.back() | b.back()});
  };
  return make_reshape(
      select_fields(make_vector_scan(make_flatten(flagged), {}, restarting, from_right), 0, array->fields.size()),
      shape);
}

WEFT_API NodeRef make_scan(const NodeRef& array, const NodeList& seed, Combiner combiner, bool from_right) {
  return with_wide_sums(ScalarType::f32, array->fields, array, seed, combiner,
                        [&](const NodeRef& input, const NodeList& starts, Combiner op) {
                          return make_plain_scan(input, starts, op, from_right);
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
