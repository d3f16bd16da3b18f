// Defines the builders of scalars.hpp.
#pragma once

#include "weft/builders/scalars.hpp"
#include "weft/core/arithmetic.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Narrows a double so that rounding the float again, to 16 bits, is the same as rounding the double once.
inline NodeRef round_to_odd(const NodeRef& wide) {
  const NodeRef narrow = make_convert(ScalarType::f32, wide);
  const NodeRef back = magnitude(make_convert(ScalarType::f64, narrow));
  const NodeRef above = make_convert(ScalarType::i32, magnitude(wide) < back);
  const NodeRef below = make_convert(ScalarType::i32, back < magnitude(wide));
  return make_surrogate(make_reinterpret(ScalarType::f32, (signed_bits(narrow) - above) | above | below), narrow);
}

/// A 64-bit integer that a double holds exactly, and that rounds to 16 bits as the given one does.
inline NodeRef with_sticky_bit(const NodeRef& integer) {
  const NodeRef low = integer & constant_like(integer, 0x7ff);
  const NodeRef is_exact = make_primitive(Primitive::abs, {integer}) >> constant_like(integer, 53);
  return make_cond(equals(is_exact, 0) | equals(low, 0), integer, (integer ^ low) | constant_like(integer, 0x800));
}

/// The product of 16-bit floats is exact in double, and so is the sum, unless one term is far smaller. If that is the
/// addend, only its sign matters, to break a tie, so it is raised to where the sum keeps it.
inline NodeRef short_fma(const NodeList& operands) {
  const auto wide = [&](std::size_t k) { return make_convert(ScalarType::f64, operands[k]); };
  const NodeRef product = wide(0) * wide(1);
  const NodeRef least = magnitude(product) * constant_like(product, 0x1p-28);
  const NodeRef is_lost = ~equals(wide(2), 0) & (magnitude(wide(2)) < least) & is_finite(product);
  const NodeRef addend = make_cond(is_lost, make_primitive(Primitive::copysign, {least, wide(2)}), wide(2));
  return make_convert(operands[0]->type, product + make_surrogate(addend, wide(2)));
}

/// `a / b` may round up to a whole number, and then the exact residual has the wrong sign.
inline NodeRef floor_quotient_of_floats(const NodeRef& a, const NodeRef& b) {
  const NodeRef guess = make_primitive(Primitive::floor, {a / b});
  const NodeRef residual = make_cond(equals(guess, 0), a, make_primitive(Primitive::fma, {-guess, b, a}));
  const NodeRef is_over = make_cond(is_negative(b), constant_like(a, 0) < residual, is_negative(residual));
  return make_cond(is_finite(a) | equals(b, 0), make_cond(is_over, guess + -1, guess),
                   make_constant(a->type, nan_of(a->type)));
}

/// The value of an exponent that is fixed already, or else 0.
inline double fixed_power(const NodeRef& exponent) {
  const std::optional<Bits> fixed = exponent->assertions ? std::nullopt : fixed_value(*exponent.get());
  return fixed ? to_double(exponent->type, *fixed) : 0;
}

WEFT_API NodeList multiplied_out(const NodeRef& exponent, FunctionRef<NodeList(bool)> base,
                                 FunctionRef<NodeList(const NodeList&, const NodeList&)> multiply) {
  const double power = fixed_power(exponent);
  if (!(power >= -3 && power <= 7) || power == 0 || power != static_cast<int>(power)) return {};
  NodeList product;
  NodeList square = base(power < 0);
  for (int bits = std::abs(static_cast<int>(power)); bits != 0; bits /= 2, square = multiply(square, square)) {
    if (bits % 2 == 1) product = product.empty() ? square : multiply(product, square);
  }
  return product;
}

/// `base` to a power that is a small whole number or a half, without `pow`; or else null. No intermediate value
/// overflows or underflows unless the result does, and the error stays below 6 units in the last place.
inline NodeRef simple_power(const NodeRef& base, const NodeRef& exponent) {
  if (fixed_power(exponent) == 0.5) {
    const NodeRef infinity = make_constant(base->type, infinity_of(base->type));
    const NodeRef root = make_primitive(Primitive::sqrt, {base});
    return make_surrogate(make_cond(equals(magnitude(base), infinity), infinity, magnitude(root)), root);
  }
  const NodeList product = multiplied_out(
      exponent, [&](bool is_inverted) { return NodeList{is_inverted ? constant_like(base, 1) / base : base}; },
      [](const NodeList& a, const NodeList& b) { return NodeList{a[0] * b[0]}; });
  return product.empty() ? NodeRef() : product.front();
}

