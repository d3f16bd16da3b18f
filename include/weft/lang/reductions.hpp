// The named reductions. Each takes the whole array or the axes that are given, and then perhaps `keepdims`.
#pragma once

#include "weft/lang/folds.hpp"
#include "weft/lang/scalar_control.hpp"
#include "weft/ops/contractions.hpp"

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

struct ProductRule {
  template <AxisSet Axes, class T, class E>
  static auto over(const Acc<T, E>& xs, Location where) {
    return reduce_arithmetic<SumOf<T>, Primitive::multiply, Axes>(xs, lower_as<SumOf<T>>(lit<1>), where);
  }
};

struct MeanRule {
  template <AxisSet Axes, class T, class E>
  static auto over(const Acc<T, E>& xs, Location where) {
    const NodeRef count = product_of(select_axes(shape_of(xs.weft_node()), Axes));
    return reduce_arithmetic<MeanOf<T>, Primitive::add, Axes>(xs, {}, where) /
           weft::cast<typename RealPart<MeanOf<T>>::Type>(wrap<std::int64_t>({count}));
  }
};

/// The corrected two-pass algorithm: the mean of the deviations, which is 0 but for rounding, makes up for the error
/// of the first mean.
struct VarianceRule {
  template <AxisSet Axes, class T, class E>
  static auto over(const Acc<T, E>& xs, Location where) {
    const auto squared = [](const auto& x) {
      if constexpr (Complex<T>) {
        return weft::norm(x);
      } else {
        return x * x;
      }
    };
    const auto values = weft::cast<MeanOf<T>>(xs);
    NodeList spread = shape_of(xs.weft_node());
    for (std::size_t axis = 0; axis != spread.size(); ++axis)
      spread[axis] = has_axis(Axes, axis) ? spread[axis] : NodeRef();
    const NodeRef centre = make_replicate(MeanRule::over<Axes>(values, where).weft_node(), spread);
    const auto deviations = deviations_from(xs, values, Acc<MeanOf<T>, E>(Adopt{}, centre));
    const auto spread_about_mean =
        MeanRule::over<Axes>(squared(deviations), where) - squared(MeanRule::over<Axes>(deviations, where));
    return weft::cond(spread_about_mean < lit<0>, lit<0>, spread_about_mean);
  }

  /// A double lacks the last digits of a 64-bit integer, so those are subtracted before they are converted.
  template <class T, class Real, class E>
  static Acc<Real, E> deviations_from(const Acc<T, E>& xs, const Acc<Real, E>& values, const Acc<Real, E>& centre) {
    if constexpr (Integer<T> && sizeof(T) == 8) {
      const auto distance = [](const Exp<T>& x, const Exp<T>& from) {
        const Exp<double> gap = weft::cast<double>(weft::cast<std::uint64_t>(weft::max(x, from) - weft::min(x, from)));
        return weft::cond(x < from, -gap, gap);
      };
      return lift(distance, xs, weft::cast<T>(centre));
    } else {
      return values - centre;
    }
  }
};

struct DeviationRule {
  template <AxisSet Axes, class T, class E>
  static auto over(const Acc<T, E>& xs, Location where) {
    return weft::sqrt(VarianceRule::over<Axes>(xs, where));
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
WEFT_REDUCTION(variance, VarianceRule)
WEFT_REDUCTION(stddev, DeviationRule)

/// NaN is skipped, and -0 is below +0.
WEFT_REDUCTION(minimum, ExtremeRule<detail::Primitive::min>)
WEFT_REDUCTION(maximum, ExtremeRule<detail::Primitive::max>)

/// The first position of the extreme, in row-major order over the axes that are reduced.
WEFT_REDUCTION(argmin, PositionRule<detail::Primitive::min>)
WEFT_REDUCTION(argmax, PositionRule<detail::Primitive::max>)

WEFT_REDUCTION(all_of, LogicRule<detail::Primitive::and_bits>)
WEFT_REDUCTION(any_of, LogicRule<detail::Primitive::or_bits>)

#undef WEFT_REDUCTION

}  // namespace weft::inline WEFT_ABI
