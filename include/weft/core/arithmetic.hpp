// The host's implementation of the arithmetic rules: what each primitive and conversion gives.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <utility>

#include "weft/core/primitives.hpp"

namespace weft::inline WEFT_ABI::detail {

using Wide = __uint128_t;

template <std::integral T>
constexpr Bits quotient(T a, T b) {
  if (b == 0) return 0;
  return std::cmp_equal(b, -1) ? 0 - static_cast<Bits>(a) : static_cast<Bits>(a / b);
}

/// The remainder that has the divisor's sign.
template <std::integral T>
constexpr Bits floor_remainder(T a, T b) {
  const auto rest = static_cast<T>(static_cast<Bits>(a) - quotient(a, b) * static_cast<Bits>(b));
  return static_cast<Bits>(rest) +
         (rest != 0 && std::cmp_less(rest, 0) != std::cmp_less(b, 0) ? static_cast<Bits>(b) : 0);
}

/// The smaller value, with -0 below +0. It is NaN if either is.
template <std::floating_point T>
T lesser(T a, T b) {
  if (a == b) return std::signbit(a) ? a : b;
  return a < b || std::isnan(a) ? a : b;
}

/// The same, but it is NaN only if both are.
template <std::floating_point T>
T lesser_number(T a, T b) {
  return std::isnan(a) ? b : std::isnan(b) ? a : lesser(a, b);
}

/// std::lgamma writes a global, so it is not safe on several threads.
inline double log_gamma(double a) {
  int sign = 0;
  return ::lgamma_r(a, &sign);
}

constexpr Bits reversed(Bits bits) {
  Bits result = 0;
  for (int k = 0; k != 64; ++k) result |= (bits >> k & 1) << (63 - k);
  return result;
}

/// As the GPU's quick division, in which the reciprocal of a float above 2^126 is 0.
template <std::floating_point T>
T quick_quotient(T a, T b) {
  return sizeof(T) == 4 && std::fabs(b) > T(0x1p126) ? a * std::copysign(T(0), b) : a / b;
}

/// For 0 <= x < 2^63 and d > 0: x / d == multiply_high(2 * x, magic_of(d)) >> shift_of(d).
constexpr Bits shift_of(Bits divisor) { return divisor == 0 ? 0 : static_cast<Bits>(std::bit_width(divisor - 1)); }
constexpr Bits magic_of(Bits divisor) {
  return divisor == 0 ? 0 : static_cast<Bits>(((Wide{1} << (63 + shift_of(divisor))) + divisor - 1) / divisor);
}

template <std::integral T>
Bits apply_to_integers(Primitive primitive, Bits w, Bits ua, Bits ub) {
  const auto a = static_cast<T>(ua);
  const auto b = static_cast<T>(ub);
  const Bits mask = ~Bits{0} >> (64 - w);
  switch (primitive) {
#define WEFT_ROW(name, arity, domain, result, traits, cost, value, ...) \
  case Primitive::name: return static_cast<Bits>(value);
    WEFT_PRIMITIVES(WEFT_ROW)  // NOLINT(bugprone-branch-clone)
#undef WEFT_ROW
  }
  return 0;
}

template <std::floating_point T>
Bits apply_to_floats(Primitive primitive, Bits first, Bits second, Bits third) {
  const T a = from_bits<T>(first);
  const T b = from_bits<T>(second);
  const T c = from_bits<T>(third);
  const auto n = static_cast<int>(second);
  const auto result_bits = []<class R>(R value) {
    return to_bits(static_cast<std::conditional_t<std::floating_point<R>, T, R>>(value));
  };
  switch (primitive) {
#define WEFT_ROW(name, arity, domain, result, traits, cost, integer_value, integer_spelling, value, ...) \
  case Primitive::name: return result_bits(value);
    WEFT_PRIMITIVES(WEFT_ROW)  // NOLINT(bugprone-branch-clone)
#undef WEFT_ROW
  }
  return 0;
}

/// Applies `primitive` to operands of `type`.
inline Bits apply_primitive(Primitive primitive, ScalarType type, Bits a, Bits b = 0, Bits c = 0) {
  if (type == ScalarType::f32) return apply_to_floats<float>(primitive, a, b, c);
  if (type == ScalarType::f64) return apply_to_floats<double>(primitive, a, b, c);
  const auto width = static_cast<Bits>(width_of(type));
  return normalize(row_of(primitive).result_for(type), is_signed(type)
                                                           ? apply_to_integers<std::int64_t>(primitive, width, a, b)
                                                           : apply_to_integers<Bits>(primitive, width, a, b));
}

inline double to_double(ScalarType floating, Bits bits) {
  switch (floating) {
    case ScalarType::f16: return from_bits<half>(bits);
    case ScalarType::bf16: return from_bits<bfloat16>(bits);
    case ScalarType::f32: return from_bits<float>(bits);
    default: return from_bits<double>(bits);
  }
}

template <class T>
  requires std::is_arithmetic_v<T> Bits to_floating(ScalarType floating, T value) {
    switch (floating) {
      case ScalarType::f16: return to_bits(half(value));
      case ScalarType::bf16: return to_bits(bfloat16(value));
      case ScalarType::f32: return to_bits(static_cast<float>(value));
      default: return to_bits(static_cast<double>(value));
    }
  }

/// The language's `cast`: integers wrap, floats round to nearest, and a float saturates to an integer, NaN to 0.
inline Bits convert_scalar(ScalarType to, ScalarType from, Bits bits) {
  if (!is_floating(from)) {
    if (to == ScalarType::boolean) return bits != 0 ? 1 : 0;
    if (!is_floating(to)) return normalize(to, bits);
    return is_signed(from) ? to_floating(to, static_cast<std::int64_t>(bits)) : to_floating(to, bits);
  }
  const double value = to_double(from, bits);
  if (to == ScalarType::boolean) return value != 0 ? 1 : 0;
  if (is_floating(to)) return to_floating(to, value);
  if (without_sign(from, bits) > infinity_of(from)) return 0;
  if (value >= static_cast<double>(highest_of(to))) return highest_of(to);
  if (value <= static_cast<double>(static_cast<std::int64_t>(lowest_of(to)))) return lowest_of(to);
  return is_signed(to) ? static_cast<Bits>(static_cast<std::int64_t>(value)) : static_cast<Bits>(value);
}

}  // namespace weft::inline WEFT_ABI::detail
