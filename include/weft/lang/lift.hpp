// Applies a scalar function either to scalars or, if any operand is an array, to every element.
#pragma once

#include <utility>

#include "weft/lang/acc.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Operands of an operator or a math function. At least one must be weft's, so that host calls never land here.
template <class... X>
concept Liftable = ((Operand<X> || ArrayExpression<X>)&&...) && ((Expression<X> || ArrayExpression<X>) || ...);

template <class E, class... X>
struct Broadcast {
  using Type = E;
};
template <class E, class X, class... Rest>
struct Broadcast<E, X, Rest...> : Broadcast<E, Rest...> {};
template <class E, class T, class Next, class... Rest>
  requires(Next::rank() > 0)
struct Broadcast<E, Acc<T, Next>, Rest...>
    : Broadcast<Merged<std::conditional_t<E::rank() == 0, Next, E>, Next>, Rest...> {};

template <class X>
auto element_or_self(const Frame& frame, const X& x) {
  if constexpr (ArrayExpression<X>) {
    return wrap<ElementOf<X>>(frame.element(x.weft_node()));
  } else {
    require_closed<X>();
    return x;
  }
}

template <class X>
void collect_array(NodeList& arrays, const X& x) {
  if constexpr (ArrayExpression<X>) arrays.push_back(x.weft_node());
}

// Arrays come by value, so that a temporary gives up its node: a consumed buffer is reused only if nothing else holds
// it.
template <class F, class... X>
auto lift_over_arrays(F f, Location where, X... x) {
  using T = ElementOf<decltype(f(element_or_self(std::declval<const Frame&>(), x)...))>;
  NodeList arrays;
  (collect_array(arrays, x), ...);
  return Acc<T, typename Broadcast<Extents<>, X...>::Type>(
      Adopt{}, make_map(arrays, where, [&](const Frame& frame) { return lower(f(element_or_self(frame, x)...)); }));
}

/// `where` is for the error that arrays of different shapes give.
template <class F, class... X>
auto lift_at(Location where, F f, X&&... x) {
  if constexpr ((ArrayExpression<X> || ...)) {
    return lift_over_arrays(f, where, std::forward<X>(x)...);
  } else {
    return f(x...);
  }
}

/// For operands among which is one array at most.
template <class F, class... X>
auto lift(F f, X&&... x) {
  return lift_at(unknown_location, f, std::forward<X>(x)...);
}

}  // namespace weft::inline WEFT_ABI::detail
