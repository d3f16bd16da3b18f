// Defines the builders of statistics.hpp.
#pragma once

#include "weft/builders/statistics.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Arithmetic on the exponent field of a float or a double. A field is an integer with the other bits cleared.
class ExponentFields {
 public:
  explicit ExponentFields(ScalarType real)
      : real_(real),
        integer_(integer_type(size_of(real), true)),
        place_(real == ScalarType::f32 ? 23 : 52),
        bias_(real == ScalarType::f32 ? 127 : 1023) {}

  /// That of the largest of `parts`. It has no derivative.
  [[nodiscard]] NodeRef largest(const NodeList& parts) const {
    NodeRef field;
    for (const NodeRef& part : parts) {
      const NodeRef own = signed_bits(make_surrogate(part, {})) & make_constant(integer_, infinity_of(real_));
      field = field ? maximum_of(field, own) : own;
    }
    return field;
  }

  /// The nearest field of a number from 2^low to 2^high.
  [[nodiscard]] NodeRef clamped(const NodeRef& field, int low, int high) const {
    return minimum_of(maximum_of(field, of_power(low)), of_power(high));
  }

  [[nodiscard]] NodeRef of_power(int exponent) const {
    return make_constant(integer_, static_cast<Bits>(exponent + bias_) << place_);
  }

  /// The power of two that takes a number with the field `from` to one with `to`.
  [[nodiscard]] NodeRef factor(const NodeRef& from, const NodeRef& to) const {
    return make_reinterpret(real_, of_power(0) + (to - from));
  }

  [[nodiscard]] NodeRef exponent(const NodeRef& field) const {
    return make_convert(ScalarType::i64, (field >> constant_like(field, place_)) + -bias_);
  }

  /// The greatest exponent of a power of two whose reciprocal is normal too.
  [[nodiscard]] int reach() const { return bias_ - 1; }

 private:
  ScalarType real_, integer_;
  int place_, bias_;
};

inline NodeList each_converted(ScalarType type, NodeList parts) {
  for (NodeRef& part : parts) part = make_convert(type, part);
  return parts;
}

inline NodeList each_times(NodeList parts, const NodeRef& factor) {
  for (NodeRef& part : parts) part = part * factor;
  return parts;
}

/// Whether the elements come near the ends of the range of the type in which they are summed.
inline bool spans_range(const NodeRef& array) {
  return is_floating(array->fields.front()) && array->fields.front() != ScalarType::f16;
}

inline NodeRef count_of(const NodeRef& array, ScalarType real, const Reduction& reduction) {
  return make_convert(real, product_of(select_axes(shape_of(array), reduction.axes)));
}

inline NodeRef sums_of(const NodeRef& terms, const Reduction& reduction) {
  Operation prologue = *terms.get();
  prologue.bits |= generate_is_prologue;
  return reduction.fold(make_node(prologue, terms->operands, terms->operands.back()->function), {},
                        Fieldwise{Primitive::add}, reduction.where);
}

// A second sum, of terms that are too small to overflow, stands in where the plain one does.
WEFT_API NodeRef make_mean(const NodeRef& array, ScalarType real, const Reduction& reduction) {
  const std::size_t width = array->fields.size();
  const auto terms = [&](const NodeList& element) {
    const NodeList parts = each_converted(real, element);
    return spans_range(array) ? joined(parts, each_times(parts, constant_like(parts[0], 0x1p-64))) : parts;
  };
  const NodeRef count = count_of(array, real, reduction);
  return make_map(sums_of(make_map(array, terms), reduction), [&](const NodeList& sums) {
    NodeList mean;
    for (std::size_t part = 0; part != width; ++part) {
      if (!spans_range(array)) return NodeList{sums[part] / count};
      const NodeRef fits = is_finite(sums[part]);
      mean.push_back(make_cond(fits, sums[part], sums[width + part]) /
                     make_cond(fits, count, count * constant_like(count, 0x1p-64)));
    }
    return mean;
  });
}

/// A double lacks the last digits of a 64-bit integer, so those are subtracted before they are converted.
inline NodeRef distance_of_integers(const NodeRef& x, const NodeRef& centre) {
  const NodeRef from = make_convert(x->type, centre);
  const NodeRef gap =
      make_convert(ScalarType::f64, make_convert(ScalarType::u64, maximum_of(x, from) - minimum_of(x, from)));
  return make_cond(x < from, -gap, gap);
}

