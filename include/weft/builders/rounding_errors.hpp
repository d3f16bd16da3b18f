// Running error analysis: beside each scalar of a function, a scalar that says how far rounding may have moved it.
#pragma once

#include <cmath>

#include "weft/builders/scalars.hpp"
#include "weft/core/key_map.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The error of a float is a bound, in a type of at least 32 bits. That of any other scalar is a bool: whether rounding
/// may have changed it. A scalar that has not been added is exact. Bounds are generous and of the first order, and may
/// be infinite or NaN. An error is evaluated under the same guards as its scalar.
class RoundingErrors {
 public:
  /// The operands of `value` that are not exact must have been added.
  void add(const NodeRef& value) {
    if (NodeRef error = error_from_operands(value)) errors_[value.get()] = {value, std::move(error)};
  }

  /// Whether two scalars differ by more than rounding can explain. A float that has overflowed explains anything.
  [[nodiscard]] NodeRef differ(const NodeRef& a, const NodeRef& b) const {
    if (!is_floating(a->type)) return make_cond(equals(a, b), make_bool(false), ~(error_or_zero(a) | error_or_zero(b)));
    const NodeRef gap = magnitude(wide(a) - wide(b));
    // The first test spares the host most bounds, since it evaluates lazily.
    return make_cond(gap <= own_rounding(a, 4), make_bool(false), error_or_zero(a) + error_or_zero(b) < gap);
  }

 private:
  struct Entry {
    NodeRef value, error;  // The value is held so that no other node takes its address.
  };

  static NodeRef wide(const NodeRef& a) { return is_short_float(a->type) ? make_convert(ScalarType::f32, a) : a; }

  /// So many units of roundoff, and what underflow may lose.
  static NodeRef own_rounding(const NodeRef& value, double units) {
    const ScalarType type = value->type;
    const int digits = type == ScalarType::f64 ? 53 : type == ScalarType::f32 ? 24 : type == ScalarType::f16 ? 11 : 8;
    const double smallest = type == ScalarType::f64 ? 0x1p-1022 : type == ScalarType::f16 ? 0x1p-24 : 0x1p-126;
    const NodeRef size = magnitude(wide(value));
    return size * constant_like(size, std::ldexp(units, -digits)) + constant_like(size, smallest);
  }

  [[nodiscard]] NodeRef error_of(const NodeRef& value) const {
    const Entry* const known = errors_.find(value.get());
    return known != nullptr ? known->error : NodeRef();
  }

  [[nodiscard]] NodeRef error_or_zero(const NodeRef& value) const {
    const NodeRef error = error_of(value);
    return error ? error : is_floating(value->type) ? constant_like(wide(value), 0) : make_bool(false);
  }

  /// Either may be null.
  static NodeRef both(const NodeRef& a, const NodeRef& b) {
    if (!a || !b) return a ? a : b;
    return is_floating(a->type) ? a + b : a | b;
  }

  /// The error of `value` that follows from a discrete operand's.
  static NodeRef from_doubt(const NodeRef& value, const NodeRef& doubt) {
    if (!doubt || !is_floating(value->type)) return doubt;
    const ScalarType type = wide(value)->type;
    return make_cond(doubt, make_constant(type, infinity_of(type)), make_constant(type, 0));
  }

  [[nodiscard]] NodeRef error_from_operands(const NodeRef& value) const {
    const NodeList& in = value->operands;
    const bool is_float = is_floating(value->type);
    if (!is_scalar(value->op) || value->op == Op::fail) return {};
    if (value->op == Op::alias) return error_of(in.front());
    // Nothing is known of what happens within a loop.
    if (value->op == Op::loop_result)
      return is_float ? own_rounding(value, is_short_float(value->type) ? 32 : 0x1p14) : NodeRef();
    if (value->op == Op::cond) {
      const bool is_exact = !error_of(in[1]) && !error_of(in[2]);
      return both(from_doubt(value, error_of(in[0])),
                  is_exact ? NodeRef() : make_cond(in[0], error_or_zero(in[1]), error_or_zero(in[2])));
    }
    NodeRef error;
    for (std::size_t k = 0; k != in.size(); ++k) {
      if (const NodeRef given = error_of(in[k]))
        error = both(error, is_floating(in[k]->type) ? propagated(value, k, given) : from_doubt(value, given));
    }
    const int units = is_float ? units_of_roundoff(*value.get()) : 0;
    return units != 0 ? both(error, own_rounding(value, units)) : error;
  }

  /// Several times what a device may be off by.
  static int units_of_roundoff(const Node& node) {
    if (node.op == Op::convert) return 2;
    if (node.op != Op::primitive || node.is(Primitive::negate) || node.is(Primitive::abs) ||
        is_extreme(node.primitive()))
      return 0;
    return row_of(node.primitive()).cost < 16 ? 8 : 256;
  }

  /// The error of `value` that follows from the bound `given` of its float operand `k`.
  [[nodiscard]] NodeRef propagated(const NodeRef& value, std::size_t k, const NodeRef& given) const {
    const NodeList& in = value->operands;
    const bool is_float = is_floating(value->type);
    if (value->op == Op::convert && is_float) return make_convert(wide(value)->type, given);
    if (value->op == Op::primitive) {
      using enum Primitive;
      const Primitive primitive = value->primitive();
      if (primitive == add || primitive == subtract || units_of_roundoff(*value.get()) == 0) return given;
      if (primitive == multiply) return (magnitude(in[1 - k]) + error_or_zero(in[1 - k])) * given;
      if (value->type == ScalarType::boolean)
        return magnitude(in[0] - in[1]) < error_or_zero(in[0]) + error_or_zero(in[1]);
    }
    const auto moved = [&](const NodeRef& by) {
      NodeList operands = in;
      operands[k] = make_convert(in[k]->type, wide(in[k]) + by);
      const NodeRef other = make_node(*value.get(), std::move(operands));
      return is_float ? magnitude(wide(other) - wide(value)) : ~equals(other, value);
    };
    return both(moved(given), moved(-given));
  }

  KeyMap<Entry> errors_;
};

}  // namespace weft::inline WEFT_ABI::detail
