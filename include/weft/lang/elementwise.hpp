// Making arrays, and computing on them element by element.
#pragma once

#include <cstdint>
#include <tuple>
#include <utility>

#include "weft/lang/scalar_control.hpp"

namespace weft::inline WEFT_ABI {
namespace detail {

template <class F, std::size_t... K>
auto index_lambda(std::index_sequence<K...>) -> ClosedLambda<F, IndexFor<decltype(K)>...>;

/// A function of one index for each axis of `E`.
template <class F, class E>
using IndexLambda = decltype(index_lambda<F>(std::make_index_sequence<E::rank()>{}));

template <class E, class... Rest>
struct MergeAll {
  using Type = E;
};
template <class A, class B, class... Rest>
struct MergeAll<A, B, Rest...> : MergeAll<Merged<A, B>, Rest...> {};

template <class F, class... T, class... E>
auto zip_arrays(F& f, Location where, Acc<T, E>... arrays) {
  using Function = ClosedLambda<F, T...>;
  const NodeList nodes{arrays.weft_node()...};
  return Acc<typename Function::Result, typename MergeAll<E...>::Type>(
      Adopt{}, make_map(nodes, where, [&](const Frame& frame) {
        NodeList values;
        for (const NodeRef& array : nodes) values = joined(std::move(values), frame.element(array));
        return Function::call(f, values);
      }));
}

}  // namespace detail

/// The array whose element at each index is `f(i, j, ...)`.
template <detail::ShapeLike S, class F>
auto generate(const S& shape, F f, const detail::CallSite& /*where*/ = {}) {
  using E = detail::ExtentsOf<S>;
  using Function = detail::IndexLambda<F, E>;
  return Acc<typename Function::Result, E>(
      detail::Adopt{},
      detail::make_generate(detail::make_list(detail::to_shape(shape).extents), {},
                            [&](const detail::Frame& frame) { return Function::call(f, frame.indices()); }));
}

template <detail::ShapeLike S, detail::Operand X>
Acc<detail::Natural<X>, detail::ExtentsOf<S>> fill(const S& shape, const X& value,
                                                   const detail::CallSite& /*where*/ = {}) {
  detail::require_closed<X>();
  return {detail::Adopt{}, detail::make_generate(detail::make_list(detail::to_shape(shape).extents), {},
                                                 [&](const detail::Frame&) { return detail::lower(value); })};
}

/// The array of rank 0 that holds `value`.
template <detail::Operand X>
Acc<detail::Natural<X>, Extents<>> unit(const X& value, const detail::CallSite& /*where*/ = {}) {
  return weft::fill(Extents<>(), value);
}

/// 0, 1, ..., `count` - 1.
template <detail::Operand N>
Acc<std::int64_t, detail::ExtentsOf<N>> iota(const N& count, const detail::CallSite& /*where*/ = {}) {
  return {detail::Adopt{}, detail::make_generate(detail::make_list({detail::lower_extent(count)}), {},
                                                 [](const detail::Frame& frame) { return frame.indices(); })};
}

template <class T, class E, class F>
auto map(Acc<T, E> xs, F f, const detail::CallSite& /*where*/ = {}) {
  return detail::zip_arrays(f, detail::unknown_location, std::move(xs));
}

/// `f` of the elements of arrays of one shape.
template <class A, class EA, class B, class EB, class F>
  requires(!ArrayExpression<F>)
auto zip_with(Acc<A, EA> xs, Acc<B, EB> ys, F f, const detail::CallSite& where = {}) {
  return detail::zip_arrays(f, where, std::move(xs), std::move(ys));
}

template <class... Arguments>
  requires(sizeof...(Arguments) > 3)
auto zip_with(Arguments... arrays_then_function) {
  std::tuple<Arguments&...> all(arrays_then_function...);
  return [&]<std::size_t... K>(std::index_sequence<K...>) {
    return detail::zip_arrays(std::get<sizeof...(K)>(all), detail::operands_of("zip_with"),
                              std::move(std::get<K>(all))...);
  }
  (std::make_index_sequence<sizeof...(Arguments) - 1>{});
}

/// An array of tuples from arrays of one shape.
template <class... T, class... E>
  requires(sizeof...(T) > 0)
Acc < std::tuple<T...>,
typename detail::MergeAll<E...>::Type > zip(Acc<T, E>... arrays) {
  detail::MakeTuple join;
  return detail::zip_arrays(join, detail::operands_of("zip"), std::move(arrays)...);
}

/// A `std::tuple` of arrays, one for each part of a tuple, a record or a complex number.
template <detail::Compound T, class E>
auto unzip(Acc<T, E> xs) {
  return [&]<class... Part>(detail::TypeList<Part...>) {
    std::size_t first = 0;
    const auto next = [&](std::size_t count) {
      return detail::select_fields(xs.weft_node(), std::exchange(first, first + count), count);
    };
    return std::tuple<Acc<Part, E>...>{Acc<Part, E>(detail::Adopt{}, next(detail::count_fields<Part>()))...};
  }(detail::PartsOf<T>{});
}

/// The same array, stored in memory: nothing fuses across it.
template <class T, class E>
Acc<T, E> compute(Acc<T, E> xs, const detail::CallSite& /*where*/ = {}) {
  return {detail::Adopt{}, detail::make_store(xs.weft_node())};
}

}  // namespace weft::inline WEFT_ABI
