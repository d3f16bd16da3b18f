// Counter-based random numbers: Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as
// 1, 2, 3" (2011).
#pragma once

#include <bit>
#include <cmath>
#include <numbers>

#include "weft/builders/arrays.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The low and the high word of a 64-bit integer.
WEFT_API NodeList split_words(const NodeRef& value);

WEFT_API NodeRef join_words(const NodeRef& low, const NodeRef& high);

/// Four words from a counter of four and a key of two.
WEFT_API NodeList make_philox(NodeList words, NodeList key);

/// The words of the counters (0, stream), (1, stream), ... under the key `seed`, cut into groups.
struct RandomWords {
  NodeRef seed, stream;

  /// Group `number` of 1, 2 or 4 words.
  [[nodiscard]] NodeList group(const NodeRef& number, std::size_t size) const {
    const NodeRef counter = number >> make_index_constant(std::countr_zero(4 / size));
    NodeList words = make_philox(joined(split_words(counter), split_words(stream)), split_words(seed));
    while (words.size() != size) {
      const auto middle = words.begin() + std::ssize(words) / 2;
      const NodeRef bit = make_index_constant(static_cast<std::int64_t>(words.size() / 2 / size));
      words = make_cond(equals(number & bit, 0), NodeList(words.begin(), middle), NodeList(middle, words.end()));
    }
    return words;
  }

  [[nodiscard]] NodeRef bits(ScalarType type, const NodeRef& position) const {
    const NodeList words = group(position, size_of(type) == 8 ? 2 : 1);
    return make_convert(type, words.size() == 2 ? join_words(words[0], words[1]) : words[0]);
  }

  /// In [0, 1), with every digit random. The arithmetic is exact.
  static NodeRef fraction(ScalarType type, const NodeRef& bits) {
    const int digits = type == ScalarType::f64 ? 53 : type == ScalarType::f32 ? 24 : type == ScalarType::f16 ? 11 : 8;
    const NodeRef top = bits >> constant_like(bits, width_of(bits->type) - digits);
    const NodeRef whole = make_convert(type == ScalarType::f64 ? type : ScalarType::f32, signed_bits(top));
    return make_convert(type, whole * constant_like(whole, std::ldexp(1, -digits)));
  }

  [[nodiscard]] NodeRef uniform(ScalarType type, const NodeRef& position) const {
    return fraction(type, bits(type == ScalarType::f64 ? ScalarType::u64 : ScalarType::u32, position));
  }

  /// By Box and Muller's method: two neighbours share a radius and an angle.
  [[nodiscard]] NodeRef normal(ScalarType type, const NodeRef& position) const {
    const bool wide = type == ScalarType::f64;
    const NodeList words = group(position >> make_index_constant(1), wide ? 4 : 2);
    const NodeRef turn = wide ? fraction(type, join_words(words[2], words[3])) : fraction(ScalarType::f32, words[1]);
    const auto number = [&](double value) { return constant_like(turn, value); };
    const NodeRef positive =
        (make_convert(turn->type, wide ? join_words(words[0], words[1]) : words[0]) + number(0.5)) *
        number(wide ? 0x1p-64 : 0x1p-32);
    const NodeRef radius = make_primitive(Primitive::sqrt, {number(-2) * make_primitive(Primitive::log, {positive})});
    const NodeRef phase = make_cond(equals(position & make_index_constant(1), 0), number(0.5), number(0.75));
    return make_convert(type,
                        -radius * make_primitive(Primitive::cos, {(turn - phase) * number(2 * std::numbers::pi)}));
  }
};

using Distribution = NodeRef (RandomWords::*)(ScalarType, const NodeRef&) const;

WEFT_API NodeRef make_random(NodeList shape, ScalarType type, const RandomWords& words, Distribution distribution);

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/builders/random.ipp"
#endif
