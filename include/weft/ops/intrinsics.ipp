// Defines the builders of intrinsics.hpp.
#pragma once

#include "weft/ops/intrinsics.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API NodeRef make_saturate(const NodeRef& a) {
  return minimum_of(maximum_of(a, constant_like(a, 0)), constant_like(a, 1));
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
