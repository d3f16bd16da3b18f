// Scalar types as run-time data, and scalar values as 64 bits.
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <type_traits>

#include "weft/core/half.hpp"
#include "weft/core/small_vector.hpp"

namespace weft::inline WEFT_ABI::detail {

enum class ScalarType : std::uint8_t { boolean, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64 };

/// An element type, flattened: tuples, records and complex numbers are lists of scalars.
using Fields = SmallVector<ScalarType, 8>;

/// A scalar value. Signed integers are sign-extended; everything else is zero-extended.
using Bits = std::uint64_t;

constexpr bool is_signed(ScalarType type) { return type >= ScalarType::i8 && type <= ScalarType::i64; }
constexpr bool is_integer(ScalarType type) { return type >= ScalarType::i8 && type <= ScalarType::u64; }
constexpr bool is_floating(ScalarType type) { return type >= ScalarType::f16; }
constexpr bool is_short_float(ScalarType type) { return type == ScalarType::f16 || type == ScalarType::bf16; }

constexpr int size_of(ScalarType type) {
  constexpr std::array sizes{1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};
  return sizes[static_cast<std::size_t>(type)];
}

inline int bytes_of(const Fields& fields) {
  int bytes = 0;
  for (const ScalarType field : fields) bytes += size_of(field);
  return bytes;
}

constexpr int width_of(ScalarType type) { return type == ScalarType::boolean ? 1 : 8 * size_of(type); }

constexpr std::string_view name_of(ScalarType type) {
  constexpr std::array names{"bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64"};
  return names[static_cast<std::size_t>(type)];
}

constexpr ScalarType integer_type(int bytes, bool with_sign) {
  const int first = static_cast<int>(with_sign ? ScalarType::i8 : ScalarType::u8);
  return static_cast<ScalarType>(first + std::countr_zero(static_cast<unsigned>(bytes)));
}

constexpr ScalarType unsigned_like(ScalarType type) { return integer_type(size_of(type), false); }

/// Wraps `bits` to the width of `type`.
constexpr Bits normalize(ScalarType type, Bits bits) {
  const int unused = 64 - width_of(type);
  return is_signed(type) ? static_cast<Bits>(static_cast<std::int64_t>(bits << unused) >> unused)
                         : bits << unused >> unused;
}

constexpr Bits highest_of(ScalarType integer) {
  return ~Bits{0} >> (64 - width_of(integer) + (is_signed(integer) ? 1 : 0));
}
constexpr Bits lowest_of(ScalarType integer) { return is_signed(integer) ? ~highest_of(integer) : 0; }

// Infinities and NaNs are made and told by their bits, since the including file may be compiled with -ffast-math.
constexpr Bits infinity_of(ScalarType floating) {
  constexpr std::array<Bits, 4> infinities{0x7c00, 0x7f80, 0x7f800000, 0x7ff0000000000000};
  return infinities[static_cast<std::size_t>(floating) - static_cast<std::size_t>(ScalarType::f16)];
}
constexpr Bits nan_of(ScalarType floating) { return highest_of(floating) >> 1; }
constexpr Bits without_sign(ScalarType floating, Bits bits) { return bits & nan_of(floating); }

template <class T>
concept ShortFloating = std::same_as<T, half> || std::same_as<T, bfloat16>;

template <class T>
concept Floating = std::same_as<T, float> || std::same_as<T, double> || ShortFloating<T>;

template <class T>
concept Integer = std::integral<T> && !std::same_as<T, bool> && sizeof(T) <= 8;

template <class T>
concept Scalar = std::same_as<T, bool> || Integer<T> || Floating<T>;

template <Scalar T>
inline constexpr ScalarType scalar_type_of = std::same_as<T, bool>       ? ScalarType::boolean
                                             : std::same_as<T, half>     ? ScalarType::f16
                                             : std::same_as<T, bfloat16> ? ScalarType::bf16
                                             : std::same_as<T, float>    ? ScalarType::f32
                                             : std::same_as<T, double>   ? ScalarType::f64
                                                                         : integer_type(sizeof(T), std::is_signed_v<T>);

template <class T>
using UnsignedOfSize =
    std::conditional_t<sizeof(T) == 2, std::uint16_t, std::conditional_t<sizeof(T) == 4, std::uint32_t, Bits>>;

template <Scalar T>
constexpr Bits to_bits(T value) {
  if constexpr (Floating<T>) {
    return std::bit_cast<UnsignedOfSize<T>>(value);
  } else {
    return static_cast<Bits>(value);
  }
}

template <Scalar T>
constexpr T from_bits(Bits bits) {
  if constexpr (Floating<T>) {
    return std::bit_cast<T>(static_cast<UnsignedOfSize<T>>(bits));
  } else {
    return static_cast<T>(bits);
  }
}

static_assert(std::endian::native == std::endian::little, "weft needs a little-endian host.");

inline Bits load_scalar(ScalarType type, const std::byte* array, std::int64_t position) {
  Bits bits = 0;
  std::memcpy(&bits, array + position * size_of(type), static_cast<std::size_t>(size_of(type)));
  return normalize(type, bits);
}

inline void store_scalar(ScalarType type, std::byte* array, std::int64_t position, Bits bits) {
  std::memcpy(array + position * size_of(type), &bits, static_cast<std::size_t>(size_of(type)));
}

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

}  // namespace weft::inline WEFT_ABI::detail
