// The range of an index: the interval that an integer operation gives for intervals of its operands. A launch asks it
// which checks must hold, and a rank which part of an array it reads.
#pragma once

#include <algorithm>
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
    case Primitive::not_equal: return truth(a.high < b.low || b.high < a.low, true);
    case Primitive::and_bits:
      if (type == ScalarType::boolean) return truth(a.low == 1 && b.low == 1, true);
      if (a.low < 0 && b.low < 0) return std::nullopt;
      return range(0, a.low < 0 ? b.high : b.low < 0 ? a.high : std::min(a.high, b.high));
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

}  // namespace weft::inline WEFT_ABI::detail