WEFT_API NodeRef in_float(const NodeList& operands, FunctionRef<NodeRef(const NodeList&)> function) {
  const ScalarType type = type_of(operands[0]);
  if (!is_short_float(type)) return function(operands);
  NodeList wide;
  for (const NodeRef& operand : operands) wide.push_back(make_convert(ScalarType::f32, operand));
  return make_convert(type, function(wide));
}

WEFT_API NodeRef value_or_zero(const AssignableNode& variable, ScalarType type) {
  NodeRef value = variable.get();
  return value ? value : make_constant(type, 0);
}

WEFT_API ScalarType type_of(const NodeRef& value) {
  if (!value) throw_error<LifetimeError>("an expression was used after it was moved from");
  return value->type;
}

WEFT_API Fields types_of(const NodeList& values) {
  Fields types;
  types.reserve(values.size());
  for (const NodeRef& value : values) types.push_back(type_of(value));
  return types;
}

WEFT_API NodeList joined(NodeList first, const NodeList& second) {
  first.append(second);
  return first;
}

WEFT_API NodeRef make_cond(const NodeRef& test, const NodeRef& a, const NodeRef& b) {
  return make_node({Op::cond, type_of(a)}, {test, a, b});
}

WEFT_API NodeList make_cond(const NodeRef& test, NodeList a, const NodeList& b) {
  for (std::size_t k = 0; k != a.size(); ++k) a[k] = make_cond(test, a[k], b[k]);
  return a;
}

WEFT_API NodeRef make_reinterpret(ScalarType type, const NodeRef& value) {
  return type_of(value) == type ? value : make_node({Op::reinterpret, type}, {value});
}

WEFT_API NodeRef make_convert(ScalarType type, const NodeRef& value) {
  const ScalarType from = type_of(value);
  if (from == type) return value;
  if (from != ScalarType::f32 && type != ScalarType::f32) {
    if (is_short_float(type) && size_of(from) > 2) {
      const bool rounds_twice = type == ScalarType::bf16 && is_integer(from) && size_of(from) == 8;
      return make_convert(type,
                          round_to_odd(make_convert(ScalarType::f64, rounds_twice ? with_sticky_bit(value) : value)));
    }
    if (is_short_float(type) || is_short_float(from)) return make_convert(type, make_convert(ScalarType::f32, value));
  }
  return make_node({Op::convert, type}, {value});
}

WEFT_API NodeRef constant_like(const NodeRef& other, double value) {
  const ScalarType type = type_of(other);
  if (type == ScalarType::f64) return make_constant(type, to_bits(value));
  if (is_floating(type)) return make_convert(type, make_constant(ScalarType::f32, to_bits(static_cast<float>(value))));
  return make_constant(type, normalize(type, to_bits(static_cast<std::int64_t>(value))));
}

WEFT_API NodeRef make_primitive(Primitive primitive, NodeList operands) {
  const ScalarType type = type_of(operands[0]);
  if (primitive == Primitive::fma && is_short_float(type)) return short_fma(operands);
  const ScalarType computed = is_short_float(type) ? ScalarType::f32 : type;
  for (NodeRef& operand : operands) {
    if (is_short_float(type_of(operand))) operand = make_convert(computed, operand);
  }
  if (const NodeRef power = primitive == Primitive::pow ? simple_power(operands[0], operands[1]) : NodeRef())
    return make_convert(type, power);
  const PrimitiveRow& row = row_of(primitive);
  return make_convert(
      row.result_for(type),
      make_node({Op::primitive, row.result_for(computed), static_cast<std::uint32_t>(primitive)}, std::move(operands)));
}

WEFT_API NodeRef is_inside(const NodeRef& index, const NodeRef& extent) {
  return make_primitive(Primitive::inside, {index, extent});
}

WEFT_API NodeRef all_equal(const NodeList& a, const NodeList& b) {
  if (a.empty()) return make_bool(true);
  NodeRef same = equals(a[0], b[0]);
  for (std::size_t k = 1; k != a.size(); ++k) same = same & equals(a[k], b[k]);
  return same;
}

