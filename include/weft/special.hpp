// Functions of exponentials that the plain formulas overflow in, or lose their derivatives in.
#pragma once

#include "weft/weft.hpp"

namespace weft::inline WEFT_ABI {
namespace detail {

/// Applies a formula on nodes to floats. Its sides are chosen by `cond` and never by `abs` or `max`, whose kinks would
/// spoil the derivatives at a tie.
template <NodeRef (*Formula)(const NodeList&)>
struct SpecialFunction {
  template <class... X>
  auto operator()(const X&... x) const {
    using T = Common<X...>;
    in_domain<PrimitiveRow::Domain::floating, T>();
    return wrap<T, VariablesOf<X...>>({in_float({lower_as<T>(x).front()...}, Formula)});
  }
};

inline NodeRef exp_of_negative(const NodeRef& x) {
  return make_primitive(Primitive::exp, {make_cond(is_negative(x), x, -x)});
}

inline NodeRef sigmoid_of(const NodeList& operands) {
  const NodeRef& x = operands.front();
  const NodeRef power = exp_of_negative(x);
  const NodeRef tail = power / (power + 1);
  return make_cond(is_negative(x), tail, constant_like(x, 1) - tail);
}

inline NodeRef softplus_of(const NodeList& operands) {
  const NodeRef& x = operands.front();
  return make_cond(is_negative(x), constant_like(x, 0), x) + make_primitive(Primitive::log1p, {exp_of_negative(x)});
}

inline NodeRef logaddexp_of(const NodeList& operands) {
  const NodeRef& a = operands.front();
  const NodeRef& b = operands.back();
  const NodeRef finite =
      make_cond(a < b, b, a) +
      make_primitive(Primitive::log1p, {make_primitive(Primitive::exp, {make_cond(a < b, a - b, b - a)})});
  // The difference of equal infinities is NaN.
  return make_cond(equals(a, b) & ~is_finite(a), (a + b) * constant_like(a, 0.5), finite);
}

/// The numbers of a softmax, of which 16-bit ones are widened, and the shift that keeps their powers in range. No
/// result depends on the shift, so it has no derivative.
template <std::int64_t K, class T, class E>
struct SoftmaxTerms {
  static_assert(Floating<T>, "weft: a softmax needs floats; convert the array with cast<T>(x).");
  using Wide = std::conditional_t<ShortFloating<T>, float, T>;
  static constexpr std::size_t along = number_of_axis<K, E>();
  using Kept = Acc<Wide, ExtentsFrom<extents_with<E>(along, 1)>>;

  explicit SoftmaxTerms(const Acc<T, E>& xs) : wide(weft::cast<Wide>(xs)) {}

  template <class Lines>
  static Kept constant(const Acc<Wide, Lines>& largest) {
    const NodeRef fixed =
        make_map(largest.weft_node(), [](const NodeList& x) { return NodeList{make_surrogate(x.front(), {})}; });
    return {Adopt{}, add_unit_axes(fixed, AxisSet{1} << along)};
  }

  /// Each number less the largest of its line.
  [[nodiscard]] Acc<Wide, E> lowered(const CallSite& where) const {
    return wide - constant(weft::maximum(wide, axis<K>, where));
  }

  Acc<Wide, E> wide;
};

}  // namespace detail

namespace special {

/// 1 / (1 + exp(-x))
template <detail::Liftable X>
auto sigmoid(X&& x) {
  return detail::lift(detail::SpecialFunction<detail::sigmoid_of>{}, std::forward<X>(x));
}

/// log(1 + exp(x))
template <detail::Liftable X>
auto softplus(X&& x) {
  return detail::lift(detail::SpecialFunction<detail::softplus_of>{}, std::forward<X>(x));
}

/// log(exp(a) + exp(b))
template <class A, class B>
  requires detail::Liftable<A, B>
auto logaddexp(A&& a, B&& b) {
  return detail::lift_at(detail::operands_of("logaddexp"), detail::SpecialFunction<detail::logaddexp_of>{},
                         std::forward<A>(a), std::forward<B>(b));
}

/// exp(x) over its sum along an axis.
template <class T, class E, std::int64_t K = -1>
Acc<T, E> softmax(Acc<T, E> xs, detail::Axis<K> along = {}, const detail::CallSite& where = {}) {
  const auto powers = weft::exp(detail::SoftmaxTerms<K, T, E>(xs).lowered(where));
  return weft::cast<T>(powers / weft::sum(powers, along, keepdims));
}

template <class T, class E, std::int64_t K = -1>
Acc<T, E> log_softmax(Acc<T, E> xs, detail::Axis<K> along = {}, const detail::CallSite& where = {}) {
  const auto lowered = detail::SoftmaxTerms<K, T, E>(xs).lowered(where);
  return weft::cast<T>(lowered - weft::log(weft::sum(weft::exp(lowered), along, keepdims)));
}

/// The logarithm of the sum of exp(x) along an axis. For an empty one it is minus infinity.
template <class T, class E, std::int64_t K = -1>
auto logsumexp(Acc<T, E> xs, detail::Axis<K> along = {}, const detail::CallSite& /*where*/ = {}) {
  const detail::SoftmaxTerms<K, T, E> numbers(xs);
  using Wide = typename detail::SoftmaxTerms<K, T, E>::Wide;
  const auto largest = weft::fold(numbers.wide, -std::numeric_limits<Wide>::infinity(), ops::max, along);
  const auto shift = numbers.constant(weft::cond(weft::isfinite(largest), largest, 0));
  return weft::cast<T>(weft::log(weft::sum(weft::exp(numbers.wide - shift), along)) + weft::sum(shift, along));
}

}  // namespace special
}  // namespace weft::inline WEFT_ABI
