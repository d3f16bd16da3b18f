// Instructions on floats, and conversions. The host's rounding mode is the instruction's while one of these runs.
#include <cmath>
#include <concepts>
#include <limits>
#include <numbers>

#include "machine_code/step.hpp"
#include "weft/core/half.hpp"

namespace machine_code {
namespace {

using std::uint16_t, std::uint32_t, std::uint64_t;

float flushed(float value) {
  return std::abs(value) < std::numeric_limits<float>::min() ? std::copysign(0.F, value) : value;
}

/// Arithmetic on floats gives only one NaN.
float canonical(float value) { return std::isnan(value) ? std::bit_cast<float>(0x7fffffff) : value; }

/// The suffix SAT clamps a result between 0 and 1, and makes NaN 0.
template <std::floating_point T>
T saturated(T value) {
  return value > 0 ? std::min(value, T{1}) : 0;
}

PerLane<float> read_float(const Step& step, std::size_t k) {
  const PerLane<float> values = step.read<float>(k);
  return step.has("FTZ") ? tabulate([&](unsigned lane) { return flushed(values[lane]); }) : values;
}

void write_float(Step& step, PerLane<float> values) {
  if (step.has("SAT")) values = tabulate([&](unsigned lane) { return saturated(values[lane]); });
  if (step.has("FTZ")) values = tabulate([&](unsigned lane) { return flushed(values[lane]); });
  step.write(tabulate([&](unsigned lane) { return canonical(values[lane]); }));
}

template <class Operator>
void combine_floats(Step& step) {
  const auto a = read_float(step, 1), b = read_float(step, 2);
  write_float(step, tabulate([&](unsigned lane) { return Operator{}(a[lane], b[lane]); }));
}

void fused_multiply_add(Step& step) {
  const auto a = read_float(step, 1), b = read_float(step, 2), c = read_float(step, 3);
  write_float(step, tabulate([&](unsigned lane) { return std::fma(a[lane], b[lane], c[lane]); }));
}

/// Whether a minimum takes `a`. As PTX defines it, a NaN is passed over, and -0 is below +0. With the suffix NAN, an
/// instruction gives NaN if any operand is that.
bool is_minimum(double a, double b) { return std::isnan(b) || a < b || (a == b && std::signbit(a)); }

void min_or_max(Step& step) {
  const auto a = read_float(step, 1), b = read_float(step, 2);
  const LaneMask lesser = step.condition(0);
  write_float(step, tabulate([&](unsigned lane) {
                const float sign = contains(lesser, lane) ? 1 : -1;
                if (step.has("NAN") && std::isunordered(a[lane], b[lane])) return a[lane] + b[lane];
                return is_minimum(sign * a[lane], sign * b[lane]) ? a[lane] : b[lane];
              }));
}

/// ptxas moves the halves of doubles with it too, so it keeps every NaN as it is.
void select(Step& step) {
  const auto a = read_float(step, 1), b = read_float(step, 2);
  const LaneMask first = step.condition(0);
  step.write(tabulate([&](unsigned lane) { return contains(first, lane) ? a[lane] : b[lane]; }));
}

void compare_to_register(Step& step) {
  const LaneMask outcome = step.joined(step.compare(read_float(step, 1), read_float(step, 2)));
  const uint32_t yes = step.has("BF") ? std::bit_cast<uint32_t>(1.F) : ~0U;
  step.write(tabulate([&](unsigned lane) { return contains(outcome, lane) ? yes : 0; }));
}

/// .MIN and .MAX say whether to take the first operand, and whether both are NaN.
void compare_doubles(Step& step) {
  const auto a = step.read<double>(0), b = step.read<double>(1);
  if (!step.has("MIN") && !step.has("MAX")) return step.write_comparison(step.compare(a, b));
  const double sign = step.has("MIN") ? 1 : -1;
  step.write_predicate(0, lanes_where([&](unsigned lane) { return is_minimum(sign * a[lane], sign * b[lane]); }));
  step.write_predicate(1, lanes_where([&](unsigned lane) { return std::isnan(a[lane]) && std::isnan(b[lane]); }));
}

/// Whether a division needs its slow path. That path is right for any operands, so the limits here are cautious.
void check_division(Step& step) {
  const auto a = step.read<float>(0), b = step.read<float>(1);
  const auto is_moderate = [](float value) { return std::abs(value) > 0x1p-60F && std::abs(value) < 0x1p60F; };
  step.write_predicate(0, lanes_where([&](unsigned lane) { return !is_moderate(a[lane]) || !is_moderate(b[lane]); }));
}

/// The special function unit. A GPU's results are off by an ulp or two, where these are rounded correctly.
void special_function(Step& step) {
  if (step.has("RCP64H") || step.has("RSQ64H")) {  // from and to the high half of a double
    return step.compute<float>([&](float high) {
      const auto value = std::bit_cast<double>(uint64_t{std::bit_cast<uint32_t>(high)} << 32);
      return static_cast<uint32_t>(std::bit_cast<uint64_t>(1 / (step.has("RCP64H") ? value : std::sqrt(value))) >> 32);
    });
  }
  const auto apply = [&](auto f) {
    step.compute<float>([&](float value) { return canonical(flushed(static_cast<float>(f(double{flushed(value)})))); });
  };
  constexpr double turn = 2 * std::numbers::pi;
  if (step.has("RCP")) return apply([](double x) { return 1 / x; });
  if (step.has("RSQ")) return apply([](double x) { return 1 / std::sqrt(x); });
  if (step.has("SQRT")) return apply([](double x) { return std::sqrt(x); });
  if (step.has("EX2")) return apply([](double x) { return std::exp2(x); });
  if (step.has("LG2")) return apply([](double x) { return std::log2(x); });
  if (step.has("SIN")) return apply([](double x) { return std::sin(turn * x); });
  if (step.has("COS")) return apply([](double x) { return std::cos(turn * x); });
  apply([](double x) { return std::tanh(x); });
}

template <class Short>
double from_short_float(uint32_t bits) {
  return static_cast<float>(std::bit_cast<Short>(static_cast<uint16_t>(bits)));
}

template <class Short>
uint32_t to_short_float(double value) {
  return std::isnan(value) ? 0x7fffU : Short(value).bits();
}

/// One of the two halves of an operand, after its swizzle.
PerLane<double> read_half(const Step& step, std::size_t k, unsigned half) {
  const Operand& source = step.operand(k);
  if (!source.name.empty()) half = source.name.starts_with("H1") ? 1 : 0;
  const auto widen = step.has("BF16_V2") ? from_short_float<weft::bfloat16> : from_short_float<weft::half>;
  const auto bits = step.read_raw<uint32_t>(k);
  return tabulate([&](unsigned lane) {
    const double value = widen(bits[lane] >> 16 * half);
    return (source.negated ? -1 : 1) * (source.absolute ? std::abs(value) : value);
  });
}

/// Computes each half of the result from the same half of each operand. A pair of immediates is printed as two
/// operands.
template <std::size_t Arity>
void combine_halves(Step& step, double (*combine)(const std::array<double, Arity>&)) {
  const auto narrow = step.has("BF16_V2") ? to_short_float<weft::bfloat16> : to_short_float<weft::half>;
  PerLane<uint32_t> results{};
  for (const unsigned half : {0U, 1U}) {
    PerLane<std::array<double, Arity>> operands;
    for (std::size_t n = 0, k = 1; n != Arity; ++n, k += step.operand(k).kind == Operand::Kind::floating ? 2U : 1U) {
      const auto values = read_half(step, k, half);
      for (unsigned lane = 0; lane != warp_size; ++lane) operands[lane][n] = values[lane];
    }
    for (unsigned lane = 0; lane != warp_size; ++lane) {
      const double value = combine(operands[lane]);
      results[lane] |= narrow(step.has("SAT") ? saturated(value) : value) << 16 * half;
    }
  }
  step.write(results);
}

/// ptxas widens a half by adding it to zero in single precision.
void add_halves(Step& step) {
  if (!step.has("F32")) return combine_halves<2>(step, [](const auto& x) { return x[0] + x[1]; });
  const auto a = read_half(step, 1, 0), b = read_half(step, 2, 0);
  write_float(step, tabulate([&](unsigned lane) { return static_cast<float>(a[lane] + b[lane]); }));
}

void multiply_halves(Step& step) {
  combine_halves<2>(step, [](const auto& x) { return x[0] * x[1]; });
}

/// ptxas also loads constants with it, as -0 * 0 + c.
void multiply_add_halves(Step& step) {
  combine_halves<3>(step, [](const auto& x) { return x[0] * x[1] + x[2]; });
}

template <std::size_t Arity, int Sign, bool KeepsNan>
double extreme_of(const std::array<double, Arity>& values) {
  double best = values[0];
  for (const double value : values) {
    if (KeepsNan && std::isnan(value)) return value;
    best = is_minimum(Sign * best, Sign * value) ? best : value;
  }
  return best;
}

template <std::size_t Arity>
void min_or_max_of_halves(Step& step) {
  const LaneMask lesser = step.condition(0) & step.lanes;
  if (lesser != 0 && lesser != step.lanes)
    throw Fault("the instruction is known only with one direction for all lanes");
  if (step.has("NAN"))
    return combine_halves<Arity>(step, lesser != 0 ? extreme_of<Arity, 1, true> : extreme_of<Arity, -1, true>);
  combine_halves<Arity>(step, lesser != 0 ? extreme_of<Arity, 1, false> : extreme_of<Arity, -1, false>);
}

void pack_two_floats(Step& step) {
  const auto narrow = step.has("BF16") ? to_short_float<weft::bfloat16> : to_short_float<weft::half>;
  step.compute<float, float>([&](float high, float low) { return narrow(high) << 16 | narrow(low); });
}

/// The suffix that gives the float's type or the integer's, in a conversion that names each only if it is not 32-bit.
DataType conversion_type(const Step& step, DataType otherwise) {
  for (const DataType type : step.instruction.types) {
    if ((type.kind == DataType::Kind::floating) == (otherwise.kind == DataType::Kind::floating)) return type;
  }
  return otherwise;
}
DataType float_type(const Step& step) { return conversion_type(step, {DataType::Kind::floating, 4}); }
DataType integer_type(const Step& step) { return conversion_type(step, {DataType::Kind::signed_integer, 4}); }

PerLane<double> read_as_double(const Step& step, DataType type) {
  if (type.bytes == 8) return step.read<double>(1);
  if (type.bytes == 2) return read_half(step, 1, 0);
  const auto values = read_float(step, 1);
  return tabulate([&](unsigned lane) { return double{values[lane]}; });
}

template <std::floating_point Wide>
void write_rounded(Step& step, DataType type, const PerLane<Wide>& values) {
  if (type.bytes == 8) return step.write(tabulate([&](unsigned lane) { return static_cast<double>(values[lane]); }));
  if (type.bytes == 4)
    return write_float(step, tabulate([&](unsigned lane) { return static_cast<float>(values[lane]); }));
  step.write(tabulate([&](unsigned lane) { return to_short_float<weft::half>(static_cast<double>(values[lane])); }));
}

void float_to_float(Step& step) {
  if (step.has("BF16")) return step.compute<float>(to_short_float<weft::bfloat16>);
  write_rounded(step, step.instruction.types.at(0), read_as_double(step, step.instruction.types.at(1)));
}

void integer_to_float(Step& step) {
  static_assert(std::numeric_limits<long double>::digits >= 64, "every integer must be exact before it is rounded");
  const DataType type = integer_type(step);
  const Operand& source = step.operand(1);
  if (source.negated || source.inverted || source.absolute) throw Fault("the conversion takes only a plain integer");
  const unsigned offset = source.name.empty() ? 0 : 8 * type.bytes * static_cast<unsigned>(source.name[1] - '0');
  const auto narrow = step.read_raw<uint32_t>(1);
  const auto bits = type.bytes == 8 ? step.read_raw<uint64_t>(1)
                                    : tabulate([&](unsigned lane) { return uint64_t{narrow[lane]} >> offset; });
  const unsigned unused = 64 - 8 * type.bytes;
  write_rounded(step, float_type(step), tabulate([&](unsigned lane) {
                  const uint64_t top = bits[lane] << unused;
                  return type.kind == DataType::Kind::signed_integer
                             ? static_cast<long double>(static_cast<std::int64_t>(top) >> unused)
                             : static_cast<long double>(top >> unused);
                }));
}

PerLane<double> read_whole_numbers(const Step& step) {
  const PerLane<double> values = read_as_double(step, float_type(step));
  return tabulate([&](unsigned lane) {
    const double value = values[lane];
    return step.has("FLOOR")   ? std::floor(value)
           : step.has("CEIL")  ? std::ceil(value)
           : step.has("TRUNC") ? std::trunc(value)
                               : std::rint(value);
  });
}

/// It saturates. As PTX defines it, NaN becomes 0, or just the highest bit if either type has 64 bits.
void float_to_integer(Step& step) {
  const DataType type = integer_type(step);
  const bool is_signed = type.kind == DataType::Kind::signed_integer;
  const uint64_t highest_bit = uint64_t{1} << (8 * type.bytes - 1);
  const double limit = static_cast<double>(highest_bit) * (is_signed ? 1 : 2);
  const PerLane<double> values = read_whole_numbers(step);
  const auto results = tabulate([&](unsigned lane) -> uint64_t {
    const double value = values[lane];
    if (std::isnan(value)) return type.bytes == 8 || step.has("F64") ? highest_bit : 0;
    if (value >= limit) return (is_signed ? highest_bit : 2 * highest_bit) - 1;
    if (value >= 0) return static_cast<uint64_t>(value);
    return is_signed ? 0 - static_cast<uint64_t>(std::min(-value, limit)) : 0;
  });
  if (type.bytes == 8) return step.write(results);
  step.write(tabulate([&](unsigned lane) { return static_cast<uint32_t>(results[lane]); }));
}

constexpr std::string_view arithmetic = "FTZ SAT RM RP RZ", roundings = "RM RP RZ";
constexpr std::string_view comparisons = "LT LE EQ NE GE GT LTU LEU EQU NEU GEU GTU NAN NUM AND OR XOR FTZ BF MIN MAX";

constexpr std::array opcodes{
    Opcode{"FADD", Pipe::other, arithmetic, combine_floats<std::plus<>>},
    Opcode{"FMUL", Pipe::other, arithmetic, combine_floats<std::multiplies<>>},
    Opcode{"FFMA", Pipe::other, arithmetic, fused_multiply_add},
    Opcode{"FMNMX", Pipe::integer, "FTZ NAN", min_or_max},
    Opcode{"FSEL", Pipe::integer, "FTZ", select},
    Opcode{"FSET", Pipe::integer, comparisons, compare_to_register},
    Opcode{"FSETP", Pipe::integer, comparisons,
           [](Step& step) { step.write_comparison(step.compare(read_float(step, 0), read_float(step, 1))); }},
    Opcode{"FCHK", Pipe::other, "", check_division},
    Opcode{"MUFU", Pipe::other, "RCP RSQ SQRT EX2 LG2 SIN COS TANH RCP64H RSQ64H", special_function},
    Opcode{"DADD", Pipe::other, roundings, [](Step& step) { step.compute<double, double>(std::plus{}); }},
    Opcode{"DMUL", Pipe::other, roundings, [](Step& step) { step.compute<double, double>(std::multiplies{}); }},
    Opcode{"DFMA", Pipe::other, roundings,
           [](Step& step) {
             step.compute<double, double, double>([](double a, double b, double c) { return std::fma(a, b, c); });
           }},
    Opcode{"DSETP", Pipe::other, comparisons, compare_doubles},
    Opcode{"HADD2", Pipe::other, "F32 BF16_V2 SAT", add_halves},
    Opcode{"HMUL2", Pipe::other, "BF16_V2 SAT", multiply_halves},
    Opcode{"HFMA2", Pipe::other, "MMA BF16_V2 SAT", multiply_add_halves},
    Opcode{"HMNMX2", Pipe::integer, "BF16_V2 NAN", min_or_max_of_halves<2>},
    Opcode{"VHMNMX", Pipe::integer, "BF16_V2 NAN", min_or_max_of_halves<3>},
    Opcode{"F2FP", Pipe::integer, "F16 BF16 F32 PACK_AB", pack_two_floats},
    Opcode{"F2F", Pipe::other, "BF16 F16 F32 F64 FTZ", float_to_float},
    Opcode{"I2F", Pipe::other, "F64 S8 U8 S16 U16 U32 S64 U64 RM RP RZ", integer_to_float},
    Opcode{"I2FP", Pipe::integer, "F32 S32 U32 RZ", integer_to_float},
    Opcode{"F2I", Pipe::other, "F64 S16 U16 U32 S64 U64 FTZ NTZ FLOOR CEIL TRUNC", float_to_integer},
    Opcode{"FRND", Pipe::other, "F64 FTZ FLOOR CEIL TRUNC",
           [](Step& step) { write_rounded(step, float_type(step), read_whole_numbers(step)); }},
};

}  // namespace

std::span<const Opcode> float_opcodes() { return opcodes; }

}  // namespace machine_code
