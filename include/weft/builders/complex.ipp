// Defines the builders of complex.hpp.
//
// The functions follow Annex G of the C standard at zeros, infinities and NaN, and no inner step overflows, underflows
// or cancels unless the result does.
#pragma once

#include <cmath>
#include <limits>
#include <numbers>

#include "weft/builders/complex.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The range of `float` or `double`, as constants of that type.
struct FloatRange {
  explicit FloatRange(const NodeRef& like) : like_(like), is_single_(type_of(like) == ScalarType::f32) {}

  [[nodiscard]] NodeRef number(double value) const { return constant_like(like_, value); }
  [[nodiscard]] NodeRef infinity() const { return make_constant(like_->type, infinity_of(like_->type)); }

  /// A sum of a few numbers below this does not overflow.
  [[nodiscard]] NodeRef huge() const { return number(is_single_ ? 0x1p125 : 0x1p1021); }

  /// Numbers below this lose digits in further steps. Multiplying by 2 to the power of `boost` lifts them clear.
  [[nodiscard]] NodeRef tiny() const { return number(is_single_ ? 0x1p-100 : 0x1p-960); }
  [[nodiscard]] int boost() const { return is_single_ ? 50 : 114; }

  /// The exponential of this is finite.
  [[nodiscard]] double largest_exponent() const { return is_single_ ? 88 : 709; }

  /// A whole number that takes an exponent which is too large down to one at which exp, cosh and sinh differ by just a
  /// factor of 2.
  [[nodiscard]] double exponent_step() const { return is_single_ ? 64 : 680; }

  /// `if_huge` or `if_tiny` where the larger part of `z` is one of those, and otherwise `otherwise`.
  [[nodiscard]] NodeRef by_size(const NodeList& z, double if_huge, double if_tiny, double otherwise) const {
    const NodeRef larger = fmax_of(magnitude(z[0]), magnitude(imaginary_part(z)));
    return make_cond(huge() < larger, number(if_huge), make_cond(larger < tiny(), number(if_tiny), number(otherwise)));
  }

  /// A power of four that brings `z` away from the ends of the range.
  [[nodiscard]] NodeRef scale_for(const NodeList& z) const { return by_size(z, 0.25, std::ldexp(1.0, boost()), 1); }

 private:
  NodeRef like_;
  bool is_single_;
};

inline NodeRef is_infinite_part(const NodeRef& a) { return equals(magnitude(a), FloatRange(a).infinity()); }
inline NodeRef with_sign_of(const NodeRef& a, const NodeRef& sign) {
  return make_primitive(Primitive::copysign, {a, sign});
}
inline NodeList differentiated_as(const NodeList& z, const NodeRef& real, const NodeRef& imaginary) {
  return {make_surrogate(z[0], real), make_surrogate(z[1], imaginary)};
}
inline NodeList scaled(const NodeList& z, const NodeRef& factor) { return {z[0] * factor, imaginary_part(z) * factor}; }

/// An exponent, less as many steps as keep its exponential finite. A product with a small sine may be finite although
/// the exponential alone is not.
class SplitExponent {
 public:
  /// With `Range::both_signs`, as for cosh and sinh, a very negative exponent is split too.
  enum class Range : std::uint8_t { positive, both_signs };

  SplitExponent(const NodeRef& exponent, Range split) : rest(exponent) {
    const FloatRange range(exponent);
    for (int step = 0; step != 2; ++step) {
      const NodeRef is_large =
          range.number(range.largest_exponent()) < (split == Range::positive ? rest : magnitude(rest));
      rest = make_cond(is_large, rest - with_sign_of(range.number(range.exponent_step()), rest), rest);
      factors_.push_back(make_cond(is_large, range.number(std::exp(range.exponent_step())), range.number(1)));
    }
  }

  /// `coefficient` times a function of the whole exponent, given that function of `rest`.
  [[nodiscard]] NodeRef times(const NodeRef& coefficient, const NodeRef& of_rest) const {
    return coefficient * factors_[0] * factors_[1] * of_rest;
  }

  NodeRef rest;

 private:
  NodeList factors_;
};

