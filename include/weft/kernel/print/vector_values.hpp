// Prints the arithmetic of a widened loop, in the vector extensions of GCC and clang.
//
// Those compile well only for vectors of the processor's own size. So a value is printed as one variable for each
// register that it takes, which is called a part here.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "weft/kernel/print/names.hpp"
#include "weft/kernel/print/vector_prelude.hpp"

namespace weft::inline WEFT_ABI::detail {

class VectorValues : protected KernelNames {
 protected:
  using KernelNames::KernelNames;

  /// Whether each register of masks stands for two of this type.
  [[nodiscard]] bool is_split(ScalarType type) const { return size_of(type) > shape_.lane_bytes; }
  [[nodiscard]] int parts_of(ScalarType type) const { return shape_.registers * (is_split(type) ? 2 : 1); }
  [[nodiscard]] int lanes_of(ScalarType type) const { return shape_.register_bytes / size_of(lane_type(type)); }

  [[nodiscard]] ScalarType lane_type(ScalarType type) const {
    if (type == ScalarType::boolean || size_of(type) < shape_.lane_bytes) return integer_type(shape_.lane_bytes, true);
    return is_short_float(type) ? ScalarType::u16 : type;
  }
  [[nodiscard, gnu::noinline]] std::string register_of(ScalarType type) const {
    return format_text("v{}", name_of(lane_type(type)));
  }
  [[nodiscard]] std::string integer_register(ScalarType type, bool with_sign) const {
    return register_of(integer_type(size_of(lane_type(type)), with_sign));
  }

  [[nodiscard]] ScalarType type_of(Id id) const { return kernel_.code[id].type; }
  [[nodiscard]] bool is_vector(Id id) const { return kernel_.code[id].is_vector(); }

  /// One register of a value, in lanes of the size that `beside` has. A scalar is broadcast.
  [[nodiscard, gnu::noinline]] std::string part(Id id, int number, ScalarType beside) const {
    const ScalarType type = type_of(id);
    const bool is_extended = is_split(beside) && !is_split(type);
    if (!is_vector(id))
      return format_text("(({0}){1}{2} - v{0}{{}})", name_of(is_extended ? ScalarType::i64 : lane_type(type)),
                         type == ScalarType::boolean ? "-" : "", value(id));
    return is_extended ? format_text("weft_v_half<{}>(v{}_{})", number % 2, id, number / 2)
                       : format_text("v{}_{}", id, number);
  }
  [[nodiscard]] std::string part(Id id, int number) const { return part(id, number, type_of(id)); }

  [[nodiscard]] std::optional<std::int64_t> constant_at(Id id) const {
    const Instruction& own = kernel_.code[id];
    return own.code == Code::constant ? std::optional(from_bits<std::int64_t>(own.bits)) : std::nullopt;
  }

  /// Such a load also defines its floats, since the processor converts halves best straight from memory.
  [[nodiscard]] bool loads_whole_halves(const Instruction& load) const {
    return load.code == Code::load_lanes && load.type == ScalarType::f16 && shape_.lane_bytes == 4 &&
           (constant_at(load.operands[1]) == 1 || constant_at(load.operands[1]) == -1) &&
           constant_at(load.operands[2]) == 1;
  }

  /// `item` of each number below `count`, with commas between.
  static std::string list(int count, FunctionRef<std::string(int)> item) {
    std::string text;
    for (int k = 0; k != count; ++k) text += (k == 0 ? "" : ", ") + item(k);
    return text;
  }

  /// For an instruction that is pure, and whose result is a vector.
  std::string spell_part(const Instruction& instruction, int number) {
    const Ids& operands = instruction.operands;
    const ScalarType type = instruction.type;
    if (instruction.code == Code::ramp) {
      const int lanes = lanes_of(type);
      const std::string counting = list(lanes, [&](int k) { return std::to_string(number * lanes + k); });
      return wrapped(type, format_text("({0}){1} + {0}{{{2}}} * ({0}){3}", integer_register(type, false),
                                       part(operands[0], number), counting, part(operands[1], number)));
    }
    if (instruction.code == Code::select)
      return format_text("{} ? {} : {}",
                         is_vector(operands[0]) ? part(operands[0], number, type) + " < 0" : value(operands[0]),
                         part(operands[1], number), part(operands[2], number));
    if (instruction.code == Code::reinterpret) return wrapped(type, part(operands[0], number));
    if (instruction.code == Code::convert) return spell_conversion(type, operands[0], number);
    return resized(type, type_of(operands[0]), number, [&](int own) { return spell_primitive(instruction, own); });
  }

