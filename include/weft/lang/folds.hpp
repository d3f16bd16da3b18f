// Folds, and the named reductions. Operators must be associative; they need not commute.
#pragma once

#include <cstdint>
#include <utility>

#include "weft/lang/layout.hpp"
#include "weft/lang/math.hpp"
#include "weft/ops/folds.hpp"

namespace weft::inline WEFT_ABI {
namespace detail {

/// A user's operator as something that a Combiner can refer to.
template <class T, class F>
auto combiner_for(F& f) {
  return
      [&f](const NodeList& a, const NodeList& b) { return ClosedLambda<F, T, T>::template call<T>(f, joined(a, b)); };
}

template <class T, Operand S>
NodeList lower_seed(const S& seed) {
  require_closed<S>();
  return lower_as<T>(seed);
}

/// Stands for every axis at once.
struct Whole {};

template <class A>
inline constexpr bool is_axis = std::same_as<A, Whole>;
template <std::size_t K>
inline constexpr bool is_axis<Axis<K>> = true;

template <class A>
concept AxisChoice = is_axis<A>;

/// `xs` with the axis to reduce last.
template <class T, class E>
auto reduced_last(const Acc<T, E>& xs, Whole) {
  return std::pair(make_flatten(xs.weft_node()), Extents<>());
}
template <class T, class E, std::size_t K>
auto reduced_last(const Acc<T, E>& xs, Axis<K>) {
  require_axis<K, E>();
  using Result = ExtentsFrom<extents_without<E>(K)>;
  // A program that never transposes then compiles nothing for it.
  if constexpr (K + 1 == E::rank()) {
    return std::pair(xs.weft_node(), Result());
  } else {
    return std::pair(make_innermost(xs.weft_node(), K), Result());
  }
}

template <class T, class E, AxisChoice A>
auto reduce(const Acc<T, E>& xs, A along, const NodeList& seed, Combiner combiner, Location where) {
  const auto [input, result] = reduced_last(xs, along);
  using Result = Acc<T, std::remove_const_t<decltype(result)>>;
  if constexpr (Result::rank() == 0) {
    return Result(Adopt{}, make_vector_fold(input, seed, combiner, where));
  } else {
    return Result(Adopt{}, make_fold(input, seed, combiner, where));
  }
}

template <Primitive P, class T, class E, AxisChoice A>
auto reduce_extreme(const Acc<T, E>& xs, A along, Location where) {
  in_domain<PrimitiveRow::Domain::any, T>();
  return reduce(xs, along, {}, Fieldwise{P}, where);
}

template <class T, class E, AxisChoice A>
auto reduce_position(const Acc<T, E>& xs, A along, bool greatest, Location where) {
  in_domain<PrimitiveRow::Domain::any, T>();
  const auto [input, result] = reduced_last(xs, along);
  return Acc<std::int64_t, std::remove_const_t<decltype(result)>>(Adopt{}, make_arg_extreme(input, greatest, where));
}

/// The type in which elements of type `T` are summed.
template <class T>
using SumOf = std::conditional_t<
    ShortFloating<T>, float,
    std::conditional_t<!std::integral<T>, T,
                       std::conditional_t<std::is_unsigned_v<T> && Integer<T>, std::uint64_t, std::int64_t>>>;

template <class R, Primitive P, class T, class E, AxisChoice A>
auto reduce_arithmetic(const Acc<T, E>& xs, A along, bool seeded, Location where) {
  ApplyPrimitive<P> op;
  const NodeList seed = seeded ? lower_as<R>(lit < P == Primitive::add ? 0 : 1 >) : NodeList{};
  return reduce(weft::cast<R>(xs), along, seed, combiner_for<R>(op), where);
}

template <bool Seed, class T, class E, AxisChoice A>
auto reduce_logic(const Acc<T, E>& xs, A along) {
  static_assert(std::same_as<T, bool>, "weft: all_of and any_of need an array of bool; compare it with something.");
  return reduce(xs, along, {make_bool(Seed)}, Fieldwise{Seed ? Primitive::and_bits : Primitive::or_bits},
                unknown_location);
}

}  // namespace detail

/// `op(seed, op(x0, op(x1, ...)))` along one axis, by default the innermost. The seed need not be neutral.
template <class T, class E, detail::Operand S, class F, std::size_t K = detail::innermost<E>>
auto fold(Acc<T, E> xs, const S& seed, F op, detail::Axis<K> along = {}) {
  return detail::reduce(xs, along, detail::lower_seed<T>(seed), detail::combiner_for<T>(op), detail::unknown_location);
}

/// A fold with no seed. The axis must not be empty.
template <class T, class E, class F, std::size_t K = detail::innermost<E>>
auto fold1(Acc<T, E> xs, F op, detail::Axis<K> along = {}, detail::Location where = {}) {
  return detail::reduce(xs, along, {}, detail::combiner_for<T>(op), where);
}

/// A fold over all elements in row-major order.
template <class T, class E, detail::Operand S, class F>
Acc<T, Extents<>> fold_all(Acc<T, E> xs, const S& seed, F op) {
  return detail::reduce(xs, detail::Whole{}, detail::lower_seed<T>(seed), detail::combiner_for<T>(op),
                        detail::unknown_location);
}

template <class T, class E, class F>
Acc<T, Extents<>> fold1_all(Acc<T, E> xs, F op, detail::Location where = {}) {
  return detail::reduce(xs, detail::Whole{}, {}, detail::combiner_for<T>(op), where);
}

/// The product of two matrices. For `float` and `double` on a GPU it is cuBLAS's, if that is installed, and then may
/// contract its arithmetic.
template <class T, class A, class U, class B>
auto matmul(Acc<T, A> a, Acc<U, B> b, detail::Location where = {}) {
  static_assert(A::rank() == 2 && B::rank() == 2, "weft: matmul needs two arrays of rank 2.");
  detail::require_same_element<T, U>();
  detail::in_domain<detail::PrimitiveRow::Domain::number, T>();
  if constexpr (A::rank() == 2 && B::rank() == 2) {
    static_assert(ExtentsType<detail::Merged<Extents<A::static_extent(1)>, Extents<B::static_extent(0)>>>);
    using Wide = std::conditional_t<detail::ShortFloating<T>, float, T>;
    const auto widened = [](auto matrix) { return weft::cast<Wide>(std::move(matrix)).weft_node(); };
    return weft::cast<T>(Acc<Wide, Extents<A::static_extent(0), B::static_extent(1)>>(
        detail::Adopt{}, detail::make_matmul(widened(std::move(a)), widened(std::move(b)), where)));
  }
}

// Each of the following reduces the whole array, or the one axis that is given.

/// Integers and `bool` sum in 64 bits, and 16-bit floats as `float`.
template <class T, class E, detail::AxisChoice A = detail::Whole>
auto sum(Acc<T, E> xs, A along = {}) {
  return detail::reduce_arithmetic<detail::SumOf<T>, detail::Primitive::add>(xs, along, true, detail::unknown_location);
}

template <class T, class E, detail::AxisChoice A = detail::Whole>
auto product(Acc<T, E> xs, A along = {}) {
  return detail::reduce_arithmetic<detail::SumOf<T>, detail::Primitive::multiply>(xs, along, true,
                                                                                  detail::unknown_location);
}

/// A `double` for integers and `bool`.
template <class T, class E, detail::AxisChoice A = detail::Whole>
auto mean(Acc<T, E> xs, A along = {}, detail::Location where = {}) {
  using R = std::conditional_t<std::integral<T>, double, detail::SumOf<T>>;
  const detail::NodeRef count = detail::shape_of(detail::reduced_last(xs, along).first).back();
  return detail::reduce_arithmetic<R, detail::Primitive::add>(xs, along, false, where) /
         weft::cast<typename detail::RealPart<R>::Type>(detail::wrap<std::int64_t>({count}));
}

/// NaN is skipped, and -0 is below +0.
template <class T, class E, detail::AxisChoice A = detail::Whole>
auto minimum(Acc<T, E> xs, A along = {}, detail::Location where = {}) {
  return detail::reduce_extreme<detail::Primitive::min>(xs, along, where);
}

template <class T, class E, detail::AxisChoice A = detail::Whole>
auto maximum(Acc<T, E> xs, A along = {}, detail::Location where = {}) {
  return detail::reduce_extreme<detail::Primitive::max>(xs, along, where);
}

/// The first position of the minimum: in row-major order, or along the axis.
template <class T, class E, detail::AxisChoice A = detail::Whole>
auto argmin(Acc<T, E> xs, A along = {}, detail::Location where = {}) {
  return detail::reduce_position(xs, along, false, where);
}

template <class T, class E, detail::AxisChoice A = detail::Whole>
auto argmax(Acc<T, E> xs, A along = {}, detail::Location where = {}) {
  return detail::reduce_position(xs, along, true, where);
}

template <class T, class E, detail::AxisChoice A = detail::Whole>
auto all_of(Acc<T, E> xs, A along = {}) {
  return detail::reduce_logic<true>(xs, along);
}

template <class T, class E, detail::AxisChoice A = detail::Whole>
auto any_of(Acc<T, E> xs, A along = {}) {
  return detail::reduce_logic<false>(xs, along);
}

}  // namespace weft::inline WEFT_ABI