// The corrected two-pass algorithm: the mean of the deviations, which is 0 but for rounding, makes up for the error of
// the first mean. The first pass also finds the largest element. If that is huge or tiny, the second pass scales it to
// where the squares of the deviations, and their sum, are in range.
WEFT_API NodeRef make_dispersion(Dispersion kind, const NodeRef& array, ScalarType real, const Reduction& reduction) {
  const std::size_t width = array->fields.size();
  const ExponentFields exponents(real);
  const int margin = real == ScalarType::f32 ? 20 : 400;
  NodeRef centres = make_mean(array, real, reduction);  // each is followed by the scale and its reciprocal, if needed
  if (spans_range(array)) {
    const NodeRef fields =
        make_map(array, [&](const NodeList& x) { return NodeList{exponents.largest(each_converted(real, x))}; });
    const NodeRef largest = reduction.fold(fields, {}, Fieldwise{Primitive::max}, reduction.where);
    centres = make_generate(shape_node(centres), {}, [&](const Frame& frame) {
      const NodeRef own = frame.element(largest).front();
      const NodeRef wanted = exponents.clamped(own, -margin, margin);
      const NodeRef scale = exponents.factor(own, wanted);
      return joined(each_times(frame.element(centres), scale), {scale, exponents.factor(wanted, own)});
    });
  }
  const auto norm = [width](const NodeList& z) { return width == 1 ? z[0] * z[0] : z[0] * z[0] + z[1] * z[1]; };

  NodeList reduced = shape_of(array);
  for (std::size_t axis = 0; axis != reduced.size(); ++axis)
    reduced[axis] = has_axis(reduction.axes, axis) ? reduced[axis] : NodeRef();
  const NodeRef beside = make_replicate(centres, reduced);
  const NodeRef terms = make_generate(shape_node(array), {}, [&](const Frame& frame) {
    const NodeList centre = frame.element(beside);
    NodeList deviation = frame.element(array);
    for (std::size_t part = 0; part != width; ++part) {
      NodeRef& x = deviation[part];
      if (is_integer(x->type) && size_of(x->type) == 8) {
        x = distance_of_integers(x, centre[part]);
      } else {
        x = (spans_range(array) ? make_convert(real, x) * centre[width] : make_convert(real, x)) - centre[part];
      }
    }
    return joined(deviation, {norm(deviation)});
  });

  const NodeRef sums = sums_of(terms, reduction);
  const NodeRef count = count_of(array, real, reduction);
  return make_generate(shape_node(sums), {}, [&](const Frame& frame) {
    NodeList means = frame.element(sums);
    for (NodeRef& mean : means) mean = mean / count;
    NodeRef spread = means.back() - norm(means);
    // The choice also gives equal elements a derivative of 0, where that of the root is infinite.
    const NodeRef zero = constant_like(spread, 0);
    spread = make_cond(spread <= zero, zero,
                       kind == Dispersion::variance ? spread : make_primitive(Primitive::sqrt, {spread}));
    if (!spans_range(array)) return NodeList{spread};
    const NodeRef unscale = frame.element(centres).back();
    return NodeList{kind == Dispersion::variance ? spread * unscale * unscale : spread * unscale};
  });
}

// A total is a significand near 1 and a 64-bit exponent. Zeros, infinities and NaN stay in the significand.
WEFT_API NodeRef make_float_product(const NodeRef& array, const NodeList& one, Combiner multiply,
                                    const Reduction& reduction) {
  const ExponentFields exponents(array->fields.front());
  const auto normalised = [&](const NodeList& parts) {
    const NodeRef field = exponents.clamped(exponents.largest(parts), -exponents.reach(), exponents.reach());
    return joined(each_times(parts, exponents.factor(field, exponents.of_power(0))), {exponents.exponent(field)});
  };
  const auto combine = [&](const NodeList& a, const NodeList& b) {
    const NodeList total = normalised(multiply(without_last(a), without_last(b)));
    return with_last(total, total.back() + (a.back() + b.back()));
  };
  const NodeRef totals =
      reduction.fold(make_map(array, normalised), joined(one, {make_index_constant(0)}), combine, reduction.where);
  const NodeRef plain = reduction.fold(array, one, multiply, reduction.where);
  return make_generate(shape_node(totals), {}, [&](const Frame& frame) {
    NodeList parts = frame.element(totals);
    const NodeRef exponent = make_convert(ScalarType::i32, make_convert(ScalarType::f64, parts.back()));  // saturates
    parts.pop_back();
    for (std::size_t part = 0; part != parts.size(); ++part)
      parts[part] =
          make_surrogate(make_primitive(Primitive::ldexp, {parts[part], exponent}), frame.element(plain)[part]);
    return parts;
  });
}

}  // namespace weft::inline WEFT_ABI::detail
