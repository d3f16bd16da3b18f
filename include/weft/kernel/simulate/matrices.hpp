// What a warp's instructions on matrices mean. The layouts are those of PTX's ldmatrix.x4, and of its mma.m16n8k16 for
// 16-bit floats and mma.m16n8k32 for bytes.
//
// A small matrix has 8 rows of 4 words, and lane n holds word n % 4 of row n / 4. The left factor is four of those:
// the upper and the lower rows for the first half of the terms, and then for the second. The right factor is two, one
// for each half of the terms, whose rows are the product's columns. Lane n has the sums of columns n % 4 * 2 and the
// next, in row n / 4 and then in row n / 4 + 8.
#pragma once

#include <array>

#include "weft/core/arithmetic.hpp"
#include "weft/core/function_ref.hpp"
#include "weft/kernel/kernel.hpp"

namespace weft::inline WEFT_ABI::detail::machine {

/// Four values for each lane.
using Fragment = std::array<std::array<Bits, warp_size>, 4>;

/// Lane n has loaded the words of row n % 8 of small matrix n / 8. A transpose is one of 16-bit elements.
inline Fragment deal_matrices(const Fragment& rows, bool transposes) {
  Fragment dealt{};
  for (std::size_t k = 0; k != 4 * std::size_t{warp_size}; ++k) {
    const std::size_t matrix = k / warp_size, row = k % warp_size / 4, word = k % 4;
    const auto turned = [&](std::size_t from) { return rows[row / 2][8 * matrix + from] >> row % 2 * 16 & 0xffff; };
    dealt[matrix][k % warp_size] =
        transposes ? turned(2 * word) | turned(2 * word + 1) << 16 : rows[word][8 * matrix + row];
  }
  return dealt;
}

/// `operand` gives one of the instruction's operands in one lane. NVIDIA does not say how a sum of floats is rounded.
/// Here the terms of one instruction are added as doubles, which hold every sum of bytes exactly.
inline Fragment multiply_matrices(FactorTypes types, FunctionRef<Bits(std::size_t, std::size_t)> operand) {
  const auto in_word = static_cast<std::size_t>(4 / size_of(types.left));
  const auto number = [](ScalarType type, Bits bits) {
    return is_floating(type) ? to_double(type, normalize(type, bits))
                             : from_bits<double>(convert_scalar(ScalarType::f64, type, normalize(type, bits)));
  };
  std::array<std::array<double, 32>, 24> lines{};  // the rows of the left factor, and the columns of the right
  for (std::size_t k = 0; k != 6 * in_word * warp_size; ++k) {
    const std::size_t matrix = k / in_word / warp_size, lane = k / in_word % warp_size;
    const ScalarType type = matrix < 4 ? types.left : types.right;
    const std::size_t half = matrix < 4 ? matrix / 2 : matrix - 4;
    lines[(matrix < 4 ? matrix % 2 * 8 : 16) + lane / 4][(half * 4 + lane % 4) * in_word + k % in_word] =
        number(type, operand(matrix, lane) >> k % in_word * 32 / in_word);
  }
  const ScalarType sum_type = is_floating(types.left) ? ScalarType::f32 : ScalarType::i32;
  Fragment sums{};
  for (std::size_t k = 0; k != 4 * std::size_t{warp_size}; ++k) {
    const std::size_t own = k % 4, lane = k / 4;
    double sum = number(sum_type, operand(6 + own, lane));
    for (std::size_t term = 0; term != 8 * in_word; ++term)
      sum += lines[own / 2 * 8 + lane / 4][term] * lines[16 + lane % 4 * 2 + own % 2][term];
    sums[own][lane] = convert_scalar(sum_type, ScalarType::f64, to_bits(sum));
  }
  return sums;
}

}  // namespace weft::inline WEFT_ABI::detail::machine
