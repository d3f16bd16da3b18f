// Builds folds.
#pragma once

#include <utility>

#include "weft/algorithms/fold.hpp"
#include "weft/builders/folds.hpp"
#include "weft/builders/wide_sums.hpp"

namespace weft::inline WEFT_ABI::detail {

inline NodeRef make_fold_with(const Collective& definition, const NodeRef& array, const NodeList& seed,
                              Combiner combiner, Location where, Bits flags) {
  const NodeList& shape = shape_of(array);
  const NodeList outer = without_last(shape);
  NodeList checks;
  if (seed.empty()) {
    checks.push_back(requirement(~equals(shape.back(), 0) | equals(product_of(outer), 0),
                                 make_fail(FaultKind::empty_reduction, where, shape)));
  }
  const auto build = [&](const Collecting& given) {
    const auto& [input, starts, op] = given;
    return make_combining({Op::fold, {}, 0, flags, input->fields, &definition}, outer, checks, input, op,
                          {make_list(starts)});
  };
  return with_wide_sums(ScalarType::f32, array->fields, {array, seed, combiner}, build);
}

WEFT_API NodeRef make_fold(const NodeRef& array, const NodeList& seed, Combiner combiner, Location where, Bits flags) {
  static constexpr Fold definition;
  return make_fold_with(definition, array, seed, combiner, where, flags);
}

WEFT_API NodeRef make_vector_fold(const NodeRef& vector, const NodeList& seed, Combiner combiner, Location where,
                                  Bits flags) {
  static constexpr VectorFold definition;
  return make_fold_with(definition, vector, seed, combiner, where, flags);
}

WEFT_API NodeRef make_arg_extreme(const NodeRef& array, bool greatest, Location where) {
  const NodeRef keyed = make_generate(shape_node(array), {}, [&](const Frame& frame) {
    return NodeList{make_order_key(frame.element(array)[0], greatest, NanPlace::first), frame.indices().back()};
  });
  const auto earlier = [](const NodeList& a, const NodeList& b) {
    return make_cond(lexicographic(Primitive::less, b, a), b, a);
  };
  return select_fields(make_fold(keyed, {}, earlier, where, combine_commutes), 1, 1);
}

/// Where `axes` are a small window whose extents are known, the array with that as its last axis; else null. The
/// extents become constants, so that the planner can unroll the window.
inline NodeRef with_window_last(const NodeRef& array, AxisSet axes) {
  NodeList shape = select_axes(shape_of(array), ~axes);
  const std::size_t kept = shape.size();
  Bits terms = 1;
  for (const NodeRef& extent : select_axes(shape_of(array), axes)) {
    const Bits length = fixed_value(*extent.get()).value_or(0);
    if (length == 0 || length > longest_window || (terms *= length) > longest_window) return {};
    shape.push_back(make_constant(ScalarType::i64, length));
  }
  const NodeRef windows = make_generate(make_list(shape), {}, [&](const Frame& frame) {
    NodeList index;
    for (std::size_t outer = 0, inner = kept; index.size() != shape.size();)
      index.push_back(frame.index(has_axis(axes, index.size()) ? inner++ : outer++));
    return make_read(array, index);
  });
  shape.truncate(kept);
  return make_reshape(windows, joined(shape, {make_constant(ScalarType::i64, terms)}));
}

WEFT_API NodeRef make_fold_of_axes(const NodeRef& array, AxisSet axes, const NodeList& seed, Combiner combiner,
                                   Location where) {
  const bool has_several_runs = std::popcount(axes & ~(axes >> 1)) > 1;
  if (const NodeRef windows = has_several_runs ? with_window_last(array, axes) : NodeRef())
    return make_fold(windows, seed, combiner, where);
  NodeRef rest = array;
  while (axes != 0) {
    const auto end = static_cast<std::size_t>(std::bit_width(axes));
    std::size_t begin = end - 1;
    while (begin != 0 && has_axis(axes, begin - 1)) --begin;
    const NodeList& shape = shape_of(rest);
    NodeList merged(shape.begin(), shape.begin() + begin);
    merged.push_back(product_of({shape.begin() + begin, shape.begin() + end}));
    merged.append(shape.begin() + end, shape.size() - end);
    rest = make_fold(make_innermost(make_reshape(rest, std::move(merged)), begin), seed, combiner, where);
    axes &= first_axes(begin);
  }
  return rest;
}

}  // namespace weft::inline WEFT_ABI::detail
