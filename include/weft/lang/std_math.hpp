// Lets `std::sqrt(x)`, `std::max(x, 0.f)` and their kin take expressions.
//
// A qualified call looks nowhere but in `std`, so nothing outside it could serve such a call, or even say what is wrong
// with it. The standard does not promise that a program may add to `std`. These overloads each need an operand that is
// weft's, and so change no call that has none.
#pragma once

#include <initializer_list>

#include "weft/lang/math.hpp"

namespace weft::inline WEFT_ABI {
namespace detail {

template <Primitive P, Expression X>
Exp<ElementOf<X>, VariablesOf<X>> extreme_of(std::initializer_list<X> list) {
  Exp<ElementOf<X>, VariablesOf<X>> extreme = *list.begin();
  for (const X* next = list.begin() + 1; next != list.end(); ++next) extreme = ApplyPrimitive<P>{}(extreme, *next);
  return extreme;
}

}  // namespace detail

/// For `std::min({a, b, c})`. The list must not be empty.
template <Expression X>
auto min(std::initializer_list<X> list) {
  return detail::extreme_of<detail::Primitive::min>(list);
}
template <Expression X>
auto max(std::initializer_list<X> list) {
  return detail::extreme_of<detail::Primitive::max>(list);
}

}  // namespace weft::inline WEFT_ABI

namespace std {

// NOLINTBEGIN(misc-unused-using-decls)
using weft::abs, weft::fabs, weft::min, weft::max, weft::clamp, weft::fmin, weft::fmax, weft::fma, weft::fdim,
    weft::fmod, weft::remainder, weft::sqrt, weft::cbrt, weft::hypot, weft::pow, weft::lerp, weft::floor, weft::ceil,
    weft::trunc, weft::round, weft::rint, weft::nearbyint, weft::exp, weft::exp2, weft::expm1, weft::log, weft::log2,
    weft::log10, weft::log1p, weft::sin, weft::cos, weft::tan, weft::asin, weft::acos, weft::atan, weft::atan2,
    weft::sinh, weft::cosh, weft::tanh, weft::asinh, weft::acosh, weft::atanh, weft::erf, weft::erfc, weft::tgamma,
    weft::lgamma, weft::copysign, weft::nextafter, weft::logb, weft::ilogb, weft::ldexp, weft::scalbn, weft::isnan,
    weft::isinf, weft::isfinite, weft::isnormal, weft::signbit, weft::popcount, weft::countl_zero, weft::countr_zero,
    weft::rotl, weft::rotr, weft::real, weft::imag, weft::arg, weft::norm, weft::conj;
// NOLINTEND(misc-unused-using-decls)

}  // namespace std
