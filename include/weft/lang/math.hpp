// Scalar functions. Each also applies to whole arrays, with host numbers and arrays of rank 0 broadcast.
#pragma once

#include <limits>
#include <numbers>
#include <utility>

#include "weft/builders/intrinsics.hpp"
#include "weft/lang/operators.hpp"

namespace weft::inline WEFT_ABI {
namespace detail {

inline NodeRef make_isinf(const NodeRef& a) { return ~is_finite(a) & ~is_nan(a); }
inline NodeRef make_signbit(const NodeRef& a) { return is_negative(signed_bits(a)); }
inline NodeRef make_recip(const NodeRef& a) { return constant_like(a, 1) / a; }

inline NodeRef make_clamp(const NodeRef& a, const NodeRef& low, const NodeRef& high) {
  return minimum_of(maximum_of(a, low), high);
}

struct IsNormal {
  template <class X>
  auto operator()(const X& x) const {
    in_domain<PrimitiveRow::Domain::floating, Natural<X>>();
    const NodeRef value = lower(x)[0];
    return wrap<bool, VariablesOf<X>>(
        {is_finite(value) &
         (make_constant(value->type, to_bits(std::numeric_limits<Natural<X>>::min())) <= magnitude(value))});
  }
};

struct Scale {
  template <class A, class B>
  auto operator()(const A& a, const B& exponent) const {
    in_domain<PrimitiveRow::Domain::floating, Natural<A>>();
    // Through double, because that conversion to int saturates.
    const NodeRef count =
        std::same_as<Natural<B>, int> ? lower(exponent)[0] : make_convert(ScalarType::f64, lower_index(exponent));
    return wrap<Natural<A>, VariablesOf<A, B>>(
        {make_primitive(Primitive::ldexp, {lower(a)[0], make_convert(ScalarType::i32, count)})});
  }
};

struct SineAndCosine {
  template <class X>
  auto operator()(const X& x) const {
    in_domain<PrimitiveRow::Domain::floating, Natural<X>>();
    const NodeRef angle = lower(x)[0];
    return wrap<std::tuple<Natural<X>, Natural<X>>, VariablesOf<X>>(
        {make_primitive(Primitive::sin, {angle}), make_primitive(Primitive::cos, {angle})});
  }
};

/// Two integers of one type, of `Bytes` if that is not 0, and a third of any type.
template <auto Build, std::size_t Bytes = 0>
struct PairAndCount {
  template <class A, class B, class C>
  auto operator()(const A& a, const B& b, const C& count) const {
    using T = Common<A, B>;
    in_domain<PrimitiveRow::Domain::integer, T>();
    static_assert(Bytes == 0 || sizeof(T) == Bytes, "weft: byte_perm needs 32-bit integers.");
    return wrap<T, VariablesOf<A, B, C>>({Build(lower_as<T>(a)[0], lower_as<T>(b)[0], lower_index(count))});
  }
};

enum class ComplexPart : std::uint8_t { real, imag, arg, norm, conj };

template <ComplexPart Part>
struct TakeComplex {
  template <class X>
  auto operator()(const X& x) const {
    static_assert(Complex<Natural<X>>, "weft: this function needs a complex number.");
    const NodeList z = lower(x);
    if constexpr (Part == ComplexPart::conj) {
      return wrap<Natural<X>, VariablesOf<X>>({z[0], -z[1]});
    } else {
      return wrap<RealOf<X>, VariablesOf<X>>({Part == ComplexPart::arg    ? complex_arg(z)
                                              : Part == ComplexPart::norm ? z[0] * z[0] + z[1] * z[1]
                                                                          : z[static_cast<std::size_t>(Part)]});
    }
  }
};

template <bool Polar>
struct MakeComplex {
  template <class A, class B>
  auto operator()(const A& a, const B& b) const {
    using Real = Common<A, B>;
    static_assert(std::floating_point<Real>, "weft: the parts of a complex number are float or double.");
    const NodeList parts = lower_as<std::complex<Real>>(std::tie(a, b));
    return wrap<std::complex<Real>, VariablesOf<A, B>>(Polar ? complex_polar(parts[0], parts[1]) : parts);
  }
};

}  // namespace detail

#define WEFT_FUNCTION(name, arity, ...)                                                               \
  template <ArrayExpression X>                                                                        \
    requires((arity) == 1)                                                                            \
  auto name(X&& xs, const detail::CallSite& /*where*/ = {}) {                                         \
    return detail::lift(detail::__VA_ARGS__{}, std::forward<X>(xs));                                  \
  }                                                                                                   \
  template <class... X>                                                                               \
    requires(sizeof...(X) == (arity) && detail::Liftable<X...>)                                       \
  auto name(X&&... x) {                                                                               \
    return detail::lift_at(detail::operands_of(#name), detail::__VA_ARGS__{}, std::forward<X>(x)...); \
  }
#define WEFT_ALIAS(name, primitive) \
  WEFT_FUNCTION(name, row_of(detail::Primitive::primitive).arity, ApplyPrimitive<detail::Primitive::primitive>)
#define WEFT_PRIMITIVE(name) WEFT_ALIAS(name, name)
#define WEFT_DERIVED(name, arity, domain, ...) \
  WEFT_FUNCTION(name, arity, ApplyDerived<detail::PrimitiveRow::Domain::domain, __VA_ARGS__>)

// clang-format off
WEFT_PRIMITIVE(abs) WEFT_PRIMITIVE(min) WEFT_PRIMITIVE(max) WEFT_PRIMITIVE(fma) WEFT_PRIMITIVE(fdim)
WEFT_PRIMITIVE(sqrt) WEFT_PRIMITIVE(cbrt) WEFT_PRIMITIVE(hypot) WEFT_PRIMITIVE(pow)
WEFT_PRIMITIVE(floor) WEFT_PRIMITIVE(ceil) WEFT_PRIMITIVE(trunc) WEFT_PRIMITIVE(round) WEFT_PRIMITIVE(rint)
WEFT_PRIMITIVE(exp) WEFT_PRIMITIVE(exp2) WEFT_PRIMITIVE(expm1)
WEFT_PRIMITIVE(log) WEFT_PRIMITIVE(log2) WEFT_PRIMITIVE(log10) WEFT_PRIMITIVE(log1p)
WEFT_PRIMITIVE(sin) WEFT_PRIMITIVE(cos) WEFT_PRIMITIVE(tan)
WEFT_PRIMITIVE(asin) WEFT_PRIMITIVE(acos) WEFT_PRIMITIVE(atan) WEFT_PRIMITIVE(atan2)
WEFT_PRIMITIVE(sinh) WEFT_PRIMITIVE(cosh) WEFT_PRIMITIVE(tanh)
WEFT_PRIMITIVE(asinh) WEFT_PRIMITIVE(acosh) WEFT_PRIMITIVE(atanh)
WEFT_PRIMITIVE(erf) WEFT_PRIMITIVE(erfc) WEFT_PRIMITIVE(tgamma) WEFT_PRIMITIVE(lgamma)
WEFT_PRIMITIVE(copysign) WEFT_PRIMITIVE(remainder) WEFT_PRIMITIVE(logb) WEFT_PRIMITIVE(ilogb)
WEFT_PRIMITIVE(popcount) WEFT_PRIMITIVE(countl_zero)
WEFT_ALIAS(fabs, abs) WEFT_ALIAS(nearbyint, rint)

WEFT_DERIVED(fmin, 2, any, detail::fmin_of)
WEFT_DERIVED(fmax, 2, any, detail::fmax_of)
WEFT_DERIVED(signum, 1, number, detail::make_signum)
WEFT_DERIVED(clamp, 3, any, detail::make_clamp)
WEFT_DERIVED(countr_zero, 1, integer, detail::make_countr_zero, int)
WEFT_DERIVED(recip, 1, floating, detail::make_recip)
WEFT_DERIVED(rsqrt, 1, floating, detail::make_rsqrt)
WEFT_DERIVED(lerp, 3, floating, detail::make_lerp)
WEFT_DERIVED(log_base, 2, floating, detail::make_log_base)
WEFT_DERIVED(nextafter, 2, floating, detail::make_nextafter)
WEFT_DERIVED(isnan, 1, floating, detail::is_nan, bool)
WEFT_DERIVED(isinf, 1, floating, detail::make_isinf, bool)
WEFT_DERIVED(isfinite, 1, floating, detail::is_finite, bool)
WEFT_DERIVED(signbit, 1, floating, detail::make_signbit, bool)

WEFT_FUNCTION(isnormal, 1, IsNormal)
WEFT_FUNCTION(ldexp, 2, Scale)
WEFT_FUNCTION(scalbn, 2, Scale)
WEFT_FUNCTION(rotl, 2, Shift<detail::Primitive::rotl>)
WEFT_FUNCTION(rotr, 2, Shift<detail::Primitive::rotl, true>)
WEFT_FUNCTION(real, 1, TakeComplex<detail::ComplexPart::real>)
WEFT_FUNCTION(imag, 1, TakeComplex<detail::ComplexPart::imag>)
WEFT_FUNCTION(arg, 1, TakeComplex<detail::ComplexPart::arg>)
WEFT_FUNCTION(norm, 1, TakeComplex<detail::ComplexPart::norm>)
WEFT_FUNCTION(conj, 1, TakeComplex<detail::ComplexPart::conj>)
WEFT_FUNCTION(complex, 2, MakeComplex<false>)
WEFT_FUNCTION(polar, 2, MakeComplex<true>)
// CUDA's intrinsics, under the names that kernel writers know.
WEFT_PRIMITIVE(exp10) WEFT_PRIMITIVE(fast_div) WEFT_PRIMITIVE(fast_rsqrt)
WEFT_PRIMITIVE(reverse_bits) WEFT_ALIAS(brev, reverse_bits)
WEFT_ALIAS(popc, popcount) WEFT_ALIAS(clz, countl_zero) WEFT_ALIAS(leading_zeros, countl_zero)
WEFT_DERIVED(ctz, 1, integer, detail::make_countr_zero, int)
WEFT_DERIVED(trailing_zeros, 1, integer, detail::make_countr_zero, int)
WEFT_DERIVED(ffs, 1, integer, detail::make_find_first_set, int)
WEFT_DERIVED(rcp, 1, floating, detail::make_recip)
WEFT_DERIVED(saturate, 1, floating, detail::make_saturate)
WEFT_DERIVED(clamp_01, 1, floating, detail::make_saturate)
WEFT_DERIVED(sinpi, 1, floating, detail::make_half_turns<false>)
WEFT_DERIVED(cospi, 1, floating, detail::make_half_turns<true>)
WEFT_DERIVED(is_nan, 1, floating, detail::is_nan, bool)
WEFT_DERIVED(is_infinite, 1, floating, detail::make_isinf, bool)
WEFT_DERIVED(is_finite, 1, floating, detail::is_finite, bool)
WEFT_FUNCTION(is_normal, 1, IsNormal)
WEFT_FUNCTION(sincos, 1, SineAndCosine)
WEFT_FUNCTION(funnel_shift_left, 3, PairAndCount<detail::make_funnel_shift<true>>)
WEFT_FUNCTION(funnel_shift_right, 3, PairAndCount<detail::make_funnel_shift<false>>)
WEFT_FUNCTION(byte_perm, 3, PairAndCount<detail::make_byte_permutation, 4>)
// clang-format on

#undef WEFT_DERIVED
#undef WEFT_PRIMITIVE
#undef WEFT_ALIAS
#undef WEFT_FUNCTION

    // For operands of one type, std::min, std::max and std::clamp would be the better match. These are more
    // constrained.
    template <detail::Liftable X>
    auto min(const X& a, const X& b) {
  return detail::lift_at(detail::operands_of("min"), detail::ApplyPrimitive<detail::Primitive::min>{}, a, b);
}
template <detail::Liftable X>
auto max(const X& a, const X& b) {
  return detail::lift_at(detail::operands_of("max"), detail::ApplyPrimitive<detail::Primitive::max>{}, a, b);
}
template <detail::Liftable X>
auto clamp(const X& a, const X& low, const X& high) {
  return detail::lift_at(detail::operands_of("clamp"),
                         detail::ApplyDerived<detail::PrimitiveRow::Domain::any, detail::make_clamp>{}, a, low, high);
}

/// The quotient rounded towards minus infinity.
template <class A, class B>
  requires detail::Liftable<A, B>
auto floor_div(A&& a, B&& b, const detail::CallSite& where = {}) {
  return detail::divide<detail::Division::floor_quotient>(std::forward<A>(a), std::forward<B>(b), where);
}

/// The remainder with the sign of the divisor.
template <class A, class B>
  requires detail::Liftable<A, B>
auto floor_mod(A&& a, B&& b, const detail::CallSite& where = {}) {
  return detail::divide<detail::Division::floor_remainder>(std::forward<A>(a), std::forward<B>(b), where);
}

/// The remainder with the sign of the dividend, as `%`.
template <class A, class B>
  requires detail::Liftable<A, B>
auto fmod(A&& a, B&& b, const detail::CallSite& where = {}) {
  return detail::divide<detail::Division::remainder>(std::forward<A>(a), std::forward<B>(b), where);
}

/// Integers wrap, floats round to nearest, and a float saturates to an integer, with NaN giving 0.
template <Element T, class X>
  requires detail::Operand<X> || ArrayExpression<X>
auto cast(X&& x) { return detail::lift(detail::Cast<T>{}, std::forward<X>(x)); }

template <Element T, detail::Liftable X>
auto bit_cast(X&& x) {
  return detail::lift(detail::BitCast<T>{}, std::forward<X>(x));
}

/// The least and the greatest finite value of a number type, and pi, as constants in the kernel's text.
template <detail::Scalar T>
Exp<T> min_bound() {
  return detail::wrap<T>(
      {detail::make_constant(detail::scalar_type_of<T>, detail::to_bits(std::numeric_limits<T>::lowest()))});
}
template <detail::Scalar T>
Exp<T> max_bound() {
  return detail::wrap<T>(
      {detail::make_constant(detail::scalar_type_of<T>, detail::to_bits(std::numeric_limits<T>::max()))});
}
template <detail::Floating T>
Exp<T> pi() {
  return detail::wrap<T>({detail::make_constant(detail::scalar_type_of<T>, detail::host_bits<T>(std::numbers::pi))});
}

/// Combiners for folds, scans and `permute`, beside `std::plus{}` and its kin.
namespace ops {
inline constexpr detail::ApplyPrimitive<detail::Primitive::min> min{};
inline constexpr detail::ApplyPrimitive<detail::Primitive::max> max{};
/// These two skip NaN.
inline constexpr detail::ApplyDerived<detail::PrimitiveRow::Domain::any, detail::fmin_of> fmin{};
inline constexpr detail::ApplyDerived<detail::PrimitiveRow::Domain::any, detail::fmax_of> fmax{};
}  // namespace ops

}  // namespace weft::inline WEFT_ABI
