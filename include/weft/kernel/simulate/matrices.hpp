// What a warp's instructions on matrices mean. The layouts are those of PTX's ldmatrix.x4, and of its mma.m16n8k16 for
// 16-bit floats and mma.m16n8k32 for bytes.
//
// A small matrix has 8 rows of 4 words, and lane n holds word n % 4 of row n / 4. The left factor is four of those:
// the upper and the lower rows for the first half of the terms, and then for the second. The right factor is two, one
// for each half of the terms, whose rows are the product's columns. Lane n has the sums of columns n % 4 * 2 and the
// next, in row n / 4 and then in row n / 4 + 8.
#pragma once

#include <algorithm>
#include <array>

#include "weft/core/arithmetic.hpp"
#include "weft/kernel/kernel.hpp"

namespace weft::inline WEFT_ABI::detail::machine {

/// Four values for each lane.
using Fragment = std::array<std::array<Bits, warp_size>, 4>;

/// Lane n has the address of row n % 8 of small matrix n / 8. A transpose is one of 16-bit elements.
inline Fragment load_matrices(const Bits* rows, bool transposes) {
  Fragment words{};
  for (std::size_t k = 0; k != 4 * std::size_t{warp_size}; ++k) {
    const std::size_t matrix = k / warp_size, lane = k % warp_size;
    for (std::size_t half = 0; half != 2; ++half) {
      const std::size_t row = lane / 4, column = lane % 4 * 2 + half;
      const auto* const source = std::bit_cast<const std::byte*>(rows[8 * matrix + (transposes ? column : row)]);
      words[matrix][lane] |= load_scalar(ScalarType::u16, source, static_cast<std::int64_t>(transposes ? row : column))
                             << 16 * half;
    }
  }
  return words;
}

/// NVIDIA does not say how a sum of floats is rounded.
/// Here the terms of one instruction are added as doubles, which hold every sum of bytes exactly.
inline Fragment multiply_matrices(FactorTypes types, Bits* const* operands) {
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
        number(type, operands[matrix][lane] >> k % in_word * 32 / in_word);
  }
  const ScalarType sum_type = is_floating(types.left) ? ScalarType::f32 : ScalarType::i32;
  Fragment sums{};
  for (std::size_t k = 0; k != 4 * std::size_t{warp_size}; ++k) {
    const std::size_t own = k % 4, lane = k / 4;
    double sum = number(sum_type, operands[6 + own][lane]);
    for (std::size_t term = 0; term != 8 * in_word; ++term)
      sum += lines[own / 2 * 8 + lane / 4][term] * lines[16 + lane % 4 * 2 + own % 2][term];
    sums[own][lane] = convert_scalar(sum_type, ScalarType::f64, to_bits(sum));
  }
  return sums;
}

/// This is a Kernel's `on_matrices`. The registers are the lanes of the four results, and then those of each operand.
/// For a load, the first result has the addresses, which the simulator has checked.
inline void execute_on_matrices(const Instruction& instruction, Bits* const* registers) {
  const Fragment results = instruction.code == Code::load_matrices
                               ? load_matrices(registers[0], instruction.bits != 0)
                               : multiply_matrices(FactorTypes::of(instruction.bits), registers + 4);
  for (std::size_t k = 0; k != results.size(); ++k) std::ranges::copy(results[k], registers[k]);
}

}  // namespace weft::inline WEFT_ABI::detail::machine
