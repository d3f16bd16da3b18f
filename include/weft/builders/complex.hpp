// Complex arithmetic over pairs of scalar nodes. A list of one node stands for a real number.
#pragma once

#include "weft/builders/scalars.hpp"

namespace weft::inline WEFT_ABI::detail {

inline NodeRef imaginary_part(const NodeList& z) { return z.size() == 2 ? z[1] : constant_like(z[0], 0); }

/// By Smith's method, with the operands scaled where they are near either end of the range.
WEFT_API NodeList complex_divide(const NodeList& a, const NodeList& b);

inline NodeRef complex_abs(const NodeList& z) { return make_primitive(Primitive::hypot, {z[0], imaginary_part(z)}); }
inline NodeRef complex_arg(const NodeList& z) { return make_primitive(Primitive::atan2, {imaginary_part(z), z[0]}); }

WEFT_API NodeList complex_polar(const NodeRef& radius, const NodeRef& angle);

constexpr bool has_complex_form(Primitive primitive) {
  using enum Primitive;
  for (const Primitive known : {add, subtract, multiply, negate, abs, sqrt, exp, log, pow, sin, cos, sinh, cosh}) {
    if (primitive == known) return true;
  }
  return false;
}

WEFT_API NodeList make_complex(Primitive primitive, const NodeList& a, const NodeList& b = {});

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/builders/complex.ipp"
#endif
