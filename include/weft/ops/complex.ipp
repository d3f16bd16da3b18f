// Defines the builders of complex.hpp.
#pragma once

#include "weft/ops/complex.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API NodeList complex_divide(const NodeList& a, const NodeList& b) {
  const NodeRef ai = imaginary_part(a);
  if (b.size() == 1) return {a[0] / b[0], ai / b[0]};
  const NodeRef wide = magnitude(b[1]) <= magnitude(b[0]);
  const NodeList divisor = make_cond(wide, b, {b[1], -b[0]});
  const NodeList dividend = make_cond(wide, NodeList{a[0], ai}, {ai, -a[0]});
  const NodeRef ratio = make_cond(equals(divisor[0], 0), divisor[0], divisor[1] / divisor[0]);
  const NodeRef scale = divisor[0] + divisor[1] * ratio;
  return {(dividend[0] + dividend[1] * ratio) / scale, (dividend[1] - dividend[0] * ratio) / scale};
}

inline NodeList complex_multiply(const NodeList& a, const NodeList& b) {
  if (a.size() == 1) return {a[0] * b[0], a[0] * imaginary_part(b)};
  if (b.size() == 1) return {a[0] * b[0], a[1] * b[0]};
  return {a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]};
}

WEFT_API NodeList complex_polar(const NodeRef& radius, const NodeRef& angle) {
  return {radius * make_primitive(Primitive::cos, {angle}),
          make_cond(equals(angle, 0), angle, radius * make_primitive(Primitive::sin, {angle}))};
}

inline NodeList complex_sqrt(const NodeList& z) {
  const NodeRef one_half = constant_like(z[0], 0.5);
  const NodeRef large = make_primitive(Primitive::sqrt, {one_half * magnitude(z[0]) + one_half * complex_abs(z)});
  const NodeRef small = make_cond(equals(large, 0), large, one_half * magnitude(z[1]) / large);
  const NodeList root = make_cond(is_negative(z[0]), NodeList{small, large}, {large, small});
  return {root[0], make_primitive(Primitive::copysign, {root[1], z[1]})};
}

WEFT_API NodeList make_complex(Primitive primitive, const NodeList& a, const NodeList& b) {
  const auto of = [&](Primitive function, std::size_t part) { return make_primitive(function, {a[part]}); };
  using enum Primitive;
  switch (primitive) {
    case add: return {a[0] + b[0], imaginary_part(a) + imaginary_part(b)};
    case subtract: return {a[0] - b[0], imaginary_part(a) - imaginary_part(b)};
    case multiply: return complex_multiply(a, b);
    case negate: return {-a[0], -a[1]};
    case abs: return {complex_abs(a)};
    case sqrt: return complex_sqrt(a);
    case exp: return complex_polar(of(exp, 0), a[1]);
    case log: return {make_primitive(log, {complex_abs(a)}), complex_arg(a)};
    case sin: return {of(sin, 0) * of(cosh, 1), of(cos, 0) * of(sinh, 1)};
    case cos: return {of(cos, 0) * of(cosh, 1), -(of(sin, 0) * of(sinh, 1))};
    case sinh: return {of(sinh, 0) * of(cos, 1), of(cosh, 0) * of(sin, 1)};
    case cosh: return {of(cosh, 0) * of(cos, 1), of(sinh, 0) * of(sin, 1)};
    case pow: {
      const NodeRef zero = constant_like(a[0], 0);
      return make_cond(equals(complex_abs(a), 0), NodeList{make_primitive(pow, {zero, b[0]}), zero},
                       make_complex(exp, complex_multiply(b, make_complex(log, a))));
    }
    default: throw_error<InternalError>("a primitive has no complex form");
  }
}

}  // namespace weft::inline WEFT_ABI::detail
