// Stable sorts of vectors, and what is done with their results.
//
// The order is `std::less`, `std::greater`, or any function that is a strict weak order. The first two go by radix,
// compare tuples and records field by field, and put NaN last.
#pragma once

#include <functional>
#include <tuple>

#include "weft/lang/folds.hpp"
#include "weft/lang/selection.hpp"
#include "weft/ops/segments.hpp"
#include "weft/ops/sorts.hpp"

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

template <class T, class E, class F>
NodeRef sorted(const Acc<T, E>& keys, const NodeRef& payload, F& before, Location where) {
  require_vector<E>();
  [[maybe_unused]] const auto order = ordering_for<T>(before);
  if constexpr (Ascending<F, T> || Descending<F, T>) {
    return make_radix_sort(keys.weft_node(), payload, order.descending, where);
  } else {
    return make_merge_sort(keys.weft_node(), payload, order, where);
  }
}

}  // namespace detail

template <class T, class E, class F = std::less<>>
Acc<T, E> sort(Acc<T, E> xs, F before = {}) {
  return {detail::Adopt{}, detail::sorted(xs, {}, before, detail::unknown_location)};
}

/// The sorted keys, and the values in the same order.
template <class K, class EK, class V, class EV, class F = std::less<>>
std::tuple<Acc<K, EK>, Acc<V, EK>> sort_by_key(Acc<K, EK> keys, Acc<V, EV> values, F before = {},
                                               detail::Location where = {}) {
  static_assert(ExtentsType<detail::Merged<EK, EV>>);
  const detail::NodeRef both = detail::sorted(keys, values.weft_node(), before, where);
  constexpr std::size_t width = detail::count_fields<K>();
  return {{detail::Adopt{}, detail::select_fields(both, 0, width)},
          {detail::Adopt{}, detail::select_fields(both, width, detail::count_fields<V>())}};
}

/// The positions in `xs` of its sorted elements.
template <class T, class E, class F = std::less<>>
Acc<std::int64_t, E> argsort(Acc<T, E> xs, F before = {}) {
  const detail::NodeRef positions = detail::make_generate(detail::shape_node(xs.weft_node()), {},
                                                          [](const detail::Frame& frame) { return frame.indices(); });
  return {detail::Adopt{}, detail::select_fields(detail::sorted(xs, positions, before, detail::unknown_location),
                                                 detail::count_fields<T>(), 1)};
}

/// For each of `values`, the position at which it could be put into `sorted` and keep the order.
template <class T, class E, class U, class EV, class F = std::less<>>
Acc<std::int64_t, EV> searchsorted(Acc<T, E> sorted, Acc<U, EV> values, Side side = Side::left, F before = {}) {
  detail::require_vector<E>();
  detail::require_same_element<T, U>();
  return {detail::Adopt{}, detail::make_search(sorted.weft_node(), values.weft_node(), detail::ordering_for<T>(before),
                                               side == Side::right)};
}

/// For each run of adjacent equal keys: the key, and the fold of its values under an associative operator.
template <class K, class EK, class V, class EV, class F = std::plus<>>
std::tuple<Acc<K>, Acc<V>> reduce_by_key(Acc<K, EK> keys, Acc<V, EV> values, F op = {}, detail::Location where = {}) {
  detail::require_vector<detail::Merged<EK, EV>>();
  const auto [heads, totals] =
      detail::make_reduce_by_key(keys.weft_node(), values.weft_node(), detail::combiner_for<V>(op), where);
  return {{detail::Adopt{}, heads}, {detail::Adopt{}, totals}};
}

}  // namespace weft::inline WEFT_ABI
