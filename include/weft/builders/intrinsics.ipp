// Defines the builders of intrinsics.hpp.
#pragma once

#include "weft/builders/intrinsics.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API NodeRef make_rsqrt(const NodeRef& a) {
  return in_float({a}, [](const NodeList& x) { return constant_like(x[0], 1) / make_primitive(Primitive::sqrt, x); });
}

WEFT_API NodeRef make_lerp(const NodeRef& a, const NodeRef& b, const NodeRef& t) {
  return in_float({a, b, t}, [](const NodeList& x) {
    const auto between = [&](const NodeRef& from, const NodeRef& to) { return from + x[2] * (to - from); };
    // At half the size, no step overflows unless the result does.
    const NodeRef one_half = constant_like(x[0], 0.5);
    const NodeRef plain = between(x[0], x[1]);
    const NodeRef halved = between(x[0] * one_half, x[1] * one_half);
    return make_surrogate(make_cond(equals(x[2], 1), x[1], make_cond(is_finite(plain), plain, halved + halved)), plain);
  });
}

WEFT_API NodeRef make_log_base(const NodeRef& base, const NodeRef& a) {
  return in_float({a, base}, [](const NodeList& x) {
    return make_primitive(Primitive::log, {x[0]}) / make_primitive(Primitive::log, {x[1]});
  });
}

WEFT_API NodeRef make_saturate(const NodeRef& a) {
  return fmin_of(fmax_of(a, constant_like(a, 0)), constant_like(a, 1));
}

WEFT_API NodeRef make_find_first_set(const NodeRef& a) {
  const NodeRef zeros = make_countr_zero(a);
  return make_cond(equals(a, 0), constant_like(zeros, 0), zeros + 1);
}

WEFT_API NodeRef make_byte_permutation(const NodeRef& x, const NodeRef& y, const NodeRef& selector) {
  const auto wide = [](const NodeRef& a) { return make_convert(ScalarType::u64, make_convert(ScalarType::u32, a)); };
  const auto number = [](Bits value) { return make_constant(ScalarType::u64, value); };
  const NodeRef bytes = wide(x) | make_primitive(Primitive::shift_left, {wide(y), number(32)});
  NodeRef result = number(0);
  for (Bits k = 0; k != 4; ++k) {
    const NodeRef which = make_primitive(Primitive::shift_right, {wide(selector), number(4 * k)}) & number(7);
    const NodeRef byte = make_primitive(Primitive::shift_right, {bytes, which * number(8)}) & number(0xff);
    result = result | make_primitive(Primitive::shift_left, {byte, number(8 * k)});
  }
  return make_convert(x->type, result);
}

}  // namespace weft::inline WEFT_ABI::detail
