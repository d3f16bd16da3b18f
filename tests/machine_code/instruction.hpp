// One decoded instruction of sm_90 machine code (SASS).
//
// NVIDIA does not document the instruction set. The meanings in this folder are inferred from what ptxas makes of PTX,
// whose meaning is documented, and the test suite holds them right by comparing results with the reference device's.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace machine_code {

/// Stops a run: an instruction is unknown, or a kernel did what a GPU forbids.
class Fault : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline constexpr std::uint32_t instruction_bytes = 16;

// The uniform registers and predicates are numbered after the ordinary ones, and hold one value in all their lanes.
inline constexpr unsigned zero_register = 255, first_uniform_register = 256, register_count = 320;
inline constexpr unsigned true_predicate = 7, first_uniform_predicate = 8, predicate_count = 16;

struct Predicate {
  unsigned number = true_predicate;
  bool negated = false;
};

struct Operand {
  enum class Kind : std::uint8_t {
    reg,        // R4 or UR4
    immediate,  // a number, a convergence barrier's number, or a label's offset in bytes
    floating,   // an immediate that is printed as a float; `value` has its 32 encoded bits
    constant,   // c[bank][reg + value]
    address,    // [reg + uniform_offset + value]
    named,      // a special register, such as SR_TID.X
  };

  Kind kind = Kind::immediate;
  unsigned reg = zero_register;
  unsigned uniform_offset = zero_register;
  unsigned bank = 0;
  std::int64_t value = 0;
  bool negated = false, inverted = false, absolute = false;
  /// The name of a special register, or the part of a register that is read, such as B1 or H0_H0.
  std::string name;
};

/// A suffix of a mnemonic that changes what the instruction computes. Naming one that is not listed does not compile.
class Modifier {
 public:
  static constexpr auto names = std::to_array<std::string_view>(
      {"X",     "WIDE", "HI",    "U32",    "U64",     "S32",    "S64",  "SX32", "S16x2", "U16x2",  "L",
       "W",     "EX",   "OR",    "XOR",    "RELU",    "SH",     "FTZ",  "SAT",  "F32",   "F64",    "BF16",
       "FLOOR", "CEIL", "TRUNC", "RCP",    "RSQ",     "SQRT",   "EX2",  "LG2",  "SIN",   "COS",    "TANH",
       "UP",    "DOWN", "IDX",   "RCP64H", "ALL",     "RSQ64H", "DIV",  "U",    "RED",   "ADD",    "SUM",
       "MIN",   "MAX",  "AND",   "INC",    "DEC",     "EXCH",   "CAS",  "CAST", "POPC",  "ARRIVE", "COLLECTIVE",
       "BF",    "B1",   "B2",    "B3",     "BF16_V2", "NAN",    "MT88", "2",    "4"});
  static_assert(names.size() <= 64);

  consteval Modifier(const char* name) : bit_(bit_of(name)) {
    if (bit_ == 0) throw Fault("the modifier is not listed");
  }

  /// Zero for a suffix that no instruction's meaning depends on.
  static constexpr std::uint64_t bit_of(std::string_view name) {
    const auto* const found = std::find(names.begin(), names.end(), name);
    return found == names.end() ? 0 : std::uint64_t{1} << (found - names.begin());
  }

  [[nodiscard]] constexpr std::uint64_t bit() const { return bit_; }

 private:
  std::uint64_t bit_;
};

/// A type suffix, such as S16 or F64. A bare width, such as 128, is unsigned.
struct DataType {
  enum class Kind : std::uint8_t { unsigned_integer, signed_integer, floating };

  Kind kind = Kind::unsigned_integer;
  unsigned bytes = 4;
};

/// The outcomes of a comparison for which a suffix such as GEU gives true.
struct Comparison {
  bool less = false, equal = false, greater = false, unordered = false;
};

/// The integer pipe takes a warp's instruction every other cycle, so it is often the first limit that a kernel meets.
enum class Pipe : std::uint8_t { integer, other };

class Step;

struct Opcode {
  std::string_view name;
  Pipe pipe;
  /// Every suffix that it is known to take, separated by spaces. Any other makes the instruction unknown.
  std::string_view suffixes;
  void (*execute)(Step&);
};

// Each is defined in the file that executes its instructions.
std::span<const Opcode> integer_opcodes();
std::span<const Opcode> float_opcodes();
std::span<const Opcode> memory_opcodes();
std::span<const Opcode> warp_opcodes();
std::span<const Opcode> matrix_opcodes();
std::span<const Opcode> control_opcodes();

struct Instruction {
  /// Null if the instruction is unknown, and then `unknown` says which part of it is. It is an error only to reach it.
  const Opcode* opcode = nullptr;
  std::string unknown;
  /// Whether it runs once for the warp, on the uniform datapath.
  bool uniform = false;
  Predicate guard;

  std::uint64_t modifiers = 0;
  std::vector<DataType> types;  // in the order of their suffixes
  Comparison comparison;
  int rounding = 0;    // for fesetround
  unsigned terms = 0;  // of a product of matrices

  /// The operands in their printed order, results first, with the predicates in a list of their own.
  std::vector<Operand> operands;
  std::vector<Predicate> predicates;
  /// How many predicates come before the second operand. In arithmetic instructions, those are the results.
  std::size_t leading_predicates = 0;

  std::string text;
  /// The line of the kernel's body that it comes from, if the kernel was compiled with line information.
  int source_line = 0;

  [[nodiscard]] bool has(Modifier modifier) const { return (modifiers & modifier.bit()) != 0; }
  /// How many matrices an LDSM loads.
  [[nodiscard]] unsigned matrices() const { return has("4") ? 4 : has("2") ? 2 : 1; }
  /// The type that a memory access moves.
  [[nodiscard]] DataType access_type() const { return types.empty() ? DataType{} : types.back(); }
};

}  // namespace machine_code
