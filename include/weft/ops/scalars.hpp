// Builds scalar nodes. Operations that the IR does not have are spelled out here, once for every device.
#pragma once

#include <fmt/format.h>

#include <functional>
#include <utility>

#include "weft/core/fault.hpp"
#include "weft/ir/node.hpp"

namespace weft::inline WEFT_ABI::detail {

inline NodeRef make_list(NodeList items) { return make_node({Op::list}, std::move(items)); }
inline NodeRef make_constant(ScalarType type, Bits bits) { return make_node({Op::constant, type, 0, bits}, {}); }
inline NodeRef make_literal(ScalarType type, Bits bits) { return make_node({Op::literal, type, 0, bits}, {}); }
inline NodeRef make_index_constant(std::int64_t value) { return make_constant(ScalarType::i64, to_bits(value)); }
inline NodeRef make_bool(bool value) { return make_constant(ScalarType::boolean, to_bits(value)); }

inline ScalarType type_of(const NodeRef& value) {
  if (!value) throw LifetimeError("an expression was used after it was moved from");
  return value->type;
}

inline Fields types_of(const NodeList& values) {
  Fields types;
  types.reserve(values.size());
  for (const NodeRef& value : values) types.push_back(type_of(value));
  return types;
}

inline NodeList joined(NodeList first, const NodeList& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

inline NodeRef make_cond(const NodeRef& test, const NodeRef& a, const NodeRef& b) {
  return make_node({Op::cond, type_of(a)}, {test, a, b});
}

inline NodeList make_cond(const NodeRef& test, NodeList a, const NodeList& b) {
  for (std::size_t k = 0; k != a.size(); ++k) a[k] = make_cond(test, a[k], b[k]);
  return a;
}

inline NodeRef make_reinterpret(ScalarType type, const NodeRef& value) {
  return type_of(value) == type ? value : make_node({Op::reinterpret, type}, {value});
}

inline NodeRef make_convert(ScalarType type, const NodeRef& value);

/// A small number as a constant of any type.
inline NodeRef constant_like(const NodeRef& other, double value) {
  const ScalarType type = type_of(other);
  if (type == ScalarType::f64) return make_constant(type, to_bits(value));
  if (is_floating(type)) return make_convert(type, make_constant(ScalarType::f32, to_bits(static_cast<float>(value))));
  return make_constant(type, normalize(type, to_bits(static_cast<std::int64_t>(value))));
}

/// 16-bit floats compute as float, and round after each operation.
inline NodeRef make_primitive(Primitive primitive, NodeList operands) {
  const ScalarType type = type_of(operands[0]);
  const ScalarType computed = is_short_float(type) ? ScalarType::f32 : type;
  for (NodeRef& operand : operands) {
    if (is_short_float(type_of(operand))) operand = make_convert(computed, operand);
  }
  const PrimitiveRow& row = row_of(primitive);
  return make_convert(
      row.result_for(type),
      make_node({Op::primitive, row.result_for(computed), static_cast<std::uint32_t>(primitive)}, std::move(operands)));
}

inline NodeRef operator+(const NodeRef& a, const NodeRef& b) { return make_primitive(Primitive::add, {a, b}); }
inline NodeRef operator-(const NodeRef& a, const NodeRef& b) { return make_primitive(Primitive::subtract, {a, b}); }
inline NodeRef operator*(const NodeRef& a, const NodeRef& b) { return make_primitive(Primitive::multiply, {a, b}); }
inline NodeRef operator/(const NodeRef& a, const NodeRef& b) { return make_primitive(Primitive::divide, {a, b}); }
inline NodeRef operator<(const NodeRef& a, const NodeRef& b) { return make_primitive(Primitive::less, {a, b}); }
inline NodeRef operator<=(const NodeRef& a, const NodeRef& b) { return make_primitive(Primitive::less_equal, {a, b}); }
inline NodeRef operator&(const NodeRef& a, const NodeRef& b) { return make_primitive(Primitive::and_bits, {a, b}); }
inline NodeRef operator|(const NodeRef& a, const NodeRef& b) { return make_primitive(Primitive::or_bits, {a, b}); }
inline NodeRef operator^(const NodeRef& a, const NodeRef& b) { return make_primitive(Primitive::xor_bits, {a, b}); }
inline NodeRef operator<<(const NodeRef& a, const NodeRef& b) { return make_primitive(Primitive::shift_left, {a, b}); }
inline NodeRef operator>>(const NodeRef& a, const NodeRef& b) { return make_primitive(Primitive::shift_right, {a, b}); }
inline NodeRef minimum_of(const NodeRef& a, const NodeRef& b) { return make_primitive(Primitive::min, {a, b}); }
inline NodeRef maximum_of(const NodeRef& a, const NodeRef& b) { return make_primitive(Primitive::max, {a, b}); }
inline NodeRef operator~(const NodeRef& a) { return make_primitive(Primitive::not_bits, {a}); }
inline NodeRef operator-(const NodeRef& a) { return make_primitive(Primitive::negate, {a}); }
inline NodeRef operator+(const NodeRef& a, int b) { return a + constant_like(a, b); }
inline NodeRef equals(const NodeRef& a, const NodeRef& b) { return make_primitive(Primitive::equal, {a, b}); }
inline NodeRef equals(const NodeRef& a, int b) { return equals(a, constant_like(a, b)); }
inline NodeRef is_negative(const NodeRef& a) { return a < constant_like(a, 0); }
inline NodeRef is_nan(const NodeRef& a) { return make_primitive(Primitive::not_equal, {a, a}); }
inline NodeRef is_inside(const NodeRef& index, const NodeRef& extent) {
  return make_primitive(Primitive::inside, {index, extent});
}
inline NodeRef magnitude(const NodeRef& a) { return make_primitive(Primitive::abs, {a}); }
inline NodeRef signed_bits(const NodeRef& a) { return make_reinterpret(integer_type(size_of(type_of(a)), true), a); }

inline NodeRef all_equal(const NodeList& a, const NodeList& b) {
  if (a.empty()) return make_bool(true);
  NodeRef same = equals(a[0], b[0]);
  for (std::size_t k = 1; k != a.size(); ++k) same = same & equals(a[k], b[k]);
  return same;
}

inline NodeRef lexicographic(Primitive last, const NodeList& a, const NodeList& b) {
  NodeRef result = make_primitive(last, {a.back(), b.back()});
  for (std::size_t k = a.size() - 1; k-- > 0;) result = (a[k] < b[k]) | (equals(a[k], b[k]) & result);
  return result;
}

/// Narrows a double so that rounding the float again, to 16 bits, is the same as rounding the double once.
inline NodeRef round_to_odd(const NodeRef& wide) {
  const NodeRef narrow = make_convert(ScalarType::f32, wide);
  const NodeRef back = magnitude(make_convert(ScalarType::f64, narrow));
  const NodeRef above = make_convert(ScalarType::i32, magnitude(wide) < back);
  const NodeRef below = make_convert(ScalarType::i32, back < magnitude(wide));
  return make_reinterpret(ScalarType::f32, (signed_bits(narrow) - above) | above | below);
}

/// In the IR, 16-bit floats convert only to and from float.
inline NodeRef make_convert(ScalarType type, const NodeRef& value) {
  const ScalarType from = type_of(value);
  if (from == type) return value;
  if (from != ScalarType::f32 && type != ScalarType::f32) {
    if (is_short_float(type) && size_of(from) > 2)
      return make_convert(type, round_to_odd(make_convert(ScalarType::f64, value)));
    if (is_short_float(type) || is_short_float(from)) return make_convert(type, make_convert(ScalarType::f32, value));
  }
  return make_node({Op::convert, type}, {value});
}

inline NodeRef make_fail(FaultKind kind, Location where, const NodeList& first = {}, const NodeList& second = {}) {
  const FaultCode code{kind, static_cast<std::uint8_t>(first.size()), static_cast<std::uint8_t>(second.size())};
  NodeList operands{make_literal(ScalarType::i64, Sites::number(where))};
  for (const NodeRef& value : joined(first, second)) operands.push_back(make_convert(ScalarType::i64, value));
  return make_node({Op::fail, ScalarType::boolean, code.packed()}, std::move(operands));
}

/// `value` where `ok` holds; elsewhere the fault, and zero in its place.
inline NodeRef checked(const NodeRef& ok, const NodeRef& value, const NodeRef& fail) {
  return make_cond(ok, value, make_convert(type_of(value), fail));
}

/// One of an array's checks.
inline NodeRef requirement(const NodeRef& ok, const NodeRef& fail) { return make_cond(ok, ok, fail); }

enum class Division : std::uint8_t { quotient, remainder, floor_quotient, floor_remainder };

inline NodeRef make_division(Division kind, const NodeRef& a, const NodeRef& b, Location where) {
  const ScalarType type = type_of(a);
  const NodeRef rest = make_primitive(Primitive::modulo, {a, b});
  const auto rounded_up = [&] { return ~equals(rest, 0) & (is_negative(rest) ^ is_negative(b)); };
  NodeRef value;
  switch (kind) {
    case Division::quotient: value = a / b; break;
    case Division::remainder: value = rest; break;
    case Division::floor_remainder: value = make_cond(rounded_up(), rest + b, rest); break;
    case Division::floor_quotient:
      value = (is_floating(type) ? make_primitive(Primitive::rint, {(a - rest) / b}) : a / b) -
              make_convert(type, rounded_up());
      if (is_floating(type)) value = make_cond(equals(b, 0), a / b, value);
      break;
  }
  if (is_floating(type) || (b->op == Op::constant && b->bits != 0)) return value;
  const FaultKind fault = type == ScalarType::u64 ? FaultKind::unsigned_division : FaultKind::division;
  return checked(make_primitive(Primitive::not_equal, {b, constant_like(b, 0)}), value, make_fail(fault, where, {a}));
}

/// The count may be of any integer type.
inline NodeRef make_shift(Primitive shift, const NodeRef& value, const NodeRef& count) {
  const ScalarType type = type_of(value);
  if (shift == Primitive::rotl || size_of(type_of(count)) <= size_of(type))
    return make_primitive(shift, {value, make_convert(type, count)});
  const NodeRef wide = make_convert(unsigned_like(count->type), count);
  return make_primitive(shift, {value, make_convert(type, minimum_of(wide, constant_like(wide, 64)))});
}

inline NodeRef make_signum(const NodeRef& a) {
  return make_cond(constant_like(a, 0) < a, constant_like(a, 1), make_cond(is_negative(a), constant_like(a, -1), a));
}

inline NodeRef make_countr_zero(const NodeRef& a) { return make_primitive(Primitive::popcount, {~a & (a + -1)}); }

inline NodeRef is_finite(const NodeRef& a) { return magnitude(a) < make_constant(type_of(a), infinity_of(type_of(a))); }

inline NodeRef make_nextafter(const NodeRef& from, const NodeRef& to) {
  const NodeRef bits = signed_bits(from);
  const NodeRef away = equals(from < to, constant_like(from, 0) < from);
  const NodeRef smallest = (signed_bits(to) & make_constant(bits->type, lowest_of(bits->type))) + 1;
  const NodeRef next =
      make_reinterpret(from->type, make_cond(equals(from, 0), smallest, make_cond(away, bits + 1, bits + -1)));
  return make_cond(is_nan(from) | is_nan(to), from + to, make_cond(equals(from, to), to, next));
}

/// An integer that orders as the values do, or in reverse. -0 is below +0, and NaN comes last either way.
inline NodeRef make_order_key(const NodeRef& a, bool descending) {
  if (!is_floating(type_of(a))) return descending ? ~a : a;
  const NodeRef bits = signed_bits(a);
  const NodeRef highest = make_constant(bits->type, highest_of(bits->type));
  const NodeRef key = make_cond(is_negative(bits), bits ^ highest, bits);
  return make_cond(is_nan(a), highest, descending ? ~key : key);
}

using ScalarFunction = std::function<NodeList(const NodeList&)>;

inline NodeList make_loop(const NodeList& initial, const ScalarFunction& test, const ScalarFunction& step) {
  const Binder binder = fresh_binder();
  const NodeRef state = make_node({Op::state}, {}, binder);
  const auto project = [&](Op op, const NodeRef& from) {
    NodeList values;
    for (const NodeRef& value : initial)
      values.push_back(make_node({op, type_of(value), static_cast<std::uint32_t>(values.size())}, {from}));
    return values;
  };
  const NodeList variables = project(Op::variable, state);
  return project(
      Op::loop_result,
      make_node({Op::loop}, {state, make_list(initial), test(variables)[0], make_list(step(variables))}, binder));
}

/// The first position from `low` up to `high` at which `passed` is false, or `high`. It must be true before that only.
inline NodeRef bisect(const NodeRef& low, const NodeRef& high, const std::function<NodeRef(const NodeRef&)>& passed) {
  const auto halve = [&](const NodeList& range) {
    const NodeRef middle = (range[0] + range[1]) >> make_index_constant(1);
    return make_cond(passed(middle), NodeList{middle + 1, range[1]}, {range[0], middle});
  };
  return make_loop(
      {low, high}, [](const NodeList& range) { return NodeList{range[0] < range[1]}; }, halve)[0];
}

/// A host integer as a value of `type`, which must be able to hold it.
template <std::integral T>
Bits fit_integer(ScalarType type, T value) {
  const auto bits = static_cast<Bits>(value);
  const bool negative = std::is_signed_v<T> && static_cast<std::int64_t>(bits) < 0;
  if (negative ? !is_signed(type) || bits < lowest_of(type) : bits > highest_of(type)) {
    throw ArithmeticError(
        fmt::format("the number {} is out of range for the expression's type, {}", +value, name_of(type)));
  }
  return bits;
}

}  // namespace weft::inline WEFT_ABI::detail
