// Joining, extending and picking from arrays along one axis, under NumPy's names. All of these fuse.
#pragma once

#include <initializer_list>
#include <vector>

#include "weft/builders/assembly.hpp"
#include "weft/lang/layout.hpp"
#include "weft/lang/stencil.hpp"

namespace weft::inline WEFT_ABI {

namespace detail {

template <class Arrays>
NodeList nodes_of(const Arrays& arrays) {
  NodeList nodes;
  for (const auto& array : arrays) nodes.push_back(array.weft_node());
  return nodes;
}

}  // namespace detail

/// The arrays one after another along an axis. There must be at least one.
template <class T, class E, std::int64_t K = -1>
auto concat(const std::vector<Acc<T, E>>& arrays, detail::Axis<K> = {}, const detail::CallSite& where = {}) {
  constexpr std::size_t k = detail::number_of_axis<K, E>();
  return Acc<T, detail::ExtentsFrom<detail::extents_with<E>(k, dyn)>>(
      detail::Adopt{}, detail::make_concat_of_all(detail::nodes_of(arrays), k, where));
}

template <class T, class E, std::int64_t K = -1>
auto concat(std::initializer_list<Acc<T, E>> arrays, detail::Axis<K> along = {}, const detail::CallSite& where = {}) {
  return weft::concat(std::vector(arrays), along, where);
}

/// Arrays of one shape, side by side along a new axis, which is numbered as in the result.
template <class T, class E, std::int64_t K = 0>
auto stack(const std::vector<Acc<T, E>>& arrays, detail::Axis<K> = {}, const detail::CallSite& where = {}) {
  constexpr std::size_t k = detail::number_of_axis<K, Dims<E::rank() + 1>>();
  return Acc<T, detail::ExtentsFrom<detail::extents_spliced<E, Dims<1>, 0>(k)>>(
      detail::Adopt{}, detail::make_stack(detail::nodes_of(arrays), k, where));
}

template <class T, class E, std::int64_t K = 0>
auto stack(std::initializer_list<Acc<T, E>> arrays, detail::Axis<K> along = {}, const detail::CallSite& where = {}) {
  return weft::stack(std::vector(arrays), along, where);
}

/// Each element moves `shift` places on, and those that pass the end come in at the start.
template <class T, class E, detail::Operand S, std::int64_t K = -1>
Acc<T, E> roll(Acc<T, E> xs, const S& shift, detail::Axis<K> = {}, const detail::CallSite& /*where*/ = {}) {
  return {detail::Adopt{},
          detail::make_roll(xs.weft_node(), detail::lower_extent(shift), detail::number_of_axis<K, E>())};
}

/// `xs` with what a stencil would see for `before` places before an axis, and `after` places after it.
template <class T, class E, detail::Operand B, detail::Operand A, class Edge, std::int64_t K = -1>
  requires detail::is_axis_boundary<Edge>
auto pad(Acc<T, E> xs, const B& before, const A& after, const Edge& edge, detail::Axis<K> = {},
         const detail::CallSite& where = {}) {
  constexpr std::size_t k = detail::number_of_axis<K, E>();
  constexpr std::int64_t added =
      detail::static_sum(std::max(detail::static_value<B>, dyn), std::max(detail::static_value<A>, dyn));
  constexpr std::int64_t extent = E::rank() == 0 ? dyn : detail::static_sum(E::static_extent(k), added);
  return Acc<T, detail::ExtentsFrom<detail::extents_with<E>(k, extent)>>(
      detail::Adopt{}, detail::make_pad(xs.weft_node(), detail::lower_extent(before), detail::lower_extent(after),
                                        detail::lower_boundary<T, 1>(edge).front(), k, where));
}

/// The positions `indices` of one axis, whose place the axes of `indices` take.
template <class T, class E, class I, class EI, std::int64_t K = -1>
auto take(Acc<T, E> xs, Acc<I, EI> indices, detail::Axis<K> = {}, const detail::CallSite& where = {}) {
  static_assert(detail::Integer<I>, WEFT_NOT_AN_INTEGER);
  constexpr std::size_t k = detail::number_of_axis<K, E>();
  return Acc<T, detail::ExtentsFrom<detail::extents_spliced<E, EI, 1>(k)>>(
      detail::Adopt{}, detail::make_take(xs.weft_node(), indices.weft_node(), k, where));
}

/// `count` evenly spaced numbers from `first` to `last`, both included. Integer ends give `double`s.
template <detail::Operand A, detail::Operand B, detail::Operand N>
auto linspace(const A& first, const B& last, const N& count, const detail::CallSite& /*where*/ = {}) {
  detail::require_closed<A>();
  detail::require_closed<B>();
  using Given = detail::Common<A, B>;
  detail::in_domain<detail::PrimitiveRow::Domain::number, Given>();
  using T = std::conditional_t<detail::Floating<Given>, Given, double>;
  const auto end = []<class X>(const X& x) {
    if constexpr (Expression<X>) {
      return detail::make_convert(detail::scalar_type_of<T>, detail::lower(x).front());
    } else {
      return detail::lower_as<T>(x).front();
    }
  };
  return Acc<T, detail::ExtentsOf<N>>(detail::Adopt{},
                                      detail::make_linspace(end(first), end(last), detail::lower_extent(count)));
}

}  // namespace weft::inline WEFT_ABI