WEFT_API NodeList complex_divide(const NodeList& a, const NodeList& b) {
  if (b.size() == 1) return {a[0] / b[0], imaginary_part(a) / b[0]};
  const FloatRange range(b[0]);
  // A number with an infinite part is divided as its direction, and its size joins the result at the end.
  const auto is_unbounded = [](const NodeList& z) {
    return is_infinite_part(z[0]) | is_infinite_part(imaginary_part(z));
  };
  const auto tamed = [&](const NodeList& z) {
    const auto direction = [](const NodeRef& part) {
      return with_sign_of(make_convert(part->type, is_infinite_part(part)), part);
    };
    return make_cond(is_unbounded(z), NodeList{direction(z[0]), direction(imaginary_part(z))},
                     scaled(z, range.scale_for(z)));
  };
  const NodeList bottom = tamed(b);
  const NodeRef is_wide = magnitude(bottom[1]) <= magnitude(bottom[0]);
  const NodeList divisor = make_cond(is_wide, bottom, {bottom[1], -bottom[0]});
  const NodeRef ratio = make_cond(equals(divisor[0], 0), divisor[0], divisor[1] / divisor[0]);
  const NodeRef length = divisor[0] + divisor[1] * ratio;
  const auto quotient = [&](const NodeList& top, const NodeRef& scale) {
    const NodeList dividend = make_cond(is_wide, top, {top[1], -top[0]});
    return scaled({(dividend[0] + dividend[1] * ratio) / length, (dividend[1] - dividend[0] * ratio) / length},
                  scale * make_convert(b[0]->type, ~is_unbounded(b)));
  };
  const NodeRef rescale = range.scale_for(b) / range.scale_for(a);
  // Without its own scale, the quotient is plainly linear in `a`.
  const NodeList plain = quotient({a[0], imaginary_part(a)}, range.scale_for(b));
  return differentiated_as(quotient(tamed(a), make_cond(is_unbounded(a), range.infinity(), rescale)), plain[0],
                           plain[1]);
}

inline NodeList complex_multiply(const NodeList& a, const NodeList& b) {
  if (a.size() == 1) return {a[0] * b[0], a[0] * imaginary_part(b)};
  if (b.size() == 1) return {a[0] * b[0], a[1] * b[0]};
  return {a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]};
}

WEFT_API NodeList complex_polar(const NodeRef& radius, const NodeRef& angle) {
  const NodeRef imaginary = radius * make_primitive(Primitive::sin, {angle});
  return {radius * make_primitive(Primitive::cos, {angle}),
          make_surrogate(make_cond(equals(angle, 0), angle, imaginary), imaginary)};
}

inline NodeList complex_sqrt(const NodeList& z) {
  const FloatRange range(z[0]);
  const NodeList within = scaled(z, range.scale_for(z));
  const NodeRef root =
      make_primitive(Primitive::sqrt, {(magnitude(within[0]) + complex_abs(within)) * range.number(0.5)});
  const NodeRef large = root * range.by_size(z, 2, std::ldexp(1.0, -range.boost() / 2), 1);
  const NodeRef small = make_cond(equals(large, 0), large, magnitude(z[1]) / (large + large));
  const NodeList parts = make_cond(is_infinite_part(z[1]), NodeList{range.infinity(), range.infinity()},
                                   make_cond(is_negative(z[0]), NodeList{small, large}, {large, small}));
  const NodeList plain =
      complex_polar(make_primitive(Primitive::sqrt, {complex_abs(z)}), complex_arg(z) * range.number(0.5));
  return differentiated_as({parts[0], with_sign_of(parts[1], z[1])}, plain[0], plain[1]);
}

inline NodeList complex_exp(const NodeList& z) {
  const SplitExponent exponent(z[0], SplitExponent::Range::positive);
  const NodeRef radius = make_primitive(Primitive::exp, {exponent.rest});
  const NodeRef has_no_angle = is_infinite_part(z[0]) & ~is_finite(z[1]);
  const NodeRef imaginary = exponent.times(make_primitive(Primitive::sin, {z[1]}), radius);
  const NodeRef real = exponent.times(make_primitive(Primitive::cos, {z[1]}), radius);
  const NodeRef is_real = equals(z[1], 0) | (has_no_angle & is_negative(z[0]));
  return differentiated_as({make_cond(has_no_angle, radius, real),
                            make_cond(is_real, with_sign_of(constant_like(z[0], 0), z[1]), imaginary)},
                           real, imaginary);
}

/// The hyperbolic sine, or else the cosine.
inline NodeList complex_hyperbolic(Primitive function, const NodeList& z) {
  const bool is_sine = function == Primitive::sinh;
  const SplitExponent exponent(z[0], SplitExponent::Range::both_signs);
  const NodeRef own = make_primitive(function, {exponent.rest});
  const NodeRef other = make_primitive(is_sine ? Primitive::cosh : Primitive::sinh, {exponent.rest});
  const NodeRef has_no_angle = ~is_finite(z[1]);
  const NodeRef keeps_real = has_no_angle & (is_infinite_part(z[0]) | equals(own, 0));
  const NodeRef is_real = equals(z[1], 0) | (has_no_angle & equals(other, 0));
  const NodeRef one = constant_like(z[0], 1);
  const NodeRef zero = with_sign_of(constant_like(z[0], 0), z[1]) * (is_sine ? one : with_sign_of(one, z[0]));
  const NodeRef real = exponent.times(make_primitive(Primitive::cos, {z[1]}), own);
  const NodeRef imaginary = exponent.times(make_primitive(Primitive::sin, {z[1]}), other);
  return differentiated_as({make_cond(keeps_real, own, real), make_cond(is_real, zero, imaginary)}, real, imaginary);
}