WEFT_API NodeRef lexicographic(Primitive last, const NodeList& a, const NodeList& b) {
  NodeRef result = make_primitive(last, {a.back(), b.back()});
  for (std::size_t k = a.size() - 1; k-- > 0;) result = (a[k] < b[k]) | (equals(a[k], b[k]) & result);
  return result;
}

WEFT_API NodeRef make_fail(FaultKind kind, Location where, const NodeList& first, const NodeList& second) {
  return make_fail_at(kind, make_host_value(ScalarType::i64, site_number(where)), first, second);
}

WEFT_API NodeRef make_fail_at(FaultKind kind, const NodeRef& site, const NodeList& first, const NodeList& second) {
  const FaultCode code{kind, static_cast<std::uint8_t>(first.size()), static_cast<std::uint8_t>(second.size())};
  NodeList operands{site};
  for (const NodeRef& value : joined(first, second)) operands.push_back(make_convert(ScalarType::i64, value));
  return make_node({Op::fail, ScalarType::boolean, code.packed()}, std::move(operands));
}

WEFT_API NodeRef checked(const NodeRef& ok, const NodeRef& value, const NodeRef& fail) {
  return make_cond(ok, value, make_convert(type_of(value), fail));
}

WEFT_API NodeList make_pick(const SmallVector<NodeList>& items, const NodeRef& index, Location where) {
  NodeList picked = items.front();
  for (std::size_t k = 1; k != items.size(); ++k)
    picked = make_cond(equals(index, static_cast<int>(k)), items[k], picked);
  const NodeRef count = make_index_constant(static_cast<std::int64_t>(items.size()));
  const NodeRef inside = is_inside(index, count);
  const NodeRef fail = make_fail(FaultKind::index, where, {index}, {count});
  for (NodeRef& value : picked) value = checked(inside, value, fail);
  return picked;
}

WEFT_API std::optional<Bits> fixed_value(const Node& node, int depth) {
  if (node.op == Op::constant || (node.op == Op::host_value && !node.source)) return node.bits;
  if (depth == 0 || (node.op != Op::alias && node.op != Op::convert && node.op != Op::primitive)) return std::nullopt;
  const ScalarType from = node.operands.front()->type;
  if (node.op == Op::primitive && is_floating(from)) return std::nullopt;
  const std::optional<Bits> first = fixed_value(*node.operands.front().get(), depth - 1);
  const std::optional<Bits> last =
      node.operands.size() == 1 ? first : fixed_value(*node.operands.back().get(), depth - 1);
  if (!first || !last) return std::nullopt;
  return node.op == Op::primitive ? apply_primitive(node.primitive(), from, *first, *last)
                                  : convert_scalar(node.type, from, *first);
}

WEFT_API NodeRef make_division(Division kind, const NodeRef& a, const NodeRef& b, Location where) {
  const ScalarType type = type_of(a);
  if (is_floating(type) && kind == Division::floor_quotient)
    return in_float({a, b}, [](const NodeList& x) { return floor_quotient_of_floats(x[0], x[1]); });
  const NodeRef rest = make_primitive(Primitive::modulo, {a, b});
  const auto rounded_up = [&] { return ~equals(rest, 0) & (is_negative(rest) ^ is_negative(b)); };
  NodeRef value;
  switch (kind) {
    case Division::quotient: value = a / b; break;
    case Division::remainder: value = rest; break;
    case Division::floor_remainder:
      value = is_floating(type) ? make_cond(rounded_up(), rest + b,
                                            make_surrogate(make_primitive(Primitive::copysign, {rest, b}), rest))
                                : make_primitive(Primitive::floor_modulo, {a, b});
      break;
    case Division::floor_quotient: value = a / b - make_convert(type, rounded_up()); break;
  }
  if (is_floating(type) || fixed_value(*b.get()).value_or(0) != 0) return value;
  const FaultKind fault = type == ScalarType::u64 ? FaultKind::unsigned_division : FaultKind::division;
  return checked(make_primitive(Primitive::not_equal, {b, constant_like(b, 0)}), value, make_fail(fault, where, {a}));
}

WEFT_API NodeRef make_shift(Primitive shift, const NodeRef& value, const NodeRef& count) {
  const ScalarType type = type_of(value);
  if (shift == Primitive::rotl || size_of(type_of(count)) <= size_of(type))
    return make_primitive(shift, {value, make_convert(type, count)});
  const NodeRef wide = make_convert(unsigned_like(count->type), count);
  return make_primitive(shift, {value, make_convert(type, minimum_of(wide, constant_like(wide, 64)))});
}

