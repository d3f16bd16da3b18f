// Folds under a user's operator. Operators must be associative; they need not commute.
#pragma once

#include <cstdint>
#include <utility>

#include "weft/builders/folds.hpp"
#include "weft/builders/laws.hpp"

#include "weft/lang/layout.hpp"
#include "weft/lang/math.hpp"

namespace weft::inline WEFT_ABI {
namespace detail {

template <class F>
inline constexpr bool is_standard_monoid = false;
template <template <class> class Op, class U>
inline constexpr bool is_standard_monoid<Op<U>> =
    is_one_of<Op<U>, U, std::plus, std::multiplies, std::bit_and, std::bit_or, std::bit_xor, std::logical_and,
              std::logical_or>;
template <Primitive P>
inline constexpr bool is_standard_monoid<ApplyPrimitive<P>> = row_of(P).traits == PrimitiveRow::Traits::monoid;

/// A user's operator as something that a Combiner can refer to. `Enforce` holds it to its laws, unless its type shows
/// them. On records even `std::plus` calls the user's code.
template <class T, class F, Enforcer Enforce>
struct UserOperator {
  static constexpr Enforcer enforcer = is_standard_monoid<F> && (Scalar<T> || Complex<T>) ? nullptr : Enforce;

  F& f;

  NodeList operator()(const NodeList& a, const NodeList& b) const {
    return ClosedLambda<F, T, T>::template call<T>(f, joined(a, b));
  }
};

template <class T, class F>
UserOperator<T, F, enforce_associative> combiner_for(F& f) {
  return {f};
}

template <class T, Operand S>
NodeList lower_seed(const S& seed) {
  require_closed<S>();
  return lower_as<T>(seed);
}

/// The type in which elements of type `T` are combined with a seed of type `S`: that of a host number which is a wider
/// one of their kind, as in `std::accumulate`, and otherwise their own.
template <class T, class S>
struct Seeded {
  static constexpr bool is_same_kind =
      (Integer<T> && Integer<S>) || (Floating<T> && Floating<S>) || (Complex<T> && Complex<S>);
  using Type = std::conditional_t<is_same_kind && (sizeof(S) > sizeof(T)), S, T>;
};
template <class... T, class... S>
  requires(sizeof...(T) == sizeof...(S))
struct Seeded<std::tuple<T...>, std::tuple<S...>> {
  using Type = std::tuple<typename Seeded<T, S>::Type...>;
};
template <class A, class B, class SA, class SB>
struct Seeded<std::pair<A, B>, std::pair<SA, SB>> {
  using Type = std::pair<typename Seeded<A, SA>::Type, typename Seeded<B, SB>::Type>;
};
template <class T, class S, std::size_t N>
struct Seeded<std::array<T, N>, std::array<S, N>> {
  using Type = std::array<typename Seeded<T, S>::Type, N>;
};

template <class T, class S>
using TotalOf = typename Seeded<T, S>::Type;

/// `xs` with elements of type `Wide`. It is `xs` itself if they have that already.
template <class Wide, class T, class E>
decltype(auto) widened(const Acc<T, E>& xs) {
  if constexpr (std::same_as<Wide, T>) {
    return (xs);
  } else {
    return weft::cast<Wide>(xs);
  }
}

/// The array that is left when `Axes` are folded away. It is a class because nvcc cannot substitute some of the
/// arguments of a call that stands in a return type.
template <class T, class E, AxisSet Axes>
struct Reduced {
  using Type = Acc<T, ExtentsFrom<extents_except<E, Axes>()>>;
};

/// Folds the set of `Axes` away. Several go one run of neighbours after another, so their operator must commute.
template <AxisSet Axes, std::size_t Rank>
NodeRef fold_axes(const NodeRef& array, const NodeList& seed, Combiner combiner, Location where) {
  // A program compiles only the builders that its axes need.
  if constexpr (Axes == first_axes(Rank)) {
    return make_vector_fold(make_flatten(array), seed, combiner, where);
  } else if constexpr (Axes == AxisSet{1} << Rank >> 1) {
    return make_fold(array, seed, combiner, where);
  } else {
    return make_fold_of_axes(array, Axes, seed, combiner, where);
  }
}

template <AxisSet Axes, class T, class E>
typename Reduced<T, E, Axes>::Type reduce(const Acc<T, E>& xs, const NodeList& seed, Combiner combiner,
                                          Location where) {
  return {Adopt{}, fold_axes<Axes, E::rank()>(xs.weft_node(), seed, combiner, where)};
}

template <std::int64_t K, class E>
consteval AxisSet only_axis() {
  return AxisSet{1} << number_of_axis<K, E>() & first_axes(E::rank());
}

}  // namespace detail

/// `op(seed, op(x0, op(x1, ...)))` along one axis, by default the innermost. The seed need not be neutral, and a
/// wider one widens the elements.
template <class T, class E, detail::Operand S, class F, std::int64_t K = -1>
auto fold(Acc<T, E> xs, const S& seed, F op, detail::Axis<K> = {}, const detail::CallSite& /*where*/ = {}) {
  using Total = detail::TotalOf<T, S>;
  return detail::reduce<detail::only_axis<K, E>()>(detail::widened<Total>(xs), detail::lower_seed<Total>(seed),
                                                   detail::combiner_for<Total>(op), detail::unknown_location);
}

/// A fold with no seed. The axis must not be empty.
template <class T, class E, class F, std::int64_t K = -1>
auto fold1(Acc<T, E> xs, F op, detail::Axis<K> = {}, const detail::CallSite& where = {}) {
  return detail::reduce<detail::only_axis<K, E>()>(xs, {}, detail::combiner_for<T>(op), where);
}

/// A fold over all elements in row-major order.
template <class T, class E, detail::Operand S, class F>
Acc<detail::TotalOf<T, S>, Extents<>> fold_all(Acc<T, E> xs, const S& seed, F op,
                                               const detail::CallSite& /*where*/ = {}) {
  using Total = detail::TotalOf<T, S>;
  return detail::reduce<detail::first_axes(E::rank())>(detail::widened<Total>(xs), detail::lower_seed<Total>(seed),
                                                       detail::combiner_for<Total>(op), detail::unknown_location);
}

template <class T, class E, class F>
Acc<T, Extents<>> fold1_all(Acc<T, E> xs, F op, const detail::CallSite& where = {}) {
  return detail::reduce<detail::first_axes(E::rank())>(xs, {}, detail::combiner_for<T>(op), where);
}

}  // namespace weft::inline WEFT_ABI
