// Applies a scalar function either to scalars or, if any operand is an array, to every element.
#pragma once

#include <utility>

#include "weft/builders/broadcast.hpp"
#include "weft/lang/acc.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Operands of an operator or a math function. At least one must be weft's, so that host calls never land here.
template <class... X>
concept Liftable = ((Expression<X> || ArrayExpression<X>) || ...) && ((Operand<X> || ArrayExpression<X>)&&...);

template <ExtentsType E>
consteval AxisSet unit_axes() {
  AxisSet axes = 0;
  for (std::size_t axis = 0; axis != E::rank(); ++axis) axes |= AxisSet{E::static_extent(axis) == 1} << axis;
  return axes;
}

template <class T, class E>
Stretchable stretchable(const Acc<T, E>& xs) {
  return {xs.weft_node(), unit_axes<E>()};
}

/// The static extent of `E` on an axis of a result of `rank`, when their ends are lined up.
template <ExtentsType E>
constexpr std::int64_t lined_up(std::size_t axis, std::size_t rank) {
  return axis + E::rank() < rank ? 1 : E::static_extent(axis + E::rank() - rank);
}

template <ExtentsType A, ExtentsType B>
consteval auto broadcast_extents() {
  constexpr std::size_t rank = std::max(A::rank(), B::rank());
  constexpr auto extents = tabulate<rank>([](std::size_t axis) {
    const std::int64_t a = lined_up<A>(axis, rank);
    const std::int64_t b = lined_up<B>(axis, rank);
    return a == 1 ? b : b == 1 ? a : a == dyn || b == dyn || a == b ? std::max(a, b) : dyn - 1;
  });
  static_assert(std::count(extents.begin(), extents.end(), dyn - 1) == 0, WEFT_STATIC_MISMATCH);
  return tabulate<rank>([&](std::size_t axis) { return std::max(extents[axis], dyn); });
}

/// Whether an array of extents `E` needs more than a map gives it, to serve for a result of extents `Result`.
template <ExtentsType E, ExtentsType Result>
consteval bool stretches() {
  return E::rank() != 0 && (E::rank() != Result::rank() || unit_axes<E>() != unit_axes<Result>());
}

/// Requires that an array of extents `E` can stretch to `Target`, which itself stays as it is.
template <ExtentsType E, ExtentsType Target>
consteval void require_stretchable() {
  static_assert(E::rank() <= Target::rank(), "weft: an array cannot be broadcast to fewer axes than it has.");
  constexpr bool fits = [] {
    for (std::size_t axis = 0; axis != Target::rank(); ++axis) {
      const std::int64_t own = lined_up<E>(axis, Target::rank());
      if (own != 1 && own != dyn && Target::static_extent(axis) != dyn && own != Target::static_extent(axis))
        return false;
    }
    return true;
  }();
  static_assert(fits, WEFT_STATIC_MISMATCH);
}

template <class E, class... X>
struct Broadcast {
  using Type = E;
};
template <class E, class X, class... Rest>
struct Broadcast<E, X, Rest...> : Broadcast<E, Rest...> {};
template <class E, class T, class Next, class... Rest>
struct Broadcast<E, Acc<T, Next>, Rest...> : Broadcast<ExtentsFrom<broadcast_extents<E, Next>()>, Rest...> {};

template <class X, class Result>
inline constexpr bool is_stretched = false;
template <class T, class E, class Result>
inline constexpr bool is_stretched<Acc<T, E>, Result> = stretches<E, Result>();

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

/// Gives each array the shape that all have in common. The types then no longer tell the extents.
template <class... X>
void stretch_in_place(Location where, X&... x) {
  SmallVector<Stretchable> operands;
  const auto collect = [&]<class Y>([[maybe_unused]] const Y& y) {
    if constexpr (ArrayExpression<Y>) operands.push_back(stretchable(y));
  };
  (collect(x), ...);
  const NodeList shape = common_shape(operands);
  const auto stretch = [&]<class Y>([[maybe_unused]] Y& y) {
    if constexpr (ArrayExpression<Y>) y = Y(Adopt{}, make_stretched(stretchable(y), shape, where));
  };
  (stretch(x), ...);
}

// Arrays come by value, so that a temporary gives up its node: a consumed buffer is reused only if nothing else holds
// it.
template <class F, class... X>
auto lift_over_arrays(F f, Location where, X... x) {
  using T = ElementOf<decltype(f(element_or_self(std::declval<const Frame&>(), x)...))>;
  using E = typename Broadcast<Extents<>, X...>::Type;
  if constexpr ((is_stretched<X, E> || ...)) stretch_in_place(where, x...);
  NodeList arrays;
  (collect_array(arrays, x), ...);
  return Acc<T, E>(Adopt{},
                   make_map(arrays, where, [&](const Frame& frame) { return lower(f(element_or_self(frame, x)...)); }));
}

/// Operands within a scalar function, where an array of rank 0 was meant as a scalar and not as a collective.
template <class... X>
concept OpenOperands = (Operand<X> && ...) && !std::same_as<VariablesOf<X...>, Free<>>;

/// `where` is for the error that arrays of different shapes give.
template <class F, class... X>
auto lift_at(Location where, F f, X&&... x) {
  if constexpr ((ArrayExpression<X> || ...) && !OpenOperands<X...>) {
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
