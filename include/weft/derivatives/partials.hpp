// The derivative of each primitive, which both modes use.
//
// A seed takes the factors of a partial derivative one by one, where their product alone might leave the range of
// floats. No factor is a difference that cancels.
#pragma once

#include <numbers>

#include "weft/derivatives/seeds.hpp"

namespace weft::inline WEFT_ABI::detail {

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

/// Whether a primitive gives the lesser or the greater of its operands. Every rule for ties asks this alone.
inline bool is_extreme(Primitive primitive) { return primitive == Primitive::min || primitive == Primitive::max; }

/// Whether `candidate` is among the values that give `extreme`, whether NaN wins or is skipped.
inline NodeRef wins(const NodeRef& candidate, const NodeRef& extreme) {
  return equals(candidate, extreme) | (is_nan(candidate) & is_nan(extreme));
}

/// The absent seed of a candidate that does not win. `min` and `max` hide no NaN, which an alias tells `Gaps`.
inline NodeRef seed_of_loser(Primitive extreme, ScalarType type) {
  return extreme == Primitive::min || extreme == Primitive::max ? make_alias(absent(type), {}) : absent(type);
}

/// Whether a primitive is a step function of operand `k`, so that its derivative is zero wherever it has one.
inline bool is_step_function(Primitive primitive, std::size_t k) {
  using enum Primitive;
  if (primitive == copysign || primitive == ldexp) return k != 0;
  return primitive == floor || primitive == ceil || primitive == trunc || primitive == round || primitive == rint ||
         primitive == logb;
}

/// The slope of `tanh`, whose value `y` has lost it beyond a few units.
inline NodeRef slope_of_tanh(const NodeRef& a, const NodeRef& y) {
  const NodeRef one = constant_like(a, 1);
  const auto from_exponent = [&](const NodeRef& size) {
    const NodeRef decay = make_primitive(Primitive::exp, {size * constant_like(a, -2)});
    return decay * constant_like(a, 4) / ((one + decay) * (one + decay));
  };
  // Near 0, the derivatives of that formula cancel, and `abs` has a kink.
  const NodeRef slope = from_exponent(magnitude(a));
  return make_surrogate(slope, make_cond(magnitude(a) < one, one - y * y, slope));
}

/// `seed` times the derivative of `pow(a, b)` by `a`. For a negative `b`, the next lower power may be out of range.
inline NodeRef times_slope_of_power(const NodeRef& seed, const NodeRef& a, const NodeRef& b) {
  const NodeRef one = constant_like(a, 1);
  if (const std::optional<Bits> known = fixed_value(*b.get()); known && to_double(b->type, *known) > 0)
    return times(seed, b * make_primitive(Primitive::pow, {a, b - one}));
  const NodeRef is_rising = constant_like(b, 0) < b;
  const NodeRef power = make_primitive(Primitive::pow, {a, make_cond(is_rising, b - one, b)});
  return over(times(seed, b * power), make_cond(is_rising | (equals(a, 0) & equals(b, 0)), one, a));
}

/// `seed`, which is a tangent of operand `k` or a cotangent of `y`, times the partial derivative of `y` by that
/// operand. `y` is a primitive of `operands`.
inline NodeRef times_partial(const NodeRef& seed, Primitive primitive, const NodeList& operands, const NodeRef& y,
                             std::size_t k) {
  if (!seed || is_step_function(primitive, k)) return {};
  using enum Primitive;
  const NodeRef& a = operands.front();
  const NodeRef& b = operands[std::min<std::size_t>(1, operands.size() - 1)];
  const auto number = [&](double value) { return constant_like(y, value); };
  const auto call = [](Primitive function, const NodeRef& x) { return make_primitive(function, {x}); };
  const auto by = [&](const NodeRef& factor) { return times(seed, factor); };
  const auto sign = [&](const NodeRef& x) { return make_primitive(copysign, {number(1), x}); };
  const NodeRef one = number(1);
  const auto one_less_square = [&] { return (one - a) * (one + a); };
  const auto gaussian = [&](double factor) { return number(factor * std::numbers::inv_sqrtpi) * call(exp, -(a * a)); };
  // The slopes at the origin count as 0, but they have no derivative there, and that must show.
  const auto direction = [&](const NodeRef& part, const NodeRef& radius) {
    return make_surrogate(make_cond(equals(radius, 0), number(0), part / radius), part / radius);
  };
  if (is_extreme(primitive))
    return make_cond(wins(operands[k], y), by(make_cond(equals(a, b), number(0.5), one)),
                     seed_of_loser(primitive, y->type));
  switch (primitive) {
    case add: return seed;
    case subtract: return k == 0 ? seed : by(number(-1));
    case negate: return by(number(-1));
    case multiply: return by(operands[1 - k]);
    case absorbing_multiply: return k == 0 ? by(b) : product_of_seeds(seed, a);
    case fma: return k == 2 ? seed : by(operands[1 - k]);
    case divide:
    case fast_div: return k == 0 ? over(seed, b) : times(over(seed, b), -y);
    case modulo:
    case remainder: return k == 0 ? seed : by(-call(rint, (a - y) / b));
    case abs: return by(make_cond(equals(a, 0), number(0), sign(a)));
    case copysign: return by(make_cond(equals(a, 0), number(0), sign(a) * sign(b)));
    case fdim:
      return make_cond(a < b, seed_of_loser(max, y->type),
                       by(make_cond(equals(a, b), number(k == 0 ? 0.5 : -0.5), number(k == 0 ? 1 : -1))));
    case ldexp: return derived_from(seed, make_primitive(ldexp, {seed, b}));
    case sqrt: return over(seed, y + y);
    case fast_rsqrt: return times(by(number(-0.5) * y), y * y);
    case cbrt: return over(seed, number(3) * y * y);
    case hypot: return by(direction(operands[k], y));
    case exp: return by(y);
    case exp2: return by(y * number(std::numbers::ln2));
    case exp10: return times(by(y), number(std::numbers::ln10));
    case expm1: return by(call(exp, a));
    case log: return over(seed, a);
    case log2: return times(over(seed, a), number(std::numbers::log2e));
    case log10: return times(over(seed, a), number(std::numbers::log10e));
    case log1p: return over(seed, one + a);
    case pow:
      return k == 0 ? times_slope_of_power(seed, a, b) : times(by(y), call(log, make_cond(equals(y, 0), one, a)));
    case sin: return by(call(cos, a));
    case cos: return by(-call(sin, a));
    case tan: return by(one + y * y);
    case asin: return over(seed, call(sqrt, one_less_square()));
    case acos: return over(seed, -call(sqrt, one_less_square()));
    case atan: {
      const NodeRef is_large = number(0x1p40) < magnitude(a);
      return over(over(seed, make_cond(is_large, a, one)), make_cond(is_large, a, one + a * a));
    }
    case atan2: {
      const NodeRef radius = make_primitive(hypot, {a, b});
      return over(by(direction(k == 0 ? b : -a, radius)), make_cond(equals(radius, 0), one, radius));
    }
    case sinh: return by(call(cosh, a));
    case cosh: return by(call(sinh, a));
    case tanh: return by(slope_of_tanh(a, y));
    case asinh: return over(seed, make_primitive(hypot, {a, one}));
    case acosh: return over(seed, call(sqrt, a - one) * call(sqrt, a + one));
    case atanh: return over(seed, one_less_square());
    case erf: return by(gaussian(2));
    case erfc: return by(gaussian(-2));
    case lgamma: return by(digamma(a));
    case tgamma: return times(by(y), digamma(a));
    default: throw_internal("a primitive has no derivative");
  }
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
