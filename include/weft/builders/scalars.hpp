// Builds scalar nodes. Operations that the IR does not have are spelled out here, once for every device.
#pragma once

#include <optional>
#include <utility>

#include "weft/builders/assignable.hpp"
#include "weft/core/fault.hpp"
#include "weft/core/function_ref.hpp"
#include "weft/ir/node.hpp"

namespace weft::inline WEFT_ABI::detail {

inline NodeRef make_list(NodeList items) { return make_node({Op::list}, std::move(items)); }
inline NodeRef make_constant(ScalarType type, Bits bits) { return make_node({Op::constant, type, 0, bits}, {}); }
inline NodeRef make_host_value(ScalarType type, Bits bits) { return make_node({Op::host_value, type, 0, bits}, {}); }
inline NodeRef make_index_constant(std::int64_t value) { return make_constant(ScalarType::i64, to_bits(value)); }
inline NodeRef make_bool(bool value) { return make_constant(ScalarType::boolean, to_bits(value)); }

WEFT_API NodeRef value_or_zero(const AssignableNode& variable, ScalarType type);

WEFT_API ScalarType type_of(const NodeRef& value);

WEFT_API Fields types_of(const NodeList& values);

WEFT_API NodeList joined(NodeList first, const NodeList& second);

WEFT_API NodeRef make_cond(const NodeRef& test, const NodeRef& a, const NodeRef& b);

WEFT_API NodeList make_cond(const NodeRef& test, NodeList a, const NodeList& b);

/// `value`, which is differentiated as `like` is, or as a constant if that is null. A formula that treats special
/// points apart has the wrong derivative there, and so names the plain one, which is never computed.
inline NodeRef make_surrogate(const NodeRef& value, const NodeRef& like) {
  return make_node({Op::alias, type_of(value), alias_is_surrogate}, like ? NodeList{value, like} : NodeList{value});
}

inline NodeList as_constants(NodeList values) {
  for (NodeRef& value : values) value = is_floating(type_of(value)) ? make_surrogate(value, {}) : value;
  return values;
}

WEFT_API NodeRef make_reinterpret(ScalarType type, const NodeRef& value);

/// In the IR, 16-bit floats convert only to and from float.
WEFT_API NodeRef make_convert(ScalarType type, const NodeRef& value);

/// A small number as a constant of any type.
WEFT_API NodeRef constant_like(const NodeRef& other, double value);

/// 16-bit floats compute as float, and round after each operation.
WEFT_API NodeRef make_primitive(Primitive primitive, NodeList operands);

/// A power by repeated squaring, if `exponent` is fixed, whole, not 0 and from -3 to 7; or else nothing. `base` gives
/// the base, or its reciprocal if it is told to.
WEFT_API NodeList multiplied_out(const NodeRef& exponent, FunctionRef<NodeList(bool is_inverted)> base,
                                 FunctionRef<NodeList(const NodeList&, const NodeList&)> multiply);

/// Applies a function of several steps so that 16-bit floats round only once, at its end.
WEFT_API NodeRef in_float(const NodeList& operands, FunctionRef<NodeRef(const NodeList&)> function);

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
/// These two skip NaN.
inline NodeRef fmin_of(const NodeRef& a, const NodeRef& b) {
  return make_primitive(is_floating(type_of(a)) ? Primitive::fmin : Primitive::min, {a, b});
}
inline NodeRef fmax_of(const NodeRef& a, const NodeRef& b) {
  return make_primitive(is_floating(type_of(a)) ? Primitive::fmax : Primitive::max, {a, b});
}
inline NodeRef operator~(const NodeRef& a) { return make_primitive(Primitive::not_bits, {a}); }
inline NodeRef operator-(const NodeRef& a) { return make_primitive(Primitive::negate, {a}); }
inline NodeRef operator+(const NodeRef& a, int b) { return a + constant_like(a, b); }
inline NodeRef equals(const NodeRef& a, const NodeRef& b) { return make_primitive(Primitive::equal, {a, b}); }
inline NodeRef equals(const NodeRef& a, int b) { return equals(a, constant_like(a, b)); }
inline NodeRef is_negative(const NodeRef& a) { return a < constant_like(a, 0); }
inline NodeRef is_nan(const NodeRef& a) { return make_primitive(Primitive::not_equal, {a, a}); }
WEFT_API NodeRef is_inside(const NodeRef& index, const NodeRef& extent);
inline NodeRef magnitude(const NodeRef& a) { return make_primitive(Primitive::abs, {a}); }
inline NodeRef signed_bits(const NodeRef& a) { return make_reinterpret(integer_type(size_of(type_of(a)), true), a); }

WEFT_API NodeRef all_equal(const NodeList& a, const NodeList& b);

WEFT_API NodeRef lexicographic(Primitive last, const NodeList& a, const NodeList& b);

WEFT_API NodeRef make_fail(FaultKind kind, Location where, const NodeList& first = {}, const NodeList& second = {});

/// The same, for a site that is a host value already.
WEFT_API NodeRef make_fail_at(FaultKind kind, const NodeRef& site, const NodeList& first = {},
                              const NodeList& second = {});

/// `value` where `ok` holds; elsewhere the fault, and zero in its place.
WEFT_API NodeRef checked(const NodeRef& ok, const NodeRef& value, const NodeRef& fail);

/// One of an array's checks.
inline NodeRef requirement(const NodeRef& ok, const NodeRef& fail) { return make_cond(ok, ok, fail); }

/// The one of `items` at `index`, which is checked.
WEFT_API NodeList make_pick(const SmallVector<NodeList>& items, const NodeRef& index, Location where);

/// The value of a scalar that is a few operations on numbers which are fixed already, or else nothing.
WEFT_API std::optional<Bits> fixed_value(const Node& node, int depth = 8);

enum class Division : std::uint8_t { quotient, remainder, floor_quotient, floor_remainder };

WEFT_API NodeRef make_division(Division kind, const NodeRef& a, const NodeRef& b, Location where);

/// The count may be of any integer type.
WEFT_API NodeRef make_shift(Primitive shift, const NodeRef& value, const NodeRef& count);

WEFT_API NodeRef make_signum(const NodeRef& a);

inline NodeRef make_countr_zero(const NodeRef& a) { return make_primitive(Primitive::popcount, {~a & (a + -1)}); }

inline NodeRef is_finite(const NodeRef& a) { return magnitude(a) < make_constant(type_of(a), infinity_of(type_of(a))); }

WEFT_API NodeRef make_nextafter(const NodeRef& from, const NodeRef& to);

enum class NanPlace : std::uint8_t { first, last };

/// An integer that orders as the values do, or in reverse. -0 is below +0, and NaN has its place either way.
WEFT_API NodeRef make_order_key(const NodeRef& a, bool descending, NanPlace nan);

using ScalarFunction = FunctionRef<NodeList(const NodeList&)>;

WEFT_API NodeList make_loop(const NodeList& initial, ScalarFunction test, ScalarFunction step);

/// The first position from `low` up to `high` at which `passed` is false, or `high`. It must be true before that only.
WEFT_API NodeRef bisect(const NodeRef& low, const NodeRef& high, FunctionRef<NodeRef(const NodeRef&)> passed);

WEFT_API Bits fit_bits(ScalarType type, Bits bits, bool is_negative);

/// `rounded`, which is the host number `value` as a floating `type`. The rounding must not have made it 0 or infinite.
WEFT_API Bits fit_floating(ScalarType type, Bits rounded, double value);

/// A host integer as a value of `type`, which must be able to hold it.
template <std::integral T>
Bits fit_integer(ScalarType type, T value) {
  return fit_bits(type, static_cast<Bits>(value), std::is_signed_v<T> && static_cast<std::int64_t>(value) < 0);
}

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/builders/scalars.ipp"
#endif
