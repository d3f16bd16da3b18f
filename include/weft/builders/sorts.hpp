// Builds the stable sorts, and the search of their results.
#pragma once

#include "weft/builders/control.hpp"
#include "weft/builders/permutes.hpp"
#include "weft/builders/scans.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Whether one element goes before another.
using Ordering = FunctionRef<NodeRef(const NodeList&, const NodeList&)>;

/// The primitive, which is one pass of a radix sort: a stable partition of a vector by its last field, a u8, which is
/// dropped. `starts` says where the elements of each digit start.
WEFT_API NodeRef make_radix_partition(const NodeRef& digits, const NodeRef& starts, const NodeRef& shape);

/// The primitive that counts, for each byte of a vector of unsigned keys, how many have each of its values.
WEFT_API NodeRef make_count_digits(const NodeRef& keys);

/// The primitive that gives the positions which sort each row of unsigned keys. No row is past `longest_ordered_row`.
WEFT_API NodeRef make_order_rows(const NodeRef& keys);

/// An unsigned integer that orders as `a` does. The two zeros are equal, and NaN comes last in both directions.
WEFT_API NodeRef make_sort_key(const NodeRef& a, bool descending);

/// The Ordering that `make_radix_sort` gives.
struct NaturalOrder {
  bool descending;

  NodeRef operator()(NodeList a, NodeList b) const {
    for (NodeRef& field : a) field = make_sort_key(field, descending);
    for (NodeRef& field : b) field = make_sort_key(field, descending);
    return lexicographic(Primitive::less, a, b);
  }
};

/// The fields of `keys` followed by those of `payload`, which may be null.
WEFT_API NodeRef with_payload(const NodeRef& keys, const NodeRef& payload, Location where);

/// The widest element that a radix sort moves in each pass. A GPU's pass holds 256 elements at least in shared memory.
inline constexpr int max_moved_bytes = 64;

/// What the last node of a radix sort carries, so that `vmap` can sort all rows as one vector, where it could not pass
/// by pass. The node leads to both arrays, and so keeps them alive. The first fields of `elements` are the keys.
struct SortOrigin : Source {
  SortOrigin(const Node* sorted_keys, const Node* sorted_elements, bool is_descending)
      : keys(sorted_keys), elements(sorted_elements), descending(is_descending) {}

  const Node* keys;
  const Node* elements;
  bool descending;
};

inline bool has_sort_origin(const Node& node) {
  return node.source && (node.op == Op::generate || node.op == Op::radix_partition);
}

/// Sorts by each field of the keys, from the last. Wide elements stay where they are while their positions are sorted,
/// and are gathered once.
WEFT_API NodeRef make_radix_sort(const NodeRef& given, const NodeRef& payload, bool descending, Location where);

/// The same for each row of an array of any rank.
WEFT_API NodeRef make_row_sort(const NodeRef& keys, const NodeRef& payload, bool descending, Location where);

/// The innermost index of each element of `array`.
WEFT_API NodeRef make_columns(const NodeRef& array);

/// Sorts each row. `before` takes the fields of two keys.
WEFT_API NodeRef make_merge_sort(const NodeRef& keys, const NodeRef& payload, Ordering before, Location where);

/// For each of `values`, how many elements of the vector `sorted` go before it; with `after_equals`, or equal it.
WEFT_API NodeRef make_search(const NodeRef& sorted, const NodeRef& values, Ordering before, bool after_equals);

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/builders/sorts.ipp"
#endif
