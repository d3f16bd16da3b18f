// The range of an index: the interval that an integer operation gives for intervals of its operands. A launch asks it
// which checks must hold, and a rank which part of an array it reads.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>

#include "weft/core/arithmetic.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Both ends are included. A u64 whose `low` is negative may have any value.
struct Interval {
  using Exact = __int128_t;

  std::int64_t low = std::numeric_limits<std::int64_t>::min(), high = std::numeric_limits<std::int64_t>::max();

  /// All that a type holds.
  static Interval of(ScalarType type) {
    if (is_floating(type) || size_of(type) == 8) return {};
    return {static_cast<std::int64_t>(lowest_of(type)), static_cast<std::int64_t>(highest_of(type))};
  }

  /// Nothing, if a value between these bounds may wrap in `type`.
  static std::optional<Interval> fitted(ScalarType type, Exact low, Exact high) {
    if (low < (type == ScalarType::u64 ? 0 : of(type).low) || high > of(type).high) return std::nullopt;
    return Interval{static_cast<std::int64_t>(low), static_cast<std::int64_t>(high)};
  }

  [[nodiscard]] bool fixed() const { return low == high; }
};

/// For operands of `type`. It gives nothing where it knows no more than the result's type says.
[[gnu::noinline]] inline std::optional<Interval> interval_of(Primitive primitive, ScalarType type, const Interval& a,
                                                             const Interval& b) {
  using Exact = Interval::Exact;
  if (is_floating(type) || (type == ScalarType::u64 && (a.low < 0 || b.low < 0))) return std::nullopt;
  const auto range = [type](Exact low, Exact high) { return Interval::fitted(type, low, high); };
  const auto truth = [](bool always, bool ever) { return Interval{always ? 1 : 0, always || ever ? 1 : 0}; };
  switch (primitive) {
    case Primitive::add: return range(Exact{a.low} + b.low, Exact{a.high} + b.high);
    case Primitive::subtract: return range(Exact{a.low} - b.high, Exact{a.high} - b.low);
    case Primitive::negate: return range(-Exact{a.high}, -Exact{a.low});
    case Primitive::multiply: {
      Exact low = Exact{a.low} * b.low;
      Exact high = low;
      for (const Exact corner : {Exact{a.low} * b.high, Exact{a.high} * b.low, Exact{a.high} * b.high}) {
        low = corner < low ? corner : low;
        high = corner > high ? corner : high;
      }
      return range(low, high);
    }
    case Primitive::min: return range(std::min(a.low, b.low), std::min(a.high, b.high));
    case Primitive::max: return range(std::max(a.low, b.low), std::max(a.high, b.high));
    case Primitive::abs: return range(a.low >= 0 ? a.low : 0, std::max(-Exact{a.low}, Exact{a.high}));
    case Primitive::less: return truth(a.high < b.low, a.low < b.high);
    case Primitive::less_equal: return truth(a.high <= b.low, a.low <= b.high);
    case Primitive::inside: return truth(a.low >= 0 && a.high < b.low, true);
    case Primitive::equal: return truth(false, a.high >= b.low && b.high >= a.low);
    case Primitive::not_equal: return truth(a.high < b.low || b.high < a.low, true);
    case Primitive::and_bits:
      if (type == ScalarType::boolean) return truth(a.low == 1 && b.low == 1, true);
      if (a.low < 0 && b.low < 0) return std::nullopt;
      return range(0, a.low < 0 ? b.high : b.low < 0 ? a.high : std::min(a.high, b.high));
    case Primitive::or_bits:
    case Primitive::xor_bits:
      if (type == ScalarType::boolean || a.low < 0 || b.low < 0) return std::nullopt;
      return range(0, (Exact{1} << std::bit_width(static_cast<Bits>(a.high | b.high))) - 1);
    case Primitive::shift_left:
      if (b.low < 0 || b.high >= width_of(type) || b.high > 62) return std::nullopt;
      return range(a.low * (Exact{1} << (a.low < 0 ? b.high : b.low)),
                   a.high * (Exact{1} << (a.high < 0 ? b.low : b.high)));
    case Primitive::divide:
      if (b.low <= 0) return std::nullopt;
      return range(a.low / (a.low >= 0 ? b.high : b.low), a.high / (a.high >= 0 ? b.low : b.high));
    case Primitive::modulo: return b.low > 0 ? range(a.low >= 0 ? 0 : 1 - b.high, b.high - 1) : std::nullopt;
    case Primitive::floor_modulo: return b.low > 0 ? range(0, b.high - 1) : std::nullopt;
    case Primitive::shift_right:
      if (b.fixed() && b.low >= 0 && b.low < width_of(type)) return range(a.low >> b.low, a.high >> b.low);
      if (a.low < 0) return std::nullopt;
      return range(0, b.low >= 0 && b.high < width_of(type) ? a.high >> b.low : a.high);
    default: return std::nullopt;
  }
}

/// A float is within these bounds, or is NaN. They are a little wider than rounding needs, so they hold whether or not
/// products and sums are contracted.
struct RealInterval {
  static constexpr double endless = std::numeric_limits<double>::infinity();
  double low = -endless, high = endless;

  static RealInterval around(double least, double most) {
    static constexpr double slack = 0x1p-20, tiny = 0x1p-100, huge = 0x1p100;
    const auto below = [](double x) {
      return !(x > -huge) ? -endless : x == 0 ? x : std::min(x, huge) - std::abs(std::min(x, huge)) * slack - tiny;
    };
    return {below(least), -below(-most)};
  }

  /// The range of a conversion to the integer `type`, which makes NaN a 0.
  [[nodiscard]] std::optional<Interval> truncated(ScalarType type) const {
    if (low < -0x1p62 || high > 0x1p62) return std::nullopt;
    return Interval::fitted(type, static_cast<std::int64_t>(std::min(low, 0.0)),
                            static_cast<std::int64_t>(std::max(high, 0.0)));
  }
};

[[gnu::noinline]] inline RealInterval interval_of(Primitive primitive, const RealInterval& a, const RealInterval& b) {
  switch (primitive) {
    case Primitive::add: return RealInterval::around(a.low + b.low, a.high + b.high);
    case Primitive::subtract: return RealInterval::around(a.low - b.high, a.high - b.low);
    case Primitive::negate: return {-a.high, -a.low};
    case Primitive::min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Primitive::max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Primitive::floor:
    case Primitive::ceil:
    case Primitive::trunc:
    case Primitive::round:
    case Primitive::rint:
      return {std::floor(a.low), primitive == Primitive::floor ? std::floor(a.high) : std::ceil(a.high)};
    case Primitive::divide:
    case Primitive::multiply: {
      const bool divides = primitive == Primitive::divide;
      if (a.high - a.low + (b.high - b.low) == RealInterval::endless || (divides && b.low <= 0 && b.high >= 0))
        return {};
      RealInterval corners{RealInterval::endless, -RealInterval::endless};
      for (int k = 0; k != 4; ++k) {
        const double x = k < 2 ? a.low : a.high;
        const double y = k % 2 == 0 ? b.low : b.high;
        corners = {std::min(corners.low, divides ? x / y : x * y), std::max(corners.high, divides ? x / y : x * y)};
      }
      return RealInterval::around(corners.low, corners.high);
    }
    default: return {};
  }
}

}  // namespace weft::inline WEFT_ABI::detail
