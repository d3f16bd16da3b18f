// Builds folds. All but one go along the innermost axis.
#pragma once

#include "weft/builders/broadcast.hpp"
#include "weft/builders/combiner.hpp"

namespace weft::inline WEFT_ABI::detail {

/// What the fold of a product with a vector carries, so that `vmap` can make a matrix product of it. Only a program
/// that has such a fold then compiles the contractions.
struct ProductOrigin : Source {
  using Factor = NodeRef (*)(const NodeRef& products, AxisSet summed);
  explicit ProductOrigin(Factor factor) : as_contraction(factor) {}

  Factor as_contraction;
};

inline NodeRef with_origin(const NodeRef& fold, std::shared_ptr<const Source> origin) {
  Binder combiner = 0;
  for (const NodeRef& operand : fold->operands) combiner = std::max(combiner, operand->function);
  return make_node(*fold.get(), fold->operands, combiner, std::move(origin));
}

/// An empty `seed` is none. `flags` are CombineFlags.
WEFT_API NodeRef make_fold(const NodeRef& array, const NodeList& seed, Combiner combiner, Location where,
                           Bits flags = 0);

/// The same for a vector. A program with no other folds does not compile what merges the kernels of several rows.
WEFT_API NodeRef make_vector_fold(const NodeRef& vector, const NodeList& seed, Combiner combiner, Location where,
                                  Bits flags = 0);

/// An array of rank 0 that holds the greatest of 0 and the 64-bit `counts`. Under a `vmap` it is the greatest of all
/// rows, so it may give an extent although the counts differ by row.
inline NodeRef make_upper_bound(const NodeRef& counts) {
  return make_vector_fold(make_flatten(counts), {make_index_constant(0)}, Fieldwise{Primitive::max}, unknown_location,
                          combine_spans_rows);
}

inline bool is_upper_bound(const Operation& node) {
  return node.op == Op::fold && (node.bits & combine_spans_rows) != 0;
}

/// The position of the first least, or greatest, element on the innermost axis, or of the first NaN.
WEFT_API NodeRef make_arg_extreme(const NodeRef& array, bool greatest, Location where);

/// One fold for each run of neighbours among `axes`, from the innermost, or one for all of a small window. With several
/// runs the seed must be neutral.
WEFT_API NodeRef make_fold_of_axes(const NodeRef& array, AxisSet axes, const NodeList& seed, Combiner combiner,
                                   Location where);

}  // namespace weft::inline WEFT_ABI::detail
