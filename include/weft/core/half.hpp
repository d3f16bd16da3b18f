// The two 16-bit floating types, as the host sees them.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "weft/core/config.hpp"

namespace weft::inline WEFT_ABI {
namespace detail {

/// An IEEE-style binary float of 16 bits. It converts to and from the built-in numbers, rounding to nearest even.
template <int FractionBits>
class ShortFloat {
 public:
  ShortFloat() = default;
  template <class T>
    requires std::is_arithmetic_v<T>
  constexpr ShortFloat(T value) : bits_(encode(to_odd_double(value))) {}

  constexpr operator float() const {
    const std::uint32_t sign = (bits_ & 0x8000U) << 16;
    const std::uint32_t magnitude = bits_ & 0x7fffU;
    const std::uint32_t shifted = magnitude << (23 - FractionBits);
    if (bias == 127) return std::bit_cast<float>(sign | shifted);
    if (magnitude >= infinity) return std::bit_cast<float>(sign | 0x7f800000U | shifted);
    if (magnitude >> FractionBits != 0) return std::bit_cast<float>(sign | (shifted + ((127U - bias) << 23)));
    return std::bit_cast<float>(sign | std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
  }

  [[nodiscard]] constexpr std::uint16_t bits() const { return bits_; }
  static constexpr ShortFloat from_bits(std::uint16_t bits) { return std::bit_cast<ShortFloat>(bits); }

 private:
  static constexpr int bias = (1 << (14 - FractionBits)) - 1;
  static constexpr std::uint32_t infinity = 0x7fffU >> FractionBits << FractionBits;

  /// A double that rounds to 16 bits as `value` does. If `value` has more digits, the last of the double is set.
  template <class T>
  static constexpr double to_odd_double(T value) {
    const auto nearest = static_cast<double>(value);
    if constexpr (std::numeric_limits<T>::digits > std::numeric_limits<double>::digits) {
      const auto exact = static_cast<long double>(value);
      const auto bits = std::bit_cast<std::uint64_t>(nearest);
      if (exact < nearest || exact > nearest)
        return std::bit_cast<double>((bits - ((exact < nearest) == (exact > 0) ? 1 : 0)) | 1);
    }
    return nearest;
  }

  static constexpr std::uint16_t encode(double value) {
    const auto wide = std::bit_cast<std::uint64_t>(value);
    const std::uint64_t sign = wide >> 63 << 15;
    const std::uint64_t fraction = wide & ((1ULL << 52) - 1);
    const int stored_exponent = static_cast<int>(wide >> 52 & 0x7ff);
    if (stored_exponent == 0x7ff && fraction != 0) return 0x7fff;
    const int exponent = stored_exponent - 1023 + bias;
    const int dropped = 52 - FractionBits + (exponent < 1 ? 1 - exponent : 0);
    if (dropped > 54) return static_cast<std::uint16_t>(sign);
    const std::uint64_t significand = fraction | 1ULL << 52;
    const std::uint64_t rounded = (significand + (1ULL << (dropped - 1)) - 1 + (significand >> dropped & 1)) >> dropped;
    // The leading bit of the significand, and any carry out of it, add to the exponent.
    const std::uint64_t magnitude =
        rounded + (static_cast<std::uint64_t>(exponent < 1 ? 0 : exponent - 1) << FractionBits);
    return static_cast<std::uint16_t>(sign | (magnitude < infinity ? magnitude : infinity));
  }

  std::uint16_t bits_;
};

template <int FractionBits>
constexpr float format_as(ShortFloat<FractionBits> value) {
  return value;
}

}  // namespace detail

/// IEEE binary16: 5 bits of exponent, 10 of fraction.
using half = detail::ShortFloat<10>;
/// The upper half of a `float`: 8 bits of exponent, 7 of fraction.
using bfloat16 = detail::ShortFloat<7>;

}  // namespace weft::inline WEFT_ABI

template <int FractionBits>
class std::numeric_limits<weft::detail::ShortFloat<FractionBits>> {
  using T = weft::detail::ShortFloat<FractionBits>;
  static constexpr std::uint16_t exponent_mask = 0x7fff >> FractionBits << FractionBits;

 public:
  static constexpr bool is_specialized = true, is_signed = true, is_integer = false, is_exact = false;
  static constexpr bool has_infinity = true, has_quiet_NaN = true;  // NOLINT(readability-identifier-naming)
  static constexpr int radix = 2, digits = FractionBits + 1;

  static constexpr T min() { return T::from_bits(1 << FractionBits); }
  static constexpr T max() { return T::from_bits(exponent_mask - 1); }
  static constexpr T lowest() { return T::from_bits(0x8000 | (exponent_mask - 1)); }
  static constexpr T denorm_min() { return T::from_bits(1); }
  static constexpr T epsilon() { return 1.0 / (1 << FractionBits); }
  static constexpr T infinity() { return T::from_bits(exponent_mask); }
  static constexpr T quiet_NaN() { return T::from_bits(0x7fff); }  // NOLINT(readability-identifier-naming)
};
