// The derivative of each primitive, which both modes use.
//
// A seed takes the factors of a partial derivative one by one, where their product alone might leave the range of
// floats. No factor is a difference that cancels.
#pragma once

#include <numbers>

#include "weft/transforms/autodiff/seeds.hpp"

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

/// A primitive that gives the lesser or the greater of its operands.
struct Extreme {
  bool is_greatest;
  bool skips_nan;  // Otherwise it gives NaN if either operand is.

  /// Every rule for ties knows such primitives by this function alone.
  static std::optional<Extreme> of(Primitive primitive) {
    switch (primitive) {
      case Primitive::min: return Extreme{false, false};
      case Primitive::max: return Extreme{true, false};
      case Primitive::fmin: return Extreme{false, true};
      case Primitive::fmax: return Extreme{true, true};
      default: return std::nullopt;
    }
  }

  [[nodiscard]] NodeRef loses(const NodeRef& candidate, const NodeRef& rival) const {
    const NodeRef is_beaten = is_greatest ? candidate < rival : rival < candidate;
    return skips_nan ? is_beaten | (is_nan(candidate) & ~is_nan(rival)) : is_beaten;
  }

  /// `seed`, or an absent one if its value has lost. An alias tells `Gaps` that this has hidden no NaN.
  [[nodiscard]] NodeRef unless(const NodeRef& has_lost, const NodeRef& seed) const {
    return make_cond(has_lost, skips_nan ? absent(seed->type) : make_alias(absent(seed->type), {}), seed);
  }

  /// What passes between the result and one of two operands. Equal operands get half each.
  [[nodiscard]] NodeRef share(const Seed& seed, const NodeRef& own, const NodeRef& other) const {
    return unless(loses(own, other),
                  seed.times(make_cond(equals(own, other), constant_like(own, 0.5), constant_like(own, 1))).node);
  }
};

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
inline Seed times_slope_of_power(const Seed& seed, const NodeRef& a, const NodeRef& b) {
  const NodeRef one = constant_like(a, 1);
  if (const std::optional<Bits> known = fixed_value(*b.get()); known && to_double(b->type, *known) > 0)
    return seed.times(b * make_primitive(Primitive::pow, {a, b - one}));
  const NodeRef is_rising = constant_like(b, 0) < b;
  const NodeRef power = make_primitive(Primitive::pow, {a, make_cond(is_rising, b - one, b)});
  return seed.times(b * power).over(make_cond(is_rising | (equals(a, 0) & equals(b, 0)), one, a));
}

/// `seed`, which is a tangent of operand `k` or a cotangent of `y`, times the partial derivative of `y` by that
/// operand. `y` is a primitive of `operands`.
inline Seed times_partial(const Seed& seed, Primitive primitive, const NodeList& operands, const NodeRef& y,
                          std::size_t k) {
  if (!seed.node || is_step_function(primitive, k)) return {};
  using enum Primitive;
  const NodeRef& a = operands.front();
  const NodeRef& b = operands[std::min<std::size_t>(1, operands.size() - 1)];
  const auto number = [&](double value) { return constant_like(y, value); };
  const auto call = [](Primitive function, const NodeRef& x) { return make_primitive(function, {x}); };
  const auto by = [&](const NodeRef& factor) { return seed.times(factor); };
  const auto sign = [&](const NodeRef& x) { return make_primitive(copysign, {number(1), x}); };
  const NodeRef one = number(1);
  const auto one_less_square = [&] { return (one - a) * (one + a); };
  const auto gaussian = [&](double factor) { return number(factor * std::numbers::inv_sqrtpi) * call(exp, -(a * a)); };
  // The slopes at the origin count as 0, but they have no derivative there, and that must show.
  const auto direction = [&](const NodeRef& part, const NodeRef& radius) {
    return make_surrogate(make_cond(equals(radius, 0), number(0), part / radius), part / radius);
  };
  if (const std::optional<Extreme> extreme = Extreme::of(primitive))
    return {extreme->share(seed, operands[k], operands[1 - k])};
  switch (primitive) {
    case add: return seed;
    case subtract: return k == 0 ? seed : by(number(-1));
    case negate: return by(number(-1));
    case multiply: return by(operands[1 - k]);
    case absorbing_multiply: return k == 0 ? by(b) : Seed{product_of_seeds(seed.node, a)};
    case fma: return k == 2 ? seed : by(operands[1 - k]);
    case divide:
    case fast_div: return k == 0 ? seed.over(b) : seed.over(b).times(-y);
    case modulo:
    case remainder: return k == 0 ? seed : by(-call(rint, (a - y) / b));
    case abs: return by(make_cond(equals(a, 0), number(0), sign(a)));
    case copysign: return by(make_cond(equals(a, 0), number(0), sign(a) * sign(b)));
    case fdim: return {Extreme::of(max)->share(k == 0 ? seed : by(number(-1)), a, b)};
    case ldexp: return seed.giving(make_primitive(ldexp, {seed.node, b}));
    case sqrt: return seed.over(y + y);
    case fast_rsqrt: return by(number(-0.5) * y).times(y * y);
    case cbrt: return seed.over(number(3) * y * y);
    case hypot: return by(direction(operands[k], y));
    case exp: return by(y);
    case exp2: return by(y * number(std::numbers::ln2));
    case exp10: return by(y).times(number(std::numbers::ln10));
    case expm1: return by(call(exp, a));
    case log: return seed.over(a);
    case log2: return seed.over(a).times(number(std::numbers::log2e));
    case log10: return seed.over(a).times(number(std::numbers::log10e));
    case log1p: return seed.over(one + a);
    case pow:
      return k == 0 ? times_slope_of_power(seed, a, b) : by(y).times(call(log, make_cond(equals(y, 0), one, a)));
    case sin: return by(call(cos, a));
    case cos: return by(-call(sin, a));
    case tan: return by(one + y * y);
    case asin: return seed.over(call(sqrt, one_less_square()));
    case acos: return seed.over(-call(sqrt, one_less_square()));
    case atan: {
      const NodeRef is_large = number(0x1p40) < magnitude(a);
      return seed.over(make_cond(is_large, a, one)).over(make_cond(is_large, a, one + a * a));
    }
    case atan2: {
      const NodeRef radius = make_primitive(hypot, {a, b});
      return by(direction(k == 0 ? b : -a, radius)).over(make_cond(equals(radius, 0), one, radius));
    }
    case sinh: return by(call(cosh, a));
    case cosh: return by(call(sinh, a));
    case tanh: return by(slope_of_tanh(a, y));
    case asinh: return seed.over(make_primitive(hypot, {a, one}));
    case acosh: return seed.over(call(sqrt, a - one) * call(sqrt, a + one));
    case atanh: return seed.over(one_less_square());
    case erf: return by(gaussian(2));
    case erfc: return by(gaussian(-2));
    case lgamma: return by(digamma(a));
    case tgamma: return by(y).times(digamma(a));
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
