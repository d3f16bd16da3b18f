// Instructions on integers, bits and predicates.
#include "machine_code/step.hpp"

namespace machine_code {
namespace {

using std::int16_t, std::int32_t, std::int64_t, std::uint16_t, std::uint32_t, std::uint64_t;

/// The lanes that a .X instruction adds one in, for its `k`th carry.
LaneMask carry_in(const Step& step, std::size_t k = 0) { return step.has("X") ? step.condition(k) : 0; }

/// An addend is negated as its complement plus one, and that one takes part in the carry.
PerLane<uint64_t> as_addend(const PerLane<uint32_t>& values, const Operand& source) {
  const uint32_t flipped = source.negated || source.inverted ? ~0U : 0;
  return tabulate([&](unsigned lane) { return uint64_t{values[lane] ^ flipped} + uint64_t{source.negated}; });
}

PerLane<uint64_t> read_addend(const Step& step, std::size_t k) {
  return as_addend(step.read_raw<uint32_t>(k), step.operand(k));
}

/// Writes the low half of each sum, and a predicate for each carry out of it.
void write_sums(Step& step, const PerLane<uint64_t>& sums) {
  step.write(tabulate([&](unsigned lane) { return static_cast<uint32_t>(sums[lane]); }));
  for (std::size_t k = 0; k != step.instruction.leading_predicates; ++k)
    step.write_predicate(k, lanes_where([&](unsigned lane) { return sums[lane] >> 32 > k; }));
}

void add_three(Step& step) {
  const auto a = read_addend(step, 1), b = read_addend(step, 2), c = read_addend(step, 3);
  const LaneMask first = carry_in(step, 0), second = carry_in(step, 1);
  write_sums(step, tabulate([&](unsigned lane) {
               return a[lane] + b[lane] + c[lane] + (first >> lane & 1) + (second >> lane & 1);
             }));
}

/// LEA adds a shifted value. LEA.HI adds the high half of a shifted pair instead.
void shift_and_add(Step& step) {
  const auto shift = static_cast<unsigned>(step.instruction.operands.back().value);
  const auto low = step.read_raw<uint32_t>(1);
  auto shifted = tabulate([&](unsigned lane) { return low[lane] << shift; });
  if (step.has("HI")) {
    const auto high =
        step.has("SX32") ? tabulate([&](unsigned lane) { return 0 - (low[lane] >> 31); }) : step.read_raw<uint32_t>(3);
    shifted = tabulate(
        [&](unsigned lane) { return static_cast<uint32_t>((uint64_t{high[lane]} << 32 | low[lane]) << shift >> 32); });
  }
  const auto a = as_addend(shifted, step.operand(1)), b = read_addend(step, 2);
  const LaneMask carry = carry_in(step);
  write_sums(step, tabulate([&](unsigned lane) { return a[lane] + b[lane] + (carry >> lane & 1); }));
}

/// .WIDE and .HI both add the whole product to a pair of registers, and .HI keeps only the high half.
void multiply_add(Step& step) {
  const auto a = step.read<uint32_t>(1), b = step.read<uint32_t>(2);
  const LaneMask carry = carry_in(step);
  if (!step.has("WIDE") && !step.has("HI")) {
    if (step.instruction.leading_predicates != 0) throw Fault("the carry out of a narrow IMAD is not known");
    const auto c = step.read<uint32_t>(3);
    return step.write(tabulate([&](unsigned lane) { return a[lane] * b[lane] + c[lane] + (carry >> lane & 1); }));
  }
  const auto signed_product = [&](unsigned lane) {
    return static_cast<uint64_t>(int64_t{static_cast<int32_t>(a[lane])} * static_cast<int32_t>(b[lane]));
  };
  const auto products =
      step.has("U32") ? tabulate([&](unsigned lane) { return uint64_t{a[lane]} * b[lane]; }) : tabulate(signed_product);
  const auto c = step.read<uint64_t>(3);
  const auto sums = tabulate([&](unsigned lane) { return products[lane] + c[lane] + (carry >> lane & 1); });
  if (step.instruction.leading_predicates != 0) {
    step.write_predicate(0, lanes_where([&](unsigned lane) {
                           return contains(carry, lane) ? sums[lane] <= c[lane] : sums[lane] < c[lane];
                         }));
  }
  if (step.has("WIDE")) return step.write(sums);
  step.write(tabulate([&](unsigned lane) { return static_cast<uint32_t>(sums[lane] >> 32); }));
}

/// Shifts a pair, and keeps one half. The count is clamped to the type's width, or with .W wrapped.
void funnel_shift(Step& step) {
  const DataType type = step.instruction.access_type();
  const uint32_t width = 8 * type.bytes;
  const bool wraps = step.has("W"), left = step.has("L"), keeps_high = step.has("HI");
  step.compute<uint32_t, uint32_t, uint32_t>([&](uint32_t low, uint32_t count, uint32_t high) {
    const uint64_t pair = uint64_t{high} << 32 | low;
    count = wraps ? count & (width - 1) : std::min(count, width);
    const uint64_t shifted = !left && type.kind == DataType::Kind::signed_integer
                                 ? static_cast<uint64_t>(static_cast<int64_t>(pair) >> std::min(count, 63U))
                             : count == 64 ? 0
                             : left        ? pair << count
                                           : pair >> count;
    return static_cast<uint32_t>(keeps_high ? shifted >> 32 : shifted);
  });
}

/// Any function of three bits, from its truth table, at each position.
uint32_t look_up(int64_t table, uint32_t a, uint32_t b, uint32_t c) {
  const auto row = [&](int k) { return 0 - static_cast<uint32_t>(table >> k & 1); };
  const auto choose = [](uint32_t test, uint32_t one, uint32_t zero) { return (test & one) | (~test & zero); };
  return choose(a, choose(b, choose(c, row(7), row(6)), choose(c, row(5), row(4))),
                choose(b, choose(c, row(3), row(2)), choose(c, row(1), row(0))));
}

void logic(Step& step) {
  const auto a = step.read<uint32_t>(1), b = step.read<uint32_t>(2), c = step.read<uint32_t>(3);
  const int64_t table = step.operand(4).value;
  const auto results = tabulate([&](unsigned lane) { return look_up(table, a[lane], b[lane], c[lane]); });
  if (step.instruction.leading_predicates != 0)
    step.write_predicate(0, ~lanes_holding(results, 0U) | step.condition(0));
  step.write(results);
}

void predicate_logic(Step& step) {
  const LaneMask a = step.predicate(2), b = step.predicate(3), c = step.predicate(4);
  for (std::size_t k = 0; k != 2; ++k) step.write_predicate(k, look_up(step.operand(k).value, a, b, c));
}

/// .EX compares the high halves of two pairs, and takes the low halves' outcome where they are equal.
void compare_integers(Step& step) {
  const auto a = step.read<uint32_t>(0), b = step.read<uint32_t>(1);
  LaneMask outcome = step.has("U32") ? step.compare(a, b) : step.compare(step.read<int32_t>(0), step.read<int32_t>(1));
  if (step.has("EX")) {
    const LaneMask equal = lanes_where([&](unsigned lane) { return a[lane] == b[lane]; });
    outcome = (outcome & ~equal) | (step.condition(1) & equal);
  }
  step.write_comparison(outcome);
}

/// The lesser of each two values where the condition holds, and the greater elsewhere.
PerLane<uint32_t> min_or_max(const Step& step, const PerLane<uint32_t>& a, const PerLane<uint32_t>& b) {
  const LaneMask lesser = step.condition(0);
  return tabulate([&](unsigned lane) -> uint32_t {
    const auto pick = [&]<class T>(T /*type*/, unsigned shift) {
      const auto x = static_cast<T>(a[lane] >> shift), y = static_cast<T>(b[lane] >> shift);
      const T picked = (x < y) == contains(lesser, lane) ? x : y;
      return uint32_t{static_cast<std::make_unsigned_t<T>>(step.has("RELU") ? std::max(picked, T{0}) : picked)}
             << shift;
    };
    if (step.has("S16x2")) return pick(int16_t{}, 0) | pick(int16_t{}, 16);
    if (step.has("U16x2")) return pick(uint16_t{}, 0) | pick(uint16_t{}, 16);
    return step.has("U32") ? pick(uint32_t{}, 0) : pick(int32_t{}, 0);
  });
}

void min_max_of_two(Step& step) { step.write(min_or_max(step, step.read<uint32_t>(1), step.read<uint32_t>(2))); }

void min_max_of_three(Step& step) {
  step.write(
      min_or_max(step, min_or_max(step, step.read<uint32_t>(1), step.read<uint32_t>(2)), step.read<uint32_t>(3)));
}

void add_then_min_max(Step& step) {
  const auto a = step.read<uint32_t>(1), b = step.read<uint32_t>(2);
  step.write(min_or_max(step, tabulate([&](unsigned lane) { return a[lane] + b[lane]; }), step.read<uint32_t>(3)));
}

void select(Step& step) {
  const auto a = step.read<uint32_t>(1), b = step.read<uint32_t>(2);
  const LaneMask first = step.condition(0);
  step.write(tabulate([&](unsigned lane) { return contains(first, lane) ? a[lane] : b[lane]; }));
}

/// Each nibble of the selector picks one of eight bytes, or with its high bit that byte's sign.
uint32_t permute_bytes(uint32_t low, uint32_t selector, uint32_t high) {
  uint32_t result = 0;
  for (unsigned k = 0; k != 4; ++k, selector >>= 4) {
    const auto byte = static_cast<uint32_t>((uint64_t{high} << 32 | low) >> 8 * (selector & 7) & 0xff);
    result |= ((selector & 8) != 0 ? (byte >> 7) * 0xff : byte) << 8 * k;
  }
  return result;
}

uint32_t low_bits(uint32_t count) { return count >= 32 ? ~0U : (1U << count) - 1; }

void extend_field(Step& step) {
  step.compute<uint32_t, uint32_t>([&](uint32_t value, uint32_t width) {
    const bool negative = !step.has("U32") && width != 0 && contains(value, std::min(width, 32U) - 1);
    return negative ? value | ~low_bits(width) : value & low_bits(width);
  });
}

/// The position of the highest one, or with .SH its distance from the top.
void find_leading_one(Step& step) {
  if (!step.has("U32")) throw Fault("a signed FLO is not known");
  step.compute<uint32_t>([&](uint32_t value) {
    return value == 0 ? -1 : step.has("SH") ? std::countl_zero(value) : 31 - std::countl_zero(value);
  });
}

uint32_t reverse_bits(uint32_t value) {
  return lanes_where([&](unsigned bit) { return contains(value, 31 - bit); });
}

/// Packs the predicates into the bits of a register that a mask picks.
void predicates_to_register(Step& step) {
  const unsigned first = step.operand(1).name == "UPR" ? first_uniform_predicate : 0;
  const unsigned shift = step.has("B1") ? 8 : step.has("B2") ? 16 : step.has("B3") ? 24 : 0;
  const auto kept = step.read<uint32_t>(2), masks = step.read<uint32_t>(3);
  step.write(tabulate([&](unsigned lane) {
    uint32_t packed = 0;
    for (unsigned k = 0; k != true_predicate; ++k) packed |= (step.warp.predicates[first + k] >> lane & 1) << k;
    return (kept[lane] & ~(masks[lane] << shift)) | (packed & masks[lane]) << shift;
  }));
}

void register_to_predicates(Step& step) {
  const unsigned first = step.operand(0).name == "UPR" ? first_uniform_predicate : 0;
  const std::string& byte = step.operand(1).name;
  const unsigned shift = byte.empty() ? 0 : 8 * static_cast<unsigned>(byte[1] - '0');
  const auto packed = step.read_raw<uint32_t>(1);
  const int64_t mask = step.instruction.operands.size() > 2 ? step.operand(2).value : -1;
  for (unsigned k = 0; k != true_predicate; ++k) {
    if ((mask >> k & 1) == 0) continue;
    step.write_predicate(Predicate{first + k},
                         lanes_where([&](unsigned lane) { return contains(packed[lane], shift + k); }));
  }
}

// VIADD is taken to share the multiplier's pipe with IMAD. If it does not, the integer pipe's bound is still a bound.
constexpr std::array opcodes{
    Opcode{"MOV", Pipe::integer, "", [](Step& step) { step.write(step.read<uint32_t>(1)); }},
    Opcode{"IADD3", Pipe::integer, "X", add_three},
    Opcode{"VIADD", Pipe::other, "", [](Step& step) { step.compute<uint32_t, uint32_t>(std::plus{}); }},
    Opcode{"LEA", Pipe::integer, "HI X SX32", shift_and_add},
    Opcode{"IMAD", Pipe::other, "WIDE HI U32 X MOV IADD SHL", multiply_add},
    Opcode{"SHF", Pipe::integer, "L R W U32 S32 U64 S64 HI", funnel_shift},
    Opcode{"LOP3", Pipe::integer, "LUT", logic},
    Opcode{"PLOP3", Pipe::integer, "LUT", predicate_logic},
    Opcode{"ISETP", Pipe::integer, "LT LE EQ NE GE GT U32 AND OR XOR EX", compare_integers},
    Opcode{"VIMNMX", Pipe::integer, "U32 S16x2 U16x2 RELU", min_max_of_two},
    Opcode{"VIMNMX3", Pipe::integer, "U32 S16x2 U16x2 RELU", min_max_of_three},
    Opcode{"VIADDMNMX", Pipe::integer, "U32 RELU", add_then_min_max},
    Opcode{"SEL", Pipe::integer, "", select},
    Opcode{"PRMT", Pipe::integer, "", [](Step& step) { step.compute<uint32_t, uint32_t, uint32_t>(permute_bytes); }},
    Opcode{"IABS", Pipe::integer, "",
           [](Step& step) { step.compute<uint32_t>([](uint32_t a) { return a >> 31 != 0 ? 0 - a : a; }); }},
    Opcode{"BMSK", Pipe::integer, "",
           [](Step& step) {
             step.compute<uint32_t, uint32_t>(
                 [](uint32_t first, uint32_t width) { return first >= 32 ? 0 : low_bits(width) << first; });
           }},
    Opcode{"SGXT", Pipe::integer, "U32", extend_field},
    Opcode{"POPC", Pipe::other, "",
           [](Step& step) { step.compute<uint32_t>([](uint32_t a) { return std::popcount(a); }); }},
    Opcode{"FLO", Pipe::other, "U32 SH", find_leading_one},
    Opcode{"BREV", Pipe::other, "", [](Step& step) { step.compute<uint32_t>(reverse_bits); }},
    Opcode{"P2R", Pipe::integer, "B1 B2 B3", predicates_to_register},
    Opcode{"UP2UR", Pipe::other, "B1 B2 B3", predicates_to_register},
    Opcode{"R2P", Pipe::integer, "", register_to_predicates},
    Opcode{"UR2UP", Pipe::other, "", register_to_predicates},
};

}  // namespace

std::span<const Opcode> integer_opcodes() { return opcodes; }

}  // namespace machine_code
