// The scalar functions and CUDA's intrinsics that the IR spells out, so that they serve every type and device.
#pragma once

#include <numbers>

#include "weft/builders/scalars.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API NodeRef make_rsqrt(const NodeRef& a);
WEFT_API NodeRef make_lerp(const NodeRef& a, const NodeRef& b, const NodeRef& t);
WEFT_API NodeRef make_log_base(const NodeRef& base, const NodeRef& a);

/// NaN gives 0.
WEFT_API NodeRef make_saturate(const NodeRef& a);

WEFT_API NodeRef make_find_first_set(const NodeRef& a);

/// The upper, or the lower, half of `high` and `low` side by side, after a shift by `count` modulo their width.
template <bool Left>
NodeRef make_funnel_shift(const NodeRef& low, const NodeRef& high, const NodeRef& count) {
  const ScalarType bits = unsigned_like(type_of(low));
  const NodeRef width = make_constant(bits, static_cast<Bits>(width_of(bits)));
  const NodeRef amount = make_convert(bits, count) & (width + -1);
  return make_convert(
      low->type, make_primitive(Primitive::shift_left, {make_convert(bits, high), Left ? amount : width - amount}) |
                     make_primitive(Primitive::shift_right, {make_convert(bits, low), Left ? width - amount : amount}));
}

/// Byte k of the result is the one, of the eight in `x` and then `y`, that nibble k of `selector` names.
WEFT_API NodeRef make_byte_permutation(const NodeRef& x, const NodeRef& y, const NodeRef& selector);

/// The sine or the cosine of pi `a`. The argument is reduced exactly, so zeros fall on the integers and the halves.
template <bool Cosine>
NodeRef make_half_turns(const NodeRef& given) {
  const NodeRef a = make_convert(is_short_float(type_of(given)) ? ScalarType::f32 : given->type, given);
  const NodeRef half = constant_like(a, 0.5);
  const NodeRef whole = make_primitive(Primitive::rint, {a});
  const NodeRef rest = a - whole;
  const NodeRef odd = ~equals(make_primitive(Primitive::rint, {whole * half}) * constant_like(a, 2), whole);
  const NodeRef value =
      make_primitive(Primitive::sin, {constant_like(a, std::numbers::pi) * (Cosine ? half - magnitude(rest) : rest)});
  const NodeRef zero = Cosine ? constant_like(a, 0) : a * constant_like(a, 0);
  const NodeRef plain =
      make_primitive(Cosine ? Primitive::cos : Primitive::sin, {constant_like(a, std::numbers::pi) * rest});
  return make_convert(given->type, make_surrogate(make_cond(equals(value, 0), zero, make_cond(odd, -value, value)),
                                                  make_cond(odd, -plain, plain)));
}

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/builders/intrinsics.ipp"
#endif
