// Builds a branch that computes some arrays only if they will be read.
#pragma once

#include "weft/builders/control.hpp"

namespace weft::inline WEFT_ABI::detail {

/// A branch that gives `arrays` if `test` holds, and otherwise stand-ins whose extents are 0. It then gives `shared`
/// whichever way it goes, so those arrays are computed before it.
inline NodeRef make_optional_branch(const NodeRef& test, const NodeList& arrays, const NodeList& shared = {}) {
  const NodeRef zero = make_index_constant(0);
  // Each mentions the test. Otherwise those of all branches would be one array, needed under too many guards.
  NodeList empty;
  for (const NodeRef& array : arrays) {
    NodeList element;
    for (const ScalarType type : array->fields) element.push_back(make_convert(type, test));
    empty.push_back(
        make_generate(make_list(NodeList(shape_of(array).size(), zero)), {}, [&](const Frame&) { return element; }));
  }
  return make_branch(test, make_list(joined(arrays, shared)), make_list(joined(empty, shared)), branch_is_optional);
}

}  // namespace weft::inline WEFT_ABI::detail
