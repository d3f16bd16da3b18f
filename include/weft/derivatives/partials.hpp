// The derivative of each primitive, which both modes use. A null node stands for a zero that needs no computing.
#pragma once

#include <numbers>

#include "weft/ops/scalars.hpp"

namespace weft::inline WEFT_ABI::detail {

inline NodeRef or_zero(const NodeRef& value, ScalarType type) { return value ? value : make_constant(type, 0); }

inline NodeRef sum_of_terms(const NodeRef& a, const NodeRef& b) { return !a ? b : !b ? a : a + b; }

/// The product, in which a zero absorbs even NaN and infinity. So what has no influence on a result does not spoil its
/// derivative, in whichever array the two meet.
inline NodeRef chained(const NodeRef& a, const NodeRef& b) {
  if (!a || !b) return {};
  const auto is_one = [](const NodeRef& x) { return x->op == Op::constant && to_double(x->type, x->bits) == 1; };
  const auto is_ordinary = [](const NodeRef& x) {
    const std::optional<Bits> known = fixed_value(*x.get());
    return known && std::isnormal(to_double(x->type, *known));
  };
  if (is_one(a) || is_one(b)) return is_one(a) ? b : a;
  return is_ordinary(a) || is_ordinary(b) ? a * b : make_primitive(Primitive::absorbing_multiply, {a, b});
}

/// The derivative of `lgamma`. It is made of primitives, so it has derivatives too.
inline NodeRef digamma(const NodeRef& x) {
  const auto number = [&](double value) { return constant_like(x, value); };
  const NodeRef is_reflected = x < number(0.5);
  NodeRef z = make_cond(is_reflected, number(1) - x, x);
  // The recurrence takes the argument to where the asymptotic series has all the digits of the type.
  NodeRef steps;
  for (int step = x->type == ScalarType::f32 ? 4 : 12; step != 0; --step, z = z + 1)
    steps = sum_of_terms(steps, number(1) / z);
  const NodeRef inverse = number(1) / z;
  NodeRef series = number(0);
  for (const double coefficient : {-691.0 / 32760, 1.0 / 132, -1.0 / 240, 1.0 / 252, -1.0 / 120, 1.0 / 12})
    series = (series + number(coefficient)) * inverse * inverse;
  const NodeRef value = make_primitive(Primitive::log, {z}) - inverse * number(0.5) - series - steps;
  const NodeRef turn = number(std::numbers::pi) * (x - make_primitive(Primitive::rint, {x}));
  return make_cond(is_reflected, value - number(std::numbers::pi) / make_primitive(Primitive::tan, {turn}), value);
}

/// Whether the first operand of `min` or `max` is the one that gives the result `y`.
inline NodeRef first_wins(const NodeRef& first, const NodeRef& y) { return equals(first, y) | is_nan(y); }

/// Whether a primitive is a step function of operand `k`, so that its derivative is zero wherever it has one.
inline bool is_step_function(Primitive primitive, std::size_t k) {
  using enum Primitive;
  if (primitive == copysign || primitive == ldexp) return k != 0;
  return primitive == floor || primitive == ceil || primitive == trunc || primitive == round || primitive == rint ||
         primitive == logb;
}

/// The partial derivative of `y`, which is a primitive of `operands`, with respect to operand `k`.
inline NodeRef partial_derivative(Primitive primitive, const NodeList& operands, const NodeRef& y, std::size_t k) {
  if (is_step_function(primitive, k)) return {};
  using enum Primitive;
  const NodeRef& a = operands.front();
  const NodeRef& b = operands[std::min<std::size_t>(1, operands.size() - 1)];
  const auto number = [&](double value) { return constant_like(y, value); };
  const auto call = [](Primitive function, const NodeRef& x) { return make_primitive(function, {x}); };
  const auto sign = [&](const NodeRef& x) { return make_primitive(copysign, {number(1), x}); };
  NodeRef one = number(1);
  const auto one_less_square = [&] { return (one - a) * (one + a); };
  const auto gaussian = [&](double factor) { return number(factor * std::numbers::inv_sqrtpi) * call(exp, -(a * a)); };
  switch (primitive) {
    case add: return one;
    case multiply:
    case absorbing_multiply: return operands[1 - k];
    case fma: return k == 2 ? one : operands[1 - k];
    case divide:
    case fast_div: return k == 0 ? one / b : -(y * (one / b));
    case modulo:
    case remainder: return k == 0 ? one : -call(rint, (a - y) / b);
    case abs: return make_cond(equals(a, 0), number(0), sign(a));
    case copysign: return make_cond(equals(a, 0), number(0), sign(a) * sign(b));
    case fdim: return make_cond(b < a, number(k == 0 ? 1 : -1), number(0));
    case ldexp: return make_primitive(ldexp, {one, b});
    case sqrt: return number(0.5) * (one / y);  // `rsqrt` has that quotient already.
    case fast_rsqrt: return number(-0.5) * y * y * y;
    case cbrt: return one / (number(3) * y * y);
    case hypot: return make_cond(equals(y, 0), number(0), operands[k] / y);
    case exp: return y;
    case exp2: return y * number(std::numbers::ln2);
    case exp10: return y * number(std::numbers::ln10);
    case expm1: return call(exp, a);
    case log: return one / a;
    case log2: return number(std::numbers::log2e) / a;
    case log10: return number(std::numbers::log10e) / a;
    case log1p: return one / (one + a);
    case pow: return k == 0 ? chained(b, make_primitive(pow, {a, b - one})) : chained(y, call(log, a));
    case sin: return call(cos, a);
    case cos: return -call(sin, a);
    case tan: return one + y * y;
    case asin: return one / call(sqrt, one_less_square());
    case acos: return -one / call(sqrt, one_less_square());
    case atan: return one / (one + a * a);
    case atan2: {
      const NodeRef radius = make_primitive(hypot, {a, b});
      return make_cond(equals(radius, 0), number(0), (k == 0 ? b : -a) / radius / radius);
    }
    case sinh: return call(cosh, a);
    case cosh: return call(sinh, a);
    case tanh: return (one - y) * (one + y);
    case asinh: return one / make_primitive(hypot, {a, one});
    case acosh: return one / (call(sqrt, a - one) * call(sqrt, a + one));
    case atanh: return one / one_less_square();
    case erf: return gaussian(2);
    case erfc: return gaussian(-2);
    case lgamma: return digamma(a);
    case tgamma: return y * digamma(a);
    default: throw_internal("a primitive has no derivative");
  }
}

/// `seed`, which is a tangent of operand `k` or a cotangent of `y`, times that partial derivative.
inline NodeRef times_partial(const NodeRef& seed, Primitive primitive, const NodeList& operands, const NodeRef& y,
                             std::size_t k) {
  if (!seed) return {};
  if (primitive == Primitive::negate || primitive == Primitive::subtract)
    return primitive == Primitive::subtract && k == 0 ? seed : -seed;
  if (primitive != Primitive::min && primitive != Primitive::max)
    return chained(seed, partial_derivative(primitive, operands, y, k));
  const NodeRef zero = constant_like(y, 0);
  return make_cond(first_wins(operands.front(), y), k == 0 ? seed : zero, k == 0 ? zero : seed);
}

inline constexpr const char* no_derivative_of_bits =
    "weft: bit_cast has no derivative; give one with with_gradient, or use stop_gradient.";

inline std::string no_derivative_of_call(const Node& call) {
  return format_text(
      "weft: the hand-written kernel \"{}\" has no derivative; wrap its call_kernel in with_gradient, or use "
      "stop_gradient.",
      call.source->name());
}

}  // namespace weft::inline WEFT_ABI::detail