  VectorShape shape_;  // of the widened loop that is being printed

 private:
  /// Brings an integer that is narrower than its lane back into its range.
  [[nodiscard, gnu::noinline]] std::string wrapped(ScalarType type, const std::string& text) const {
    const int spare = 8 * (shape_.lane_bytes - size_of(type));
    if (type == ScalarType::boolean || spare <= 0) return text;
    return is_signed(type) ? format_text("({})(({})({}) << {}) >> {}", register_of(type), integer_register(type, false),
                                         text, spare, spare)
                           : format_text("({})({}) & {}", register_of(type), text, highest_of(type));
  }

  /// A part of an integer or a mask, from those of the result of `compute`, which is in the lanes of `computed`.
  std::string resized(ScalarType type, ScalarType computed, int number, FunctionRef<std::string(int)> compute) const {
    if (!is_split(computed) || is_split(type)) return compute(number);
    return format_text("weft_v_join((vi64)({}), (vi64)({}))", compute(2 * number), compute(2 * number + 1));
  }

  [[nodiscard]] std::string spell_conversion(ScalarType to, Id operand, int number) const {
    const Instruction& source = kernel_.code[operand];
    const ScalarType from = source.type;
    const auto own = [&](int which) { return part(operand, which, to); };
    if (from == ScalarType::f16 && source.code == Code::convert)
      return format_text("weft_v_through_f16({})", part(source.operands[0], number));
    if (loads_whole_halves(source)) return format_text("wide{}_{}", operand, number);
    if (is_short_float(from) || is_short_float(to)) {
      ensure(from == ScalarType::f32 || to == ScalarType::f32, "a 16-bit float is converted, but not through a float");
      return is_short_float(from) ? format_text("weft_v_from_{}({})", name_of(from), own(number))
                                  : format_text("weft_v_to_{}({})", name_of(to), own(number));
    }
    if (to == ScalarType::boolean) return resized(to, from, number, [&](int which) { return own(which) + " != 0"; });
    if (from == ScalarType::boolean)
      return format_text("{0} & ({1})(1 - {2}{{}})", own(number), integer_register(to, true), register_of(to));
    if (is_integer(to) && is_integer(from)) {
      const bool fits = size_of(from) < size_of(to) && (is_signed(to) || !is_signed(from));
      return fits ? own(number) : wrapped(to, resized(to, from, number, own));
    }
    if (to == ScalarType::i64 && from == ScalarType::f32)
      return format_text("weft_v_half_i64<{}>({})", number % 2, part(operand, number / 2));
    if (is_integer(to)) {
      return resized(to, from, number, [&](int which) {
        return format_text("weft_v_saturate<{}>({}, {}, {})", name_of(to), own(which),
                           spell_constant(to, lowest_of(to)), spell_constant(to, highest_of(to)));
      });
    }
    if (to == ScalarType::f32 && is_split(from))
      return format_text("weft_v_{}({}, {})", is_floating(from) ? "join<f32>" : "to_f32", own(2 * number),
                         own(2 * number + 1));
    if (to == ScalarType::f32) return format_text("__builtin_convertvector({}, vf32)", own(number));
    if (lane_type(from) == ScalarType::i32)
      return format_text("weft_v_half_f64<{}>({})", number % 2, part(operand, number / 2));
    return is_floating(from) ? own(number) : format_text("weft_v_to_f64({})", own(number));
  }

  /// Whether a 64-bit integer is known to be below 2^32.
  [[nodiscard]] bool fits_half(Id id) const {
    const Instruction& own = kernel_.code[id];
    return own.code == Code::constant ? own.bits >> 32 == 0
                                      : own.code == Code::convert && type_of(own.operands[0]) == ScalarType::u32;
  }

