// The named reductions. Each takes the whole array or the axes that are given, and then perhaps `keepdims`.
#pragma once

#include "weft/builders/contractions.hpp"
#include "weft/builders/statistics.hpp"
#include "weft/lang/folds.hpp"
#include "weft/lang/scalar_control.hpp"

namespace weft::inline WEFT_ABI {

namespace detail {

/// Stands for every axis at once.
struct Whole {};
struct KeepDims {};

template <class A>
inline constexpr bool is_axis = false;
template <std::int64_t K>
inline constexpr bool is_axis<Axis<K>> = true;

template <class A>
concept AxisChoice = is_axis<A> || std::same_as<A, Whole> || std::same_as<A, KeepDims>;

template <class E, std::int64_t K>
consteval AxisSet set_of(Axis<K> /*axis*/) {
  return only_axis<K, E>();
}
template <class E, class Other>
consteval AxisSet set_of(Other /*other*/) {
  return 0;
}

/// Applies `Rule` over the axes that `Choice` names, and keeps those as axes of extent 1 if it says so.
template <class Rule, AxisChoice... Choice, class T, class E>
auto apply_reduction(const Acc<T, E>& xs, Location where) {
  constexpr AxisSet named = (set_of<E>(Choice{}) | ...);
  static_assert(E::rank() == 0 || std::popcount(named) == (int{is_axis<Choice>} + ...),
                "weft: a reduction names an axis twice.");
  constexpr AxisSet axes = named != 0 ? named : first_axes(E::rank());
  auto reduced = Rule::template over<axes>(xs, where);
  if constexpr ((std::same_as<Choice, KeepDims> || ...)) {
    constexpr auto kept =
        tabulate<E::rank()>([](std::size_t axis) { return has_axis(axes, axis) ? 1 : E::static_extent(axis); });
    return Acc<ElementOf<decltype(reduced)>, ExtentsFrom<kept>>(Adopt{}, add_unit_axes(reduced.weft_node(), axes));
  } else {
    return reduced;
  }
}

/// The type in which elements of type `T` are summed.
template <class T>
using SumOf = std::conditional_t<
    ShortFloating<T>, float,
    std::conditional_t<!std::integral<T>, T,
                       std::conditional_t<std::is_unsigned_v<T> && Integer<T>, std::uint64_t, std::int64_t>>>;

template <class T>
using MeanOf = std::conditional_t<std::integral<T>, double, SumOf<T>>;

template <class R, Primitive P, AxisSet Axes, class T, class E>
auto reduce_arithmetic(const Acc<T, E>& xs, const NodeList& seed, Location where) {
  ApplyPrimitive<P> op;
  return reduce<Axes>(weft::cast<R>(xs), seed, combiner_for<R>(op), where);
}

struct SumRule {
  template <AxisSet Axes, class T, class E>
  static typename Reduced<SumOf<T>, E, Axes>::Type over(const Acc<T, E>& xs, Location where) {
    // It takes two axes that are left to make a matrix.
    if constexpr (Scalar<T> && std::same_as<T, SumOf<T>> && std::popcount(Axes) + 2 <= int{E::rank()}) {
      if (NodeRef product = as_contraction(xs.weft_node(), Axes)) return {Adopt{}, std::move(product)};
    }
    return reduce_arithmetic<SumOf<T>, Primitive::add, Axes>(xs, lower_as<SumOf<T>>(lit<0>), where);
  }
};

template <AxisSet Axes, class E>
Reduction reduction_of(Location where) {
  return {Axes, fold_axes<Axes, E::rank()>, where};
}

struct ProductRule {
  template <AxisSet Axes, class T, class E>
  static typename Reduced<SumOf<T>, E, Axes>::Type over(const Acc<T, E>& xs, Location where) {
    using Total = SumOf<T>;
    if constexpr (Floating<T> || Complex<T>) {
      ApplyPrimitive<Primitive::multiply> op;
      return {Adopt{}, make_float_product(widened<Total>(xs).weft_node(), lower_as<Total>(lit<1>),
                                          combiner_for<Total>(op), reduction_of<Axes, E>(where))};
    } else {
      return reduce_arithmetic<Total, Primitive::multiply, Axes>(xs, lower_as<Total>(lit<1>), where);
    }
  }
};

/// The type of each scalar of a mean.
template <class T>
consteval auto real_of_mean() {
  if constexpr (Scalar<T> || Complex<T>) {
    return typename RealPart<MeanOf<T>>::Type{};
  } else {
    static_assert(Scalar<T>, "weft: mean, variance and stddev need numbers; unzip tuples and records first.");
    return double{};
  }
}

struct MeanRule {
  template <AxisSet Axes, class T, class E>
  static typename Reduced<MeanOf<T>, E, Axes>::Type over(const Acc<T, E>& xs, Location where) {
    using Real = decltype(real_of_mean<T>());
    return {Adopt{}, make_mean(xs.weft_node(), scalar_type_of<Real>, reduction_of<Axes, E>(where))};
  }
};

template <Dispersion Kind>
struct DispersionRule {
  template <AxisSet Axes, class T, class E>
  static auto over(const Acc<T, E>& xs, Location where) {
    using Real = decltype(real_of_mean<T>());
    return typename Reduced<Real, E, Axes>::Type(
        Adopt{}, make_dispersion(Kind, xs.weft_node(), scalar_type_of<Real>, reduction_of<Axes, E>(where)));
  }
};

template <Primitive P>
struct ExtremeRule {
  template <AxisSet Axes, class T, class E>
  static auto over(const Acc<T, E>& xs, Location where) {
    in_domain<PrimitiveRow::Domain::any, T>();
    return reduce<Axes>(xs, {}, Fieldwise{P}, where);
  }
};

template <Primitive P>
struct PositionRule {
  template <AxisSet Axes, class T, class E>
  static typename Reduced<std::int64_t, E, Axes>::Type over(const Acc<T, E>& xs, Location where) {
    in_domain<PrimitiveRow::Domain::any, T>();
    return {Adopt{}, make_arg_extreme(merge_axes_last(xs.weft_node(), Axes), P == Primitive::max, where)};
  }
};

template <Primitive P>
struct LogicRule {
  template <AxisSet Axes, class T, class E>
  static auto over(const Acc<T, E>& xs, Location where) {
    static_assert(std::same_as<T, bool>, "weft: all_of and any_of need an array of bool; compare it with something.");
    return reduce<Axes>(xs, {make_bool(P == Primitive::and_bits)}, Fieldwise{P}, where);
  }
};

}  // namespace detail

/// After the axes of a reduction: they stay, with static extent 1, so that the result broadcasts against the input.
inline constexpr detail::KeepDims keepdims{};

// A default argument cannot follow a deduced pack, so with several axes an error names the function and not the line.
#define WEFT_REDUCTION(name, ...)                                                                                      \
  template <class T, class E, detail::AxisChoice A = detail::Whole>                                                    \
  auto name(Acc<T, E> xs, A = {}, const detail::CallSite& where = {}) {                                                \
    return detail::apply_reduction<detail::__VA_ARGS__, A>(xs, where);                                                 \
  }                                                                                                                    \
  template <class T, class E, std::int64_t K, detail::AxisChoice Second, detail::AxisChoice... Rest>                   \
  auto name(Acc<T, E> xs, detail::Axis<K>, Second, Rest...) {                                                          \
    return detail::apply_reduction<detail::__VA_ARGS__, detail::Axis<K>, Second, Rest...>(xs,                          \
                                                                                          detail::operands_of(#name)); \
  }

/// Integers and `bool` sum and multiply in 64 bits, and 16-bit floats as `float`.
WEFT_REDUCTION(sum, SumRule)
WEFT_REDUCTION(product, ProductRule)

/// A `double` for integers and `bool`. The variance is the population's.
WEFT_REDUCTION(mean, MeanRule)
WEFT_REDUCTION(variance, DispersionRule<detail::Dispersion::variance>)
WEFT_REDUCTION(stddev, DispersionRule<detail::Dispersion::deviation>)

/// Any NaN gives NaN, and -0 is below +0.
WEFT_REDUCTION(minimum, ExtremeRule<detail::Primitive::min>)
WEFT_REDUCTION(maximum, ExtremeRule<detail::Primitive::max>)

/// The first position of the extreme, or of NaN, in row-major order over the axes that are reduced.
WEFT_REDUCTION(argmin, PositionRule<detail::Primitive::min>)
WEFT_REDUCTION(argmax, PositionRule<detail::Primitive::max>)

WEFT_REDUCTION(all_of, LogicRule<detail::Primitive::and_bits>)
WEFT_REDUCTION(any_of, LogicRule<detail::Primitive::or_bits>)

#undef WEFT_REDUCTION

}  // namespace weft::inline WEFT_ABI
