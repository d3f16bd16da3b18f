// The largest elements, the median and other quantiles.
#pragma once

#include "weft/builders/order_statistics.hpp"
#include "weft/lang/scans.hpp"

namespace weft::inline WEFT_ABI {

namespace detail {

template <AxisSet Axes, class T, class E>
typename Reduced<MeanOf<T>, E, Axes>::Type quantile_over(const Acc<T, E>& xs, const NodeRef& fraction, Location where) {
  in_domain<PrimitiveRow::Domain::any, T>();
  return {Adopt{}, make_quantile(merge_axes_last(xs.weft_node(), Axes), fraction, scalar_type_of<MeanOf<T>>, where)};
}

}  // namespace detail

/// The `k` largest elements along an axis, largest first, and their positions. The earlier of equals comes first, and
/// NaN last.
template <class T, class E, detail::Operand N, std::int64_t K = -1>
auto top_k(Acc<T, E> xs, const N& k, detail::Axis<K> = {}, const detail::CallSite& where = {}) {
  detail::in_domain<detail::PrimitiveRow::Domain::any, T>();
  constexpr std::int64_t count = std::max(detail::static_value<N>, dyn);
  using Top = detail::ExtentsFrom<detail::extents_with<E>(detail::number_of_axis<K, E>(), count)>;
  const detail::NodeRef both = detail::along<K>(
      xs, [&](const detail::NodeRef& rows) { return detail::make_top_k(rows, detail::lower_extent(k), where); });
  return std::tuple(Acc<T, Top>(detail::Adopt{}, detail::select_fields(both, 0, 1)),
                    Acc<std::int64_t, Top>(detail::Adopt{}, detail::select_fields(both, 1, 1)));
}

/// The value below which the fraction `q` of the elements lie, interpolated linearly, in the type of `mean`. It is NaN
/// if any element is.
template <class T, class E, detail::Operand Q, class A = detail::Whole>
  requires(detail::is_axis<A> || std::same_as<A, detail::Whole>)
auto quantile(Acc<T, E> xs, const Q& q, A = {}, const detail::CallSite& where = {}) {
  detail::require_closed<Q>();
  detail::in_domain<detail::PrimitiveRow::Domain::number, detail::Natural<Q>>();
  constexpr detail::AxisSet axes = detail::is_axis<A> ? detail::set_of<E>(A{}) : detail::first_axes(E::rank());
  return detail::quantile_over<axes>(xs, detail::make_convert(detail::ScalarType::f64, detail::lower(q).front()),
                                     where);
}

template <class T, class E, class A = detail::Whole>
  requires(detail::is_axis<A> || std::same_as<A, detail::Whole>)
auto median(Acc<T, E> xs, A along = {}, const detail::CallSite& where = {}) {
  return weft::quantile(std::move(xs), 0.5, along, where);
}

}  // namespace weft::inline WEFT_ABI