/// `a + b` as it rounds, and what the rounding loses.
inline NodeList exact_sum(const NodeRef& a, const NodeRef& b) {
  const NodeRef sum = a + b;
  const NodeRef from_b = sum - a;
  return {sum, (a - (sum - from_b)) + (b - from_b)};
}

/// The square of the modulus less 1, with all its digits however near the unit circle `z` is.
inline NodeRef norm_minus_one(const NodeList& z) {
  const auto exact_square = [](const NodeRef& a) {
    return NodeList{a * a, make_primitive(Primitive::fma, {a, a, -(a * a)})};
  };
  const NodeList larger = exact_square(fmax_of(magnitude(z[0]), magnitude(z[1])));
  const NodeList smaller = exact_square(fmin_of(magnitude(z[0]), magnitude(z[1])));
  const NodeList first = exact_sum(larger[0], constant_like(z[0], -1));
  const NodeList second = exact_sum(first[0], smaller[0]);
  const NodeList losses = exact_sum(larger[1], smaller[1]);
  return second[0] + first[1] + second[1] + losses[0] + losses[1];
}

inline NodeList complex_log(const NodeList& given) {
  const NodeList z{given[0], imaginary_part(given)};
  const FloatRange range(z[0]);
  const NodeRef modulus = complex_abs(scaled(z, range.scale_for(z)));
  const NodeRef far = make_primitive(Primitive::log, {modulus}) +
                      range.by_size(z, 2 * std::numbers::ln2, -range.boost() * std::numbers::ln2, 0);
  const NodeRef near = make_primitive(Primitive::log1p, {norm_minus_one(z)}) * range.number(0.5);
  return {make_surrogate(make_cond((range.number(0.625) < modulus) & (modulus < range.number(1.5)), near, far), far),
          complex_arg(z)};
}

/// `z` to the power `exponent`, where `z` is 0 and so has no logarithm.
///
/// A small whole power has the derivatives of a product. Those of any other are 0 up to its order and infinite beyond,
/// as a real power's are.
inline NodeList complex_power_of_zero(const NodeList& z, const NodeList& exponent) {
  constexpr int bits = 3;
  const NodeRef zero = constant_like(z[0], 0);
  const NodeRef whole = make_convert(ScalarType::i32, exponent[0]) & make_constant(ScalarType::i32, (1 << bits) - 1);
  NodeList product{constant_like(zero, 1), zero};
  NodeList square{z[0], imaginary_part(z)};
  for (int bit = 0; bit != bits; ++bit, square = complex_multiply(square, square))
    product = make_cond(equals(whole & constant_like(whole, 1 << bit), 0), product, complex_multiply(product, square));
  const NodeRef real = make_primitive(Primitive::pow, {z[0] + imaginary_part(z), exponent[0]});
  const NodeList like = make_cond(equals(make_convert(zero->type, whole), exponent[0]), product, {real, real});
  return differentiated_as({make_primitive(Primitive::pow, {zero, exponent[0]}), zero}, like[0], like[1]);
}

WEFT_API NodeList make_complex(Primitive primitive, const NodeList& a, const NodeList& b) {
  using enum Primitive;
  switch (primitive) {
    // A real operand leaves the other's imaginary part as it is, with the sign of a zero, which picks a cut's side.
    case add: return {a[0] + b[0], a.size() == 1 ? b[1] : b.size() == 1 ? a[1] : a[1] + b[1]};
    case subtract: return {a[0] - b[0], a.size() == 1 ? -b[1] : b.size() == 1 ? a[1] : a[1] - b[1]};
    case multiply: return complex_multiply(a, b);
    case negate: return {-a[0], -a[1]};
    case abs: return {complex_abs(a)};
    case sqrt: return complex_sqrt(a);
    case exp: return complex_exp(a);
    case log: return complex_log(a);
    case sinh:
    case cosh: return complex_hyperbolic(primitive, a);
    case cos: return complex_hyperbolic(cosh, {-a[1], a[0]});
    case sin: {
      const NodeList turned = complex_hyperbolic(sinh, {-a[1], a[0]});
      return {turned[1], -turned[0]};
    }
    case pow:
      if (a.size() == 2 && (b.size() == 1 || fixed_value(*b[1].get()) == 0)) {
        const auto base = [&](bool is_inverted) {
          return is_inverted ? complex_divide({constant_like(a[0], 1)}, a) : a;
        };
        if (NodeList product = multiplied_out(b[0], base, complex_multiply); !product.empty()) return product;
      }
      return make_cond(equals(complex_abs(a), 0), complex_power_of_zero(a, b),
                       complex_exp(complex_multiply(b, complex_log(a))));
    default: throw_error<InternalError>("a primitive has no complex form");
  }
}

}  // namespace weft::inline WEFT_ABI::detail
