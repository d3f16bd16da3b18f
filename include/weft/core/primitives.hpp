// The table of scalar primitives. A row holds everything that weft knows about one of them.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "weft/core/scalar_type.hpp"

// ROW(name, arity, operand domain, result, traits, cost,
//     value for integers, spelling for integers, value for floats, spelling for floats)
//
// Values are C++ over the operands a, b and c. Integers arrive widened to 64 bits, with ua and ub their unsigned views,
// w their true width and mask its low bits; the result is wrapped afterwards. n is the second operand as an int.
//
// Spellings serve CUDA and host C++ alike. {0} {1} {2} are the operands, {T} their type, {N} its unsigned twin, {U} an
// unsigned type of at least 32 bits and {W} the width. {S} negates if the type is signed, and {!} complements. {f} is
// the suffix of a C math function, and {e} or {m} its prefix where the result is exact or approximate. {b} is a
// further prefix, which keeps CUDA's double from overflowing.
//
// Every primitive is total: the language wraps a division in a check, and the division itself gives 0 for a zero
// divisor. 16-bit floats never reach a row, because they compute as float.
// clang-format off
#define WEFT_MATH_1(ROW, name, cost) \
  ROW(name, 1, floating, same, none, cost, 0, "", std::name(a), "{m}" #name "{f}({0})")
#define WEFT_MATH_2(ROW, name, cost) \
  ROW(name, 2, floating, same, none, cost, 0, "", std::name(a, b), "{m}" #name "{f}({0}, {1})")
#define WEFT_EXACT_1(ROW, name, cost) \
  ROW(name, 1, floating, same, none, cost, 0, "", std::name(a), "{e}" #name "{f}({0})")
#define WEFT_EXACT_2(ROW, name, cost) \
  ROW(name, 2, floating, same, none, cost, 0, "", std::name(a, b), "{e}" #name "{f}({0}, {1})")

#define WEFT_PRIMITIVES(ROW) \
  ROW(add, 2, number, same, monoid, 1, ua + ub, "({T})(({U}){0} + ({U}){1})", a + b, "{0} + {1}") \
  ROW(subtract, 2, number, same, none, 1, ua - ub, "({T})(({U}){0} - ({U}){1})", a - b, "{0} - {1}") \
  ROW(multiply, 2, number, same, monoid, 1, ua * ub, "({T})(({U}){0} * ({U}){1})", a * b, "{0} * {1}") \
  ROW(negate, 1, number, same, none, 1, 0 - ua, "({T})(0 - ({U}){0})", -a, "-{0}") \
  ROW(divide, 2, number, same, none, 8, quotient(a, b), "weft_divide<{T}, {U}>({0}, {1})", a / b, "{0} / {1}") \
  ROW(modulo, 2, number, same, none, 8, ua - quotient(a, b) * ub, "weft_modulo<{T}>({0}, {1})", \
      std::fmod(a, b), "{e}fmod{f}({0}, {1})") \
  ROW(floor_modulo, 2, integer, same, none, 8, floor_remainder(a, b), "", 0, "") /* The kernel builder expands it. */ \
  ROW(abs, 1, number, same, none, 1, std::cmp_less(a, 0) ? 0 - ua : ua, "({T})({0} > 0 ? ({U}){0} : {S}({U}){0})", \
      std::fabs(a), "{e}fabs{f}({0})") \
  ROW(min, 2, any, same, monoid, 1, a < b ? a : b, "{0} < {1} ? {0} : {1}", lesser(a, b), "weft_min({0}, {1})") \
  ROW(max, 2, any, same, monoid, 1, a < b ? b : a, "{0} < {1} ? {1} : {0}", -lesser(-a, -b), "weft_max({0}, {1})") \
  ROW(fmin, 2, floating, same, monoid, 1, 0, "", lesser_number(a, b), "weft_fmin({0}, {1})") \
  ROW(fmax, 2, floating, same, monoid, 1, 0, "", -lesser_number(-a, -b), "weft_fmax({0}, {1})") \
  ROW(equal, 2, any, boolean, commutes, 1, a == b, "{0} == {1}", a == b, "{0} == {1}") \
  ROW(not_equal, 2, any, boolean, commutes, 1, a != b, "{0} != {1}", a != b, "{0} != {1}") \
  ROW(less, 2, any, boolean, none, 1, a < b, "{0} < {1}", a < b, "{0} < {1}") \
  ROW(less_equal, 2, any, boolean, none, 1, a <= b, "{0} <= {1}", a <= b, "{0} <= {1}") \
  ROW(and_bits, 2, bits, same, monoid, 1, ua & ub, "({T})({0} & {1})", 0, "") \
  ROW(or_bits, 2, bits, same, monoid, 1, ua | ub, "({T})({0} | {1})", 0, "") \
  ROW(xor_bits, 2, bits, same, monoid, 1, ua ^ ub, "({T})({0} ^ {1})", 0, "") \
  ROW(not_bits, 1, bits, same, none, 1, ~ua, "({T}){!}{0}", 0, "") \
  ROW(shift_left, 2, integer, same, none, 1, ub < w ? ua << ub : 0, \
      "({T})(({N}){1} < {W} ? ({U}){0} << ({1} & ({W} - 1)) : 0)", 0, "") \
  ROW(shift_right, 2, integer, same, none, 1, ub < w ? a >> ub : a >> (w - 1) >> 1, \
      "({T})(({N}){1} < {W} ? {0} >> ({1} & ({W} - 1)) : {0} >> ({W} - 1) >> 1)", 0, "") \
  ROW(rotl, 2, integer, same, none, 2, ua << ub % w | (ua & mask) >> (0 - ub) % w, \
      "({T})(({U})({N}){0} << ({1} & ({W} - 1)) | ({N}){0} >> ((0 - ({U}){1}) & ({W} - 1)))", 0, "") \
  ROW(popcount, 1, integer, count, none, 2, std::popcount(ua & mask), "weft_popcount(({U})({N}){0})", 0, "") \
  ROW(countl_zero, 1, integer, count, none, 2, static_cast<Bits>(std::countl_zero(ua & mask)) + w - 64, \
      "weft_countl_zero(({U})({N}){0}) - (int)(8 * sizeof({U}) - {W})", 0, "") \
  ROW(reverse_bits, 1, integer, same, none, 2, reversed(ua) >> (64 - w), \
      "({T})(weft_reverse(({U})({N}){0}) >> (8 * sizeof({U}) - {W}))", 0, "") \
  /* The rest of the integer rows serve index arithmetic, on 64-bit operands only. */ \
  ROW(inside, 2, integer, boolean, none, 1, ua < ub, "({U}){0} < ({U}){1}", 0, "") \
  ROW(multiply_high, 2, integer, same, commutes, 4, static_cast<Wide>(ua) * ub >> 64, \
      "({T})weft_multiply_high({0}, {1})", 0, "") \
  ROW(divisor_magic, 1, integer, same, none, 8, magic_of(ua), "", 0, "") \
  ROW(divisor_shift, 1, integer, same, none, 1, shift_of(ua), "", 0, "") \
  ROW(absorbing_multiply, 2, floating, same, none, 1, 0, "", a == 0 && std::signbit(a) ? a : a * b + 0, \
      "weft_absorbing_multiply({0}, {1})") \
  ROW(fma, 3, floating, same, none, 1, 0, "", std::fma(a, b, c), "{e}fma{f}({0}, {1}, {2})") \
  ROW(ldexp, 2, floating, same, scales, 8, 0, "", std::ldexp(a, n), "{e}ldexp{f}({0}, {1})") \
  ROW(ilogb, 1, floating, count, none, 8, 0, "", a == 0 || a != a ? INT32_MIN : std::ilogb(a), \
      "{0} == 0 || {0} != {0} ? -2147483647 - 1 : {e}ilogb{f}({0})") \
  ROW(fast_div, 2, floating, same, none, 2, 0, "", quick_quotient(a, b), "weft_fast_div({0}, {1})") \
  ROW(fast_rsqrt, 1, floating, same, none, 4, 0, "", 1 / std::sqrt(a), "weft_fast_rsqrt({0})") \
  ROW(exp10, 1, floating, same, none, 16, 0, "", ::exp10(a), "{m}exp10{f}({0})") \
  ROW(lgamma, 1, floating, same, none, 60, 0, "", log_gamma(a), "{m}lgamma{f}({0})") \
  WEFT_EXACT_1(ROW, sqrt, 8) WEFT_EXACT_1(ROW, floor, 1) WEFT_EXACT_1(ROW, ceil, 1) WEFT_EXACT_1(ROW, trunc, 1) \
  WEFT_EXACT_1(ROW, round, 2) WEFT_EXACT_1(ROW, rint, 1) WEFT_EXACT_1(ROW, logb, 8) \
  WEFT_EXACT_2(ROW, copysign, 1) WEFT_EXACT_2(ROW, remainder, 30) WEFT_EXACT_2(ROW, fdim, 2) \
  WEFT_MATH_1(ROW, exp, 16) WEFT_MATH_1(ROW, exp2, 16) WEFT_MATH_1(ROW, expm1, 24) WEFT_MATH_1(ROW, cbrt, 24) \
  WEFT_MATH_1(ROW, log, 24) WEFT_MATH_1(ROW, log2, 24) WEFT_MATH_1(ROW, log10, 24) WEFT_MATH_1(ROW, log1p, 24) \
  WEFT_MATH_1(ROW, sin, 40) WEFT_MATH_1(ROW, cos, 40) WEFT_MATH_1(ROW, tan, 40) \
  WEFT_MATH_1(ROW, asin, 24) WEFT_MATH_1(ROW, acos, 24) WEFT_MATH_1(ROW, atan, 24) \
  WEFT_MATH_1(ROW, sinh, 30) WEFT_MATH_1(ROW, cosh, 30) WEFT_MATH_1(ROW, tanh, 24) \
  WEFT_MATH_1(ROW, asinh, 40) WEFT_MATH_1(ROW, acosh, 40) WEFT_MATH_1(ROW, atanh, 40) \
  WEFT_MATH_1(ROW, erf, 30) WEFT_MATH_1(ROW, erfc, 40) WEFT_MATH_1(ROW, tgamma, 60) \
  WEFT_MATH_2(ROW, pow, 60) WEFT_MATH_2(ROW, atan2, 40) \
  ROW(hypot, 2, floating, same, none, 24, 0, "", std::hypot(a, b), "{m}{b}hypot{f}({0}, {1})")
// clang-format on

namespace weft::inline WEFT_ABI::detail {

enum class Primitive : std::uint8_t {
#define WEFT_ROW(name, ...) name,
  WEFT_PRIMITIVES(WEFT_ROW)
#undef WEFT_ROW
};

struct PrimitiveRow {
  enum class Domain : std::uint8_t { any, number, bits, integer, floating };
  enum class Result : std::uint8_t { same, boolean, count };
  enum class Traits : std::uint8_t {
    none,
    commutes,
    monoid,  // It commutes, and is associative but for rounding.
    scales,  // The second operand is an i32.
  };

  std::string_view name;
  std::size_t arity;
  Domain domain;
  Result result;
  Traits traits;
  int cost;  // roughly, in additions
  std::string_view integer_spelling;
  std::string_view float_spelling;

  [[nodiscard]] constexpr bool commutes() const { return traits == Traits::commutes || traits == Traits::monoid; }

  /// Whether it is one of the C library's approximate functions.
  [[nodiscard]] constexpr bool is_math() const { return float_spelling.starts_with("{m}"); }

  [[nodiscard]] constexpr bool accepts(ScalarType type) const {
    switch (domain) {
      case Domain::number: return type != ScalarType::boolean;
      case Domain::bits: return !is_floating(type);
      case Domain::integer: return is_integer(type);
      case Domain::floating: return is_floating(type);
      default: return true;
    }
  }

  [[nodiscard]] constexpr ScalarType result_for(ScalarType operand) const {
    return result == Result::same ? operand : result == Result::boolean ? ScalarType::boolean : ScalarType::i32;
  }
};

inline constexpr std::array primitive_rows{
#define WEFT_ROW(name, arity, domain, result, traits, cost, integer_value, integer_spelling, float_value, \
                 float_spelling)                                                                          \
  PrimitiveRow{#name,                                                                                     \
               arity,                                                                                     \
               PrimitiveRow::Domain::domain,                                                              \
               PrimitiveRow::Result::result,                                                              \
               PrimitiveRow::Traits::traits,                                                              \
               cost,                                                                                      \
               integer_spelling,                                                                          \
               float_spelling},
    WEFT_PRIMITIVES(WEFT_ROW)
#undef WEFT_ROW
};

constexpr const PrimitiveRow& row_of(Primitive primitive) {
  return primitive_rows[static_cast<std::size_t>(primitive)];
}

/// Whether it gives the lesser or the greater of its operands.
constexpr bool is_extreme(Primitive primitive) { return primitive >= Primitive::min && primitive <= Primitive::fmax; }

}  // namespace weft::inline WEFT_ABI::detail
