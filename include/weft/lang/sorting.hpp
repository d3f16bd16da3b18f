// Stable sorts along one axis, and what is done with their results.
//
// The order is `std::less`, `std::greater`, or any function that is a strict weak order. The first two go by radix,
// compare tuples and records field by field, and put NaN last.
#pragma once

#include <functional>
#include <tuple>

#include "weft/builders/segments.hpp"
#include "weft/builders/sorts.hpp"
#include "weft/lang/folds.hpp"
#include "weft/lang/scans.hpp"
#include "weft/lang/selection.hpp"

namespace weft::inline WEFT_ABI {

/// For `searchsorted`: on which side of the elements that equal it a value goes.
enum class Side : std::uint8_t { left, right };

namespace detail {

template <class F, class T>
concept Ascending = std::same_as<F, std::less<>> || std::same_as<F, std::less<T>> || std::same_as<F, std::ranges::less>;
template <class F, class T>
concept Descending =
    std::same_as<F, std::greater<>> || std::same_as<F, std::greater<T>> || std::same_as<F, std::ranges::greater>;

template <class T, class F>
auto ordering_for(F& before) {
  if constexpr (Ascending<F, T> || Descending<F, T>) {
    static_assert(!Complex<T>, "weft: complex numbers have no order.");
    return NaturalOrder{Descending<F, T>};
  } else {
    using Function = ClosedLambda<F, T, T>;
    static_assert(std::same_as<typename Function::Result, bool>, WEFT_NOT_A_CONDITION);
    return [&before](const NodeList& a, const NodeList& b) { return Function::call(before, joined(a, b))[0]; };
  }
}

/// Sorts each row of `keys`. The result has their fields, and then those of `payload`, which may be null.
template <class T, std::size_t Rank, class F>
NodeRef sorted(const NodeRef& keys, const NodeRef& payload, F& before, Location where) {
  [[maybe_unused]] const auto order = ordering_for<T>(before);
  if constexpr (!Ascending<F, T> && !Descending<F, T>) {
    return make_merge_sort(keys, payload, order, where);
  } else if constexpr (Rank == 1) {
    return make_radix_sort(keys, payload, order.descending, where);
  } else {
    return make_row_sort(keys, payload, order.descending, where);
  }
}

template <class F>
concept SortOrder = !is_axis<F>;

}  // namespace detail

template <class T, class E, detail::SortOrder F = std::less<>, std::int64_t K = -1>
Acc<T, E> sort(Acc<T, E> xs, F before = {}, detail::Axis<K> = {}, const detail::CallSite& /*where*/ = {}) {
  return {detail::Adopt{}, detail::along<K>(xs, [&](const detail::NodeRef& rows) {
            return detail::sorted<T, E::rank()>(rows, {}, before, detail::unknown_location);
          })};
}

template <class T, class E, std::int64_t K>
Acc<T, E> sort(Acc<T, E> xs, detail::Axis<K> along, const detail::CallSite& /*where*/ = {}) {
  return weft::sort(std::move(xs), std::less{}, along);
}

/// The sorted keys, and the values in the same order. It sorts along the innermost axis.
template <class K, class EK, class V, class EV, class F = std::less<>>
std::tuple<Acc<K, EK>, Acc<V, EK>> sort_by_key(Acc<K, EK> keys, Acc<V, EV> values, F before = {},
                                               const detail::CallSite& where = {}) {
  static_cast<void>(detail::number_of_axis<-1, detail::Merged<EK, EV>>());
  const detail::NodeRef both = detail::sorted<K, EK::rank()>(keys.weft_node(), values.weft_node(), before, where);
  constexpr std::size_t width = detail::count_fields<K>();
  return {{detail::Adopt{}, detail::select_fields(both, 0, width)},
          {detail::Adopt{}, detail::select_fields(both, width, detail::count_fields<V>())}};
}

/// The positions along the axis that the sorted elements had.
template <class T, class E, detail::SortOrder F = std::less<>, std::int64_t K = -1>
Acc<std::int64_t, E> argsort(Acc<T, E> xs, F before = {}, detail::Axis<K> = {},
                             const detail::CallSite& /*where*/ = {}) {
  return {detail::Adopt{}, detail::along<K>(xs, [&](const detail::NodeRef& rows) {
            const detail::NodeRef both =
                detail::sorted<T, E::rank()>(rows, detail::make_columns(rows), before, detail::unknown_location);
            return detail::select_fields(both, detail::count_fields<T>(), 1);
          })};
}

template <class T, class E, std::int64_t K>
Acc<std::int64_t, E> argsort(Acc<T, E> xs, detail::Axis<K> along, const detail::CallSite& /*where*/ = {}) {
  return weft::argsort(std::move(xs), std::less{}, along);
}

/// For each of `values`, the position at which it could be put into `sorted` and keep the order.
template <class T, class E, class U, class EV, class F = std::less<>>
Acc<std::int64_t, EV> searchsorted(Acc<T, E> sorted, Acc<U, EV> values, Side side = Side::left, F before = {},
                                   const detail::CallSite& /*where*/ = {}) {
  detail::require_vector<E>();
  detail::require_same_element<T, U>();
  return {detail::Adopt{}, detail::make_search(sorted.weft_node(), values.weft_node(), detail::ordering_for<T>(before),
                                               side == Side::right)};
}

/// For each run of adjacent equal keys: the key, and the fold of its values under an associative operator.
/// `std::plus{}` adds in the type of `sum`.
template <class K, class EK, class V, class EV, class F = std::plus<>>
auto reduce_by_key(Acc<K, EK> keys, Acc<V, EV> values, F op = {}, const detail::CallSite& where = {}) {
  detail::require_vector<detail::Merged<EK, EV>>();
  using Total = std::conditional_t<std::same_as<F, std::plus<>>, detail::SumOf<V>, V>;
  const auto [heads, totals] = detail::make_reduce_by_key(keys.weft_node(), detail::widened<Total>(values).weft_node(),
                                                          detail::combiner_for<Total>(op), where);
  return std::tuple(Acc<K>(detail::Adopt{}, heads), Acc<Total>(detail::Adopt{}, totals));
}

}  // namespace weft::inline WEFT_ABI
