// What the values, the parameters and the memories of a kernel are called in its source.
#pragma once

#include <string>
#include <string_view>

#include "weft/core/arithmetic.hpp"
#include "weft/core/function_ref.hpp"
#include "weft/kernel/kernel.hpp"
#include "weft/kernel/print/print.hpp"

namespace weft::inline WEFT_ABI::detail {

/// A constant with all its digits.
inline std::string spell_constant(ScalarType type, Bits bits) {
  if (type == ScalarType::boolean) return bits != 0 ? "true" : "false";
  if (type == ScalarType::f32 || type == ScalarType::f64) {
    const Bits size = without_sign(type, bits);
    if (size >= infinity_of(type))
      return format_text("weft_bits<{}>({:#x}{})", name_of(type), bits, type == ScalarType::f32 ? "u" : "ull");
    return format_text(size != bits ? FormatString<2>("(-{:a}{})") : FormatString<2>("{:a}{}"), to_double(type, size),
                       type == ScalarType::f32 ? "f" : "");
  }
  if (bits <= 0x7fffffff && (type == ScalarType::i32 || type == ScalarType::i64))
    return format_text("{}{}", bits, type == ScalarType::i64 ? "ll" : "");
  return format_text("({}){:#x}ull", name_of(type), bits);
}

/// In memory a bool is a byte.
constexpr ScalarType stored_type(ScalarType type) { return type == ScalarType::boolean ? ScalarType::u8 : type; }
inline std::string_view stored_name(ScalarType type) { return name_of(stored_type(type)); }

/// Fills in the spelling of a primitive (core/primitives.hpp).
inline std::string fill_pattern(std::string_view pattern, FunctionRef<std::string(char)> placeholder) {
  std::string text;
  for (std::size_t at = 0; at != pattern.size(); at += pattern[at] == '{' ? 3 : 1)
    text += pattern[at] == '{' ? placeholder(pattern[at + 1]) : std::string(1, pattern[at]);
  return text;
}

class KernelNames {
 protected:
  KernelNames(const Kernel& kernel, Dialect dialect) : kernel_(kernel), dialect_(dialect) {}

  [[nodiscard]] bool cuda() const { return dialect_ == Dialect::cuda; }
  [[gnu::noinline]] void line(const std::string& text) { text_.body += std::string(2 * depth_, ' ') + text + "\n"; }

  [[nodiscard, gnu::noinline]] std::string parameter_name(std::size_t number) const {
    constexpr std::array roles{"argument", "geometry", "input", "output", "scratch", "zeroed", "counters", "faults"};
    const Parameter& parameter = kernel_.parameters[number];
    const char* role = roles[static_cast<std::size_t>(parameter.role)];
    return parameter.role >= Role::zeroed ? role : format_text("{}{}", role, parameter.index);
  }

  [[nodiscard, gnu::noinline]] std::string memory_name(Id memory) const {
    const Memory& array = kernel_.memories[memory];
    return array.space == Space::global
               ? parameter_name(static_cast<std::size_t>(array.size))
               : format_text("{}{}", array.space == Space::shared ? "shared" : "local", memory);
  }

  [[nodiscard, gnu::noinline]] std::string value(Id id) const {
    const Instruction& instruction = kernel_.code[id];
    if (instruction.code == Code::constant) return spell_constant(instruction.type, instruction.bits);
    if (instruction.code == Code::parameter) return parameter_name(instruction.attribute);
    if (instruction.code == Code::lane)
      return format_text("{}v{}.at[{}]", instruction.type == ScalarType::boolean ? "(bool)" : "",
                         instruction.operands[0], instruction.attribute);
    return format_text("v{}", id);
  }

  /// The placeholders that depend on the type of the operands alone.
  [[nodiscard]] std::string placeholder(char letter, ScalarType type) const {
    switch (letter) {
      case 'T': return std::string(name_of(type));
      case 'N': return std::string(name_of(unsigned_like(type)));
      case 'U': return size_of(type) == 8 ? "u64" : "u32";
      case 'W': return std::to_string(width_of(type));
      case 'S': return is_signed(type) ? "0 - " : "";
      case '!': return type == ScalarType::boolean ? "!" : "~";
      case 'f': return type == ScalarType::f32 ? "f" : "";
      case 'e': return cuda() ? "" : "__builtin_";
      case 'b': return cuda() && type == ScalarType::f64 ? "weft_bounded_" : "";
      default: return cuda() ? "" : "weft_";
    }
  }

  /// Notes the math function that a primitive calls, if any.
  std::string_view pattern_of(const Instruction& primitive) {
    const PrimitiveRow& row = primitive_rows[primitive.attribute];
    const ScalarType type = kernel_.code[primitive.operands[0]].type;
    const std::string_view pattern = is_floating(type) ? row.float_spelling : row.integer_spelling;
    ensure(!pattern.empty(), "a kernel uses a primitive that only the host has");
    if (row.is_math()) text_.add({format_text("{}{}", row.name, placeholder('f', type)), row.arity, type});
    return pattern;
  }

  const Kernel& kernel_;
  Dialect dialect_;
  KernelText text_;
  std::size_t depth_ = 1;
};

}  // namespace weft::inline WEFT_ABI::detail