WEFT_API NodeRef make_signum(const NodeRef& a) {
  return make_cond(constant_like(a, 0) < a, constant_like(a, 1),
                   make_cond(is_negative(a), constant_like(a, -1), make_surrogate(a, {})));
}

WEFT_API NodeRef make_nextafter(const NodeRef& from, const NodeRef& to) {
  const NodeRef bits = signed_bits(from);
  const NodeRef away = equals(from < to, constant_like(from, 0) < from);
  const NodeRef smallest = (signed_bits(to) & make_constant(bits->type, lowest_of(bits->type))) + 1;
  const NodeRef next =
      make_reinterpret(from->type, make_cond(equals(from, 0), smallest, make_cond(away, bits + 1, bits + -1)));
  return make_surrogate(make_cond(is_nan(from) | is_nan(to), from + to, make_cond(equals(from, to), to, next)), from);
}

WEFT_API NodeRef make_order_key(const NodeRef& a, bool descending, NanPlace nan) {
  if (!is_floating(type_of(a))) return descending ? ~a : a;
  const NodeRef bits = signed_bits(a);
  const NodeRef flipped = bits ^ make_constant(bits->type, highest_of(bits->type));
  // Read as unsigned, the bits of negative numbers are in descending order already, which saves an inversion.
  const NodeRef key = descending ? make_convert(unsigned_like(bits->type), make_cond(is_negative(bits), bits, flipped))
                                 : make_cond(is_negative(bits), flipped, bits);
  return make_cond(is_nan(a), make_constant(key->type, (nan == NanPlace::first ? lowest_of : highest_of)(key->type)),
                   key);
}

WEFT_API NodeList make_loop(const NodeList& initial, ScalarFunction test, ScalarFunction step) {
  const Binder binder = fresh_binder();
  const NodeRef state = make_node({Op::state}, {}, binder);
  const auto project = [&](Op op, const NodeRef& from) {
    NodeList values;
    for (const NodeRef& value : initial)
      values.push_back(make_node({op, type_of(value), static_cast<std::uint32_t>(values.size())}, {from}));
    return values;
  };
  const NodeList variables = project(Op::variable, state);
  NodeList results = project(
      Op::loop_result, make_node({.op = Op::loop, .extension = loop_extension()},
                                 {state, make_list(initial), test(variables)[0], make_list(step(variables))}, binder));
  return kernel_observer != nullptr ? kernel_observer->close_scalar_loop(std::move(results)) : results;
}

WEFT_API NodeRef bisect(const NodeRef& low, const NodeRef& high, FunctionRef<NodeRef(const NodeRef&)> passed) {
  const auto halve = [&](const NodeList& range) {
    const NodeRef middle = (range[0] + range[1]) >> make_index_constant(1);
    return make_cond(passed(middle), NodeList{middle + 1, range[1]}, {range[0], middle});
  };
  return make_loop(
      {low, high}, [](const NodeList& range) { return NodeList{range[0] < range[1]}; }, halve)[0];
}

// It compares bits, since a program that is built with -ffast-math may assume that no number is infinite.
WEFT_API Bits fit_floating(ScalarType type, Bits rounded, double value) {
  const Bits given = to_bits(value) & ~(Bits{1} << 63);
  const Bits kept = rounded & ~(Bits{1} << (width_of(type) - 1));
  if (given != 0 && given < infinity_of(ScalarType::f64) && (kept == 0 || kept == infinity_of(type))) {
    throw_error<ArithmeticError>(
        "the number {} would be {} in the expression's type, {}; cast the expression to a wider type{}", value,
        kept == 0 ? "0" : "infinite", name_of(type), site_suffix(site_number(traced_line)));
  }
  return rounded;
}

WEFT_API Bits fit_bits(ScalarType type, Bits bits, bool is_negative) {
  if (is_negative ? !is_signed(type) || bits < lowest_of(type) : bits > highest_of(type)) {
    throw_error<ArithmeticError>("the number {}{} is out of range for the expression's type, {}",
                                 is_negative ? "-" : "", is_negative ? 0 - bits : bits, name_of(type));
  }
  return bits;
}

}  // namespace weft::inline WEFT_ABI::detail
