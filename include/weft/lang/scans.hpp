// Scans along one axis, by default the innermost. Operands keep their left-to-right order in both directions.
#pragma once

#include <tuple>

#include "weft/builders/memory_order.hpp"
#include "weft/builders/scans.hpp"
#include "weft/builders/segments.hpp"
#include "weft/lang/reductions.hpp"

namespace weft::inline WEFT_ABI {
namespace detail {

/// `E` with another innermost extent.
template <class E, std::int64_t Value>
using WithInnermost = ExtentsFrom<extents_with<E>(innermost<E>, Value)>;

template <class E>
inline constexpr std::int64_t innermost_extent = E::rank() == 0 ? dyn : E::static_extent(innermost<E>);

template <class E, std::int64_t K>
consteval auto one_longer() {
  constexpr std::size_t k = number_of_axis<K, E>();
  return extents_with<E>(k, E::rank() == 0 ? dyn : static_sum(E::static_extent(k), 1));
}

template <class T, class E, std::int64_t K>
using WithTotal = std::tuple<Acc<T, E>, Acc<T, ExtentsFrom<extents_without<E>(number_of_axis<K, E>())>>>;

template <std::int64_t K, class T, class E, class F>
NodeRef scan(const Acc<T, E>& xs, const NodeList& seed, F& op, bool from_right) {
  [[maybe_unused]] constexpr std::size_t k = number_of_axis<K, E>();
  if constexpr (E::rank() == 1) {
    return make_scan(xs.weft_node(), seed, combiner_for<T>(op), from_right);
  } else {
    const MemoryOrder order(xs.weft_node());
    return order.restored(
        make_axis_scan(order.arranged(xs.weft_node()), order.place_of(k), seed, combiner_for<T>(op), from_right));
  }
}

template <std::int64_t K, class T, class E, class F>
WithTotal<T, E, K> scan_with_total(const Acc<T, E>& xs, const NodeList& seed, F& op, bool from_right) {
  const auto [partial, total] =
      split_total(scan<K>(xs, seed, op, from_right), shape_of(xs.weft_node()), number_of_axis<K, E>(), from_right);
  return {{Adopt{}, partial}, {Adopt{}, total}};
}

}  // namespace detail

/// seed, op(seed, x0), op(op(seed, x0), x1), ...: one longer than `xs`.
template <class T, class E, detail::Operand S, class F, std::int64_t K = -1>
Acc<detail::TotalOf<T, S>, detail::ExtentsFrom<detail::one_longer<E, K>()>> scanl(
    Acc<T, E> xs, const S& seed, F op, detail::Axis<K> = {}, const detail::CallSite& /*where*/ = {}) {
  using Total = detail::TotalOf<T, S>;
  return {detail::Adopt{}, detail::scan<K>(detail::widened<Total>(xs), detail::lower_seed<Total>(seed), op, false)};
}

/// x0, op(x0, x1), ...
template <class T, class E, class F, std::int64_t K = -1>
Acc<T, E> scanl1(Acc<T, E> xs, F op, detail::Axis<K> = {}, const detail::CallSite& /*where*/ = {}) {
  return {detail::Adopt{}, detail::scan<K>(xs, {}, op, false)};
}

/// `scanl` in two parts: all but its last element, and the last.
template <class T, class E, detail::Operand S, class F, std::int64_t K = -1>
detail::WithTotal<detail::TotalOf<T, S>, E, K> scanl_total(Acc<T, E> xs, const S& seed, F op, detail::Axis<K> = {},
                                                           const detail::CallSite& /*where*/ = {}) {
  using Total = detail::TotalOf<T, S>;
  return detail::scan_with_total<K>(detail::widened<Total>(xs), detail::lower_seed<Total>(seed), op, false);
}

/// ..., op(xn, seed), seed: one longer than `xs`.
template <class T, class E, detail::Operand S, class F, std::int64_t K = -1>
Acc<detail::TotalOf<T, S>, detail::ExtentsFrom<detail::one_longer<E, K>()>> scanr(
    Acc<T, E> xs, const S& seed, F op, detail::Axis<K> = {}, const detail::CallSite& /*where*/ = {}) {
  using Total = detail::TotalOf<T, S>;
  return {detail::Adopt{}, detail::scan<K>(detail::widened<Total>(xs), detail::lower_seed<Total>(seed), op, true)};
}

template <class T, class E, class F, std::int64_t K = -1>
Acc<T, E> scanr1(Acc<T, E> xs, F op, detail::Axis<K> = {}, const detail::CallSite& /*where*/ = {}) {
  return {detail::Adopt{}, detail::scan<K>(xs, {}, op, true)};
}

/// `scanr` in two parts: all but its first element, and the first.
template <class T, class E, detail::Operand S, class F, std::int64_t K = -1>
detail::WithTotal<detail::TotalOf<T, S>, E, K> scanr_total(Acc<T, E> xs, const S& seed, F op, detail::Axis<K> = {},
                                                           const detail::CallSite& /*where*/ = {}) {
  using Total = detail::TotalOf<T, S>;
  return detail::scan_with_total<K>(detail::widened<Total>(xs), detail::lower_seed<Total>(seed), op, true);
}

/// The running sums, in the type of `sum`.
template <class T, class E, std::int64_t K = -1>
Acc<detail::SumOf<T>, E> cumsum(Acc<T, E> xs, detail::Axis<K> along = {}, const detail::CallSite& /*where*/ = {}) {
  return weft::scanl1(weft::cast<detail::SumOf<T>>(std::move(xs)), detail::ApplyPrimitive<detail::Primitive::add>{},
                      along);
}

}  // namespace weft::inline WEFT_ABI
