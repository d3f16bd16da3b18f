// Defines the builders of random.hpp.
#pragma once

#include "weft/builders/random.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API NodeList split_words(const NodeRef& value) {
  const NodeRef wide = make_convert(ScalarType::u64, value);
  return {make_convert(ScalarType::u32, wide), make_convert(ScalarType::u32, wide >> constant_like(wide, 32))};
}

WEFT_API NodeRef join_words(const NodeRef& low, const NodeRef& high) {
  return make_convert(ScalarType::u64, low) | make_convert(ScalarType::u64, high) << make_constant(ScalarType::u64, 32);
}

WEFT_API NodeList make_philox(NodeList words, NodeList key) {
  const auto times = [](const NodeRef& word, Bits factor) {
    return split_words(make_convert(ScalarType::u64, word) * make_constant(ScalarType::u64, factor));
  };
  for (int round = 0; round != 10; ++round) {
    const NodeList first = times(words[0], 0xd2511f53);
    const NodeList second = times(words[2], 0xcd9e8d57);
    words = {second[1] ^ words[1] ^ key[0], second[0], first[1] ^ words[3] ^ key[1], first[0]};
    key = {key[0] + make_constant(ScalarType::u32, 0x9e3779b9), key[1] + make_constant(ScalarType::u32, 0xbb67ae85)};
  }
  return words;
}

WEFT_API NodeRef make_random(NodeList shape, ScalarType type, const RandomWords& words, Distribution distribution) {
  RepeatedCall::require_fresh_numbers({words.seed, words.stream});
  const NodeRef flat = make_generate(make_list({product_of(shape)}), {}, [&](const Frame& frame) {
    return NodeList{(words.*distribution)(type, frame.index(0))};
  });
  return make_reshape(flat, std::move(shape));
}

}  // namespace weft::inline WEFT_ABI::detail
