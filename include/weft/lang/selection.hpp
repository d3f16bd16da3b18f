// Operations on vectors whose result has a length that depends on the data. All keep the order of the elements.
#pragma once

#include <cstdint>
#include <tuple>
#include <utility>

#include "weft/builders/segments.hpp"
#include "weft/lang/elementwise.hpp"

namespace weft::inline WEFT_ABI {
namespace detail {

template <class E>
constexpr void require_vector() {
  static_assert(E::rank() == 1, "weft: this operation needs a vector; flatten the array first.");
}

/// `xs` with one more field: whether `keep` holds.
template <class T, class E, class P>
NodeRef flagged(const Acc<T, E>& xs, P& keep) {
  require_vector<E>();
  using Function = ClosedLambda<P, T>;
  static_assert(std::same_as<typename Function::Result, bool>, WEFT_NOT_A_CONDITION);
  return make_map(xs.weft_node(), [&](const NodeList& x) { return joined(x, Function::call(keep, x)); });
}

}  // namespace detail

template <class T, class E, class P>
Acc<T> filter(Acc<T, E> xs, P keep, const detail::CallSite& /*where*/ = {}) {
  return {detail::Adopt{}, detail::make_filter(detail::flagged(xs, keep))};
}

/// The elements at which `mask` holds, in row-major order. The shapes must be equal.
template <class T, class E, class U, class M>
Acc<T> filter(Acc<T, E> xs, Acc<U, M> mask, const detail::CallSite& where = {}) {
  static_assert(std::same_as<U, bool>, WEFT_NOT_A_CONDITION);
  static_assert(ExtentsType<detail::Merged<E, M>>);
  const detail::NodeRef flagged =
      detail::make_map({xs.weft_node(), mask.weft_node()}, where, [&](const detail::Frame& frame) {
        return detail::joined(frame.element(xs.weft_node()), frame.element(mask.weft_node()));
      });
  return {detail::Adopt{}, detail::make_filter(E::rank() == 1 ? flagged : detail::make_flatten(flagged))};
}

/// The elements for which `keep` holds, and the rest.
template <class T, class E, class P>
std::tuple<Acc<T>, Acc<T>> partition(Acc<T, E> xs, P keep, const detail::CallSite& /*where*/ = {}) {
  const detail::NodeRef kept = detail::flagged(xs, keep);
  const detail::NodeRef rest =
      detail::make_map(kept, [](const detail::NodeList& x) { return detail::with_last(x, ~x.back()); });
  return {{detail::Adopt{}, detail::make_filter(kept)}, {detail::Adopt{}, detail::make_filter(rest)}};
}

/// Drops each element that equals the one before it.
template <class T, class E>
Acc<T> unique(Acc<T, E> xs, const detail::CallSite& /*where*/ = {}) {
  detail::require_vector<E>();
  return {detail::Adopt{}, detail::make_unique(xs.weft_node())};
}

/// `f(x, 0), ..., f(x, count(x) - 1)` for each element `x`.
template <class T, class E, class N, class F>
auto expand(Acc<T, E> xs, N count, F f, const detail::CallSite& where = {}) {
  detail::require_vector<E>();
  const auto counts = weft::map(xs, std::move(count));
  static_assert(std::integral<ElementOf<decltype(counts)>>, WEFT_NOT_AN_INTEGER);
  using Function = detail::ClosedLambda<F, T, std::int64_t>;
  return Acc<typename Function::Result>(
      detail::Adopt{},
      detail::make_expand(
          xs.weft_node(), counts.weft_node(), [&](const detail::NodeList& x) { return Function::call(f, x); }, where));
}

}  // namespace weft::inline WEFT_ABI