  /// The result is in the lanes of the first operand.
  std::string spell_primitive(const Instruction& instruction, int number) {
    const auto primitive = static_cast<Primitive>(instruction.attribute);
    const PrimitiveRow& row = row_of(primitive);
    const Ids& operands = instruction.operands;
    const ScalarType type = type_of(operands[0]);
    const std::string_view pattern = pattern_of(instruction);
    const std::string as_unsigned = integer_register(type, false);
    const auto operand = [&](int k) { return part(operands.begin()[k], number, type); };
    const auto call = [&](const std::string& name) {
      return format_text("{}({})", name, list(static_cast<int>(row.arity), operand));
    };
    const std::string helper = format_text("weft_v_{}", row.name);
    if (row.is_math()) return call(format_text("weft_each_{}{}", row.name, placeholder('f', type)));
    if (primitive == Primitive::divide || primitive == Primitive::modulo) {
      const Instruction& divisor = kernel_.code[operands[1]];
      if (!is_floating(type) && divisor.code == Code::constant && from_bits<std::int64_t>(divisor.bits) > 0)
        return format_text("{} {} {}", operand(0), primitive == Primitive::divide ? "/" : "%", operand(1));
      if (!is_floating(type) && !is_vector(operands[1]) && size_of(type) < 8) {
        const std::string quotient = format_text("weft_v_share({}, {})", operand(0), value(operands[1]));
        return wrapped(type, primitive == Primitive::divide
                                 ? quotient
                                 : format_text("(({0}){1} - ({0}){2} * ({0}){3}) & ({0})({3} != 0)", as_unsigned,
                                               operand(0), quotient, operand(1)));
      }
      if (!is_floating(type)) return wrapped(type, call(format_text("{}<{}, {}>", helper, name_of(type), as_unsigned)));
    } else if (is_floating(type) && std::ranges::find(vector_helpers, helper, &Helper::name) != vector_helpers.end()) {
      return call(helper);
    }
    if (primitive == Primitive::multiply && size_of(type) == 8 && is_integer(type) && fits_half(operands[0]) &&
        fits_half(operands[1]))
      return format_text("weft_v_multiply_halves((vu64){}, (vu64){})", operand(0), operand(1));

    // Only a count that is a scalar has an instruction for lanes of every size.
    if ((primitive == Primitive::shift_left || primitive == Primitive::shift_right) && !is_vector(operands[1])) {
      const std::string count = format_text("({}){}", name_of(unsigned_like(type)), value(operands[1]));
      const bool is_left = primitive == Primitive::shift_left;
      std::string shifted =
          format_text("({0}){1} {2} (int)({3} < {4} ? {3} : {4} - 1)", is_left ? as_unsigned : register_of(type),
                      operand(0), is_left ? "<<" : ">>", count, width_of(type));
      if (!is_left && is_signed(type)) return shifted;
      return wrapped(type, format_text("({})({}) & ({})-({} < {})", integer_register(type, true), shifted,
                                       name_of(integer_type(size_of(lane_type(type)), true)), count, width_of(type)));
    }
    // A spelling that has only operators serves vectors as it stands. Any other goes lane by lane.
    const bool calls = pattern.find("weft_") != std::string_view::npos || pattern.find("{e}") != std::string_view::npos;
    if (calls || (primitive == Primitive::rotl && size_of(type) < shape_.lane_bytes)) {
      const auto in_lane = [&](char letter) {
        if (letter < '0' || letter > '2') return placeholder(letter, type);
        const Id id = operands.begin()[letter - '0'];
        return is_vector(id) ? format_text("({}){}[k]", name_of(type_of(id)), part(id, number, type)) : value(id);
      };
      return format_text("WEFT_EACH({}, {})",
                         instruction.type == type ? register_of(type) : integer_register(type, true),
                         fill_pattern(pattern, in_lane));
    }
    // A mask's true is the greater value only without its sign.
    const bool orders_masks = type == ScalarType::boolean && (is_extreme(primitive) || primitive == Primitive::less ||
                                                              primitive == Primitive::less_equal);
    const std::string text = fill_pattern(pattern, [&](char letter) {
      if (letter >= '0' && letter <= '2') return (orders_masks ? "(" + as_unsigned + ")" : "") + operand(letter - '0');
      return letter == 'T'                    ? register_of(type)
             : letter == 'U' || letter == 'N' ? as_unsigned
             : letter == '!'                  ? "~"
                                              : placeholder(letter, type);
    });
    const bool may_overflow = row.domain == PrimitiveRow::Domain::number || primitive == Primitive::shift_left ||
                              primitive == Primitive::not_bits;
    return may_overflow ? wrapped(type, text) : text;
  }
};

}  // namespace weft::inline WEFT_ABI::detail
