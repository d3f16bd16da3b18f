// Sending elements to computed positions.
#pragma once

#include <cstdint>
#include <tuple>

#include "weft/builders/permutes.hpp"
#include "weft/lang/folds.hpp"

namespace weft::inline WEFT_ABI {
namespace detail {

struct Overwrite {};

template <class I, std::size_t Rank>
inline constexpr bool is_target = IndexOfRank<I, Rank>;
template <class I, std::size_t Rank>
inline constexpr bool is_target<std::tuple<bool, I>, Rank> = IndexOfRank<I, Rank>;

template <class T, class F>
auto permute_combiner(F& combine) {
  if constexpr (std::same_as<F, Overwrite>) {
    return nullptr;
  } else {
    return UserOperator<T, F, enforce_commutative>{combine};
  }
}

}  // namespace detail

namespace ops {
/// As a combiner for `permute`: one whole element wins a collision.
inline constexpr detail::Overwrite overwrite{};
}  // namespace ops

/// `defaults`, with each element of `xs` combined into the position `f(i, j, ...)`, or dropped by `when(false, ...)`.
/// `combine` must be associative and commutative.
template <class T, class E, class U, class D, class F, class C>
Acc<T, D> permute(Acc<T, E> xs, Acc<U, D> defaults, F f, C combine, const detail::CallSite& where = {}) {
  using Function = detail::IndexLambda<F, E>;
  detail::require_same_element<T, U>();
  static_assert(detail::is_target<typename Function::Result, D::rank()>, WEFT_INDEX_MISMATCH);
  const detail::NodeRef sent =
      detail::make_generate(detail::shape_node(xs.weft_node()), {}, [&](const detail::Frame& frame) {
        return detail::joined(frame.element(xs.weft_node()),
                              {detail::target_position(Function::call(f, frame.indices()),
                                                       detail::shape_of(defaults.weft_node()), where)});
      });
  return {detail::Adopt{},
          detail::make_permute(sent, std::move(defaults).weft_node(), detail::permute_combiner<T>(combine))};
}

/// `defaults`, with each of `values` written at the matching one of `indices`, or combined into it.
template <class T, class E, class I, class EI, class U, class D, class C = detail::Overwrite>
Acc<T, D> scatter(Acc<T, E> values, Acc<I, EI> indices, Acc<U, D> defaults, C combine = {},
                  const detail::CallSite& where = {}) {
  detail::require_same_element<T, U>();
  static_assert(ExtentsType<detail::Merged<E, EI>>);
  static_assert(detail::is_target<I, D::rank()>, WEFT_INDEX_MISMATCH);
  const detail::NodeRef sent =
      detail::make_map({values.weft_node(), indices.weft_node()}, where, [&](const detail::Frame& frame) {
        return detail::joined(frame.element(values.weft_node()),
                              {detail::target_position(frame.element(indices.weft_node()),
                                                       detail::shape_of(defaults.weft_node()), where)});
      });
  return {detail::Adopt{},
          detail::make_permute(sent, std::move(defaults).weft_node(), detail::permute_combiner<T>(combine))};
}

/// How often each integer from 0 up to `bins` occurs. Other keys are not counted.
template <class T, class E, detail::Operand N>
Acc<std::int64_t, detail::ExtentsOf<N>> histogram(Acc<T, E> keys, const N& bins,
                                                  const detail::CallSite& /*where*/ = {}) {
  static_assert(std::integral<T>, "weft: histogram needs integer keys; convert them with cast<T>(x).");
  return {detail::Adopt{}, detail::make_histogram(keys.weft_node(), detail::lower_extent(bins))};
}

/// How many of `values` lie in each of so many equal bins from `low` to `high`. Only the last includes its upper edge.
template <class T, class E, detail::Operand N, detail::Operand L, detail::Operand H>
Acc<std::int64_t, detail::ExtentsOf<N>> histogram(Acc<T, E> values, const N& bins, const L& low, const H& high,
                                                  const detail::CallSite& where = {}) {
  static_assert(detail::Scalar<T> && detail::Scalar<detail::Natural<L>> && detail::Scalar<detail::Natural<H>>,
                "weft: histogram needs real numbers.");
  detail::require_closed<L, H>();
  return {detail::Adopt{},
          detail::make_binned_histogram(values.weft_node(), detail::lower_extent(bins), detail::lower(low).front(),
                                        detail::lower(high).front(), where)};
}

}  // namespace weft::inline WEFT_ABI
