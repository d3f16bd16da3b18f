// Scans along the innermost axis. Operands keep their left-to-right order in both directions.
#pragma once

#include <tuple>

#include "weft/lang/folds.hpp"
#include "weft/ops/scans.hpp"

namespace weft::inline WEFT_ABI {
namespace detail {

/// `E` with another innermost extent.
template <class E, std::int64_t Value>
using WithInnermost = ExtentsFrom<extents_with<E>(innermost<E>, Value)>;

template <class E>
inline constexpr std::int64_t innermost_extent = E::rank() == 0 ? dyn : E::static_extent(innermost<E>);

template <class E>
using OneLonger = WithInnermost<E, static_sum(innermost_extent<E>, 1)>;

template <class T, class E>
using WithTotal = std::tuple<Acc<T, E>, Acc<T, ExtentsFrom<extents_without<E>(innermost<E>)>>>;

template <class T, class E, class F>
NodeRef scan(const Acc<T, E>& xs, const NodeList& seed, F& op, bool from_right) {
  require_axis<0, E>();
  return make_scan(xs.weft_node(), seed, combiner_for<T>(op), from_right);
}

template <class T, class E, class F>
WithTotal<T, E> scan_with_total(const Acc<T, E>& xs, const NodeList& seed, F& op, bool from_right) {
  const auto [partial, total] = split_total(scan(xs, seed, op, from_right), shape_of(xs.weft_node()), from_right);
  return {{Adopt{}, partial}, {Adopt{}, total}};
}

}  // namespace detail

/// seed, op(seed, x0), op(op(seed, x0), x1), ...: one longer than `xs`.
template <class T, class E, detail::Operand S, class F>
Acc<T, detail::OneLonger<E>> scanl(Acc<T, E> xs, const S& seed, F op) {
  return {detail::Adopt{}, detail::scan(xs, detail::lower_seed<T>(seed), op, false)};
}

/// x0, op(x0, x1), ...
template <class T, class E, class F>
Acc<T, E> scanl1(Acc<T, E> xs, F op) {
  return {detail::Adopt{}, detail::scan(xs, {}, op, false)};
}

/// `scanl` in two parts: all but its last element, and the last.
template <class T, class E, detail::Operand S, class F>
detail::WithTotal<T, E> scanl_total(Acc<T, E> xs, const S& seed, F op) {
  return detail::scan_with_total(xs, detail::lower_seed<T>(seed), op, false);
}

/// ..., op(xn, seed), seed: one longer than `xs`.
template <class T, class E, detail::Operand S, class F>
Acc<T, detail::OneLonger<E>> scanr(Acc<T, E> xs, const S& seed, F op) {
  return {detail::Adopt{}, detail::scan(xs, detail::lower_seed<T>(seed), op, true)};
}

template <class T, class E, class F>
Acc<T, E> scanr1(Acc<T, E> xs, F op) {
  return {detail::Adopt{}, detail::scan(xs, {}, op, true)};
}

/// `scanr` in two parts: all but its first element, and the first.
template <class T, class E, detail::Operand S, class F>
detail::WithTotal<T, E> scanr_total(Acc<T, E> xs, const S& seed, F op) {
  return detail::scan_with_total(xs, detail::lower_seed<T>(seed), op, true);
}

}  // namespace weft::inline WEFT_ABI
