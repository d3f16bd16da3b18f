// The instructions of tensor cores. Their fragments are taken to be those that PTX documents for mma and movmatrix, in
// consecutive registers. wmma_products.cu holds that against code that we did not write.
#include "machine_code/step.hpp"
#include "weft/core/half.hpp"

namespace machine_code {
namespace {

using std::uint32_t;

/// The terms of eight rows or columns, from the registers that have a part of them each.
template <class Number>
using Lines = std::array<std::array<Number, 32>, 8>;

/// In each register a row is spread over four lanes. `number` gives the value of an element's bits.
template <class Number, std::invocable<uint32_t> Widen>
Lines<Number> read_lines(const Step& step, std::size_t operand, unsigned first, unsigned stride, unsigned bits,
                         Widen number) {
  Lines<Number> lines{};
  const unsigned in_word = 32 / bits;
  for (unsigned part = 0; part != step.instruction.terms / (4 * in_word); ++part) {
    const auto& words = step.read_register(step.operand(operand).reg, first + stride * part);
    for (unsigned k = 0; k != warp_size * in_word; ++k)
      lines[k / in_word / 4][part * 4 * in_word + k % (4 * in_word)] = number(words[k / in_word] >> k % in_word * bits);
  }
  return lines;
}

/// Adds the product of 16 rows and 8 columns to four sums in each lane. `Number` holds a sum until it is rounded.
template <class Sum, class Number, std::invocable<uint32_t> Left, std::invocable<uint32_t> Right>
void multiply(Step& step, unsigned bits, Left left, Right right) {
  if (step.lanes != all_lanes) throw Fault("only a whole warp can multiply matrices");
  const std::array rows{read_lines<Number>(step, 1, 0, 2, bits, left), read_lines<Number>(step, 1, 1, 2, bits, left)};
  const Lines<Number> columns = read_lines<Number>(step, 2, 0, 1, bits, right);
  std::array<PerLane<uint32_t>, 4> sums{};
  for (unsigned own = 0; own != sums.size(); ++own) {
    const auto& before = step.read_register(step.operand(3).reg, own);
    sums[own] = tabulate([&](unsigned lane) {
      Number sum = std::bit_cast<Sum>(before[lane]);
      for (unsigned term = 0; term != step.instruction.terms; ++term)
        sum += rows[own / 2][lane / 4][term] * columns[lane % 4 * 2 + own % 2][term];
      return std::bit_cast<uint32_t>(static_cast<Sum>(sum));
    });
  }
  for (unsigned own = 0; own != sums.size(); ++own) step.write_register(step.operand(0).reg, own, sums[own]);
}

/// A GPU truncates as it adds, whereas this rounds each instruction's sum once.
void multiply_floats(Step& step) {
  if (!step.has("F32")) throw Fault("the product is known only with sums of 32 bits");
  const auto number = [is_brain = step.has("BF16")](uint32_t word) -> double {
    const auto bits = static_cast<std::uint16_t>(word);
    return is_brain ? static_cast<float>(std::bit_cast<weft::bfloat16>(bits))
                    : static_cast<float>(std::bit_cast<weft::half>(bits));
  };
  multiply<float, double>(step, 16, number, number);
}

void multiply_bytes(Step& step) {
  const auto number_of = [&](std::size_t side) {
    const uint32_t sign = step.instruction.types.at(side).kind == DataType::Kind::signed_integer ? 0x80 : 0;
    return [sign](uint32_t word) { return ((word & 0xff) ^ sign) - sign; };
  };
  multiply<uint32_t, uint32_t>(step, 8, number_of(0), number_of(1));
}

void move_transposed(Step& step) {
  if (step.lanes != all_lanes) throw Fault("only a whole warp can transpose a matrix");
  step.write(transposed_matrix(step.read<uint32_t>(1)));
}

constexpr std::array opcodes{
    Opcode{"HMMA", Pipe::other, "16816 F32 BF16", multiply_floats},
    Opcode{"IMMA", Pipe::other, "16816 16832 S8 U8", multiply_bytes},
    Opcode{"MOVM", Pipe::other, "16 MT88", move_transposed},
};

}  // namespace

PerLane<uint32_t> transposed_matrix(const PerLane<uint32_t>& words) {
  return tabulate([&](unsigned lane) {
    const auto at = [&](unsigned row) { return words[4 * row + lane / 8] >> lane / 4 % 2 * 16 & 0xffff; };
    return at(lane % 4 * 2) | at(lane % 4 * 2 + 1) << 16;
  });
}

std::span<const Opcode> matrix_opcodes() { return opcodes; }

}  // namespace machine_code
