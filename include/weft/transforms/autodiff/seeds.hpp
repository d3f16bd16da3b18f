// Arithmetic on seeds, which are the tangents of forward mode and the cotangents of reverse mode.
//
// A seed is *absent* where the program's choices leave a value out: on a side that is not taken, or at an element that
// is not read. Only an absent seed absorbs NaN and infinity. A zero that was computed does not, since it may stand for
// a limit that is not zero.
//
// Absence is stored as -0, and a computed zero always as +0. Addition then needs no care, in any collective: a sum is
// -0 exactly if all its terms are. Whatever else is done to a seed must go through this file. A null node is a seed
// that is known to be absent.
#pragma once

#include "weft/builders/scalars.hpp"
#include "weft/core/arithmetic.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The seeds of 16-bit floats are floats, since a sum in 16 bits stops growing after a few hundred terms.
constexpr ScalarType seed_type(ScalarType type) { return is_short_float(type) ? ScalarType::f32 : type; }

inline Fields seed_types(Fields fields) {
  for (ScalarType& type : fields) type = seed_type(type);
  return fields;
}

/// The absent seed of a value of `type`. For an integer or a bool it is 0.
inline NodeRef absent(ScalarType type) {
  return make_constant(seed_type(type), is_floating(type) ? Bits{1} << (width_of(seed_type(type)) - 1) : 0);
}

inline NodeList absent(const Fields& fields) {
  NodeList seeds;
  for (const ScalarType type : fields) seeds.push_back(absent(type));
  return seeds;
}

inline NodeRef or_absent(const NodeRef& seed, ScalarType type) { return seed ? seed : absent(type); }

inline NodeRef is_absent(const NodeRef& seed) {
  const NodeRef bits = signed_bits(seed);
  return equals(bits, make_constant(bits->type, lowest_of(bits->type)));
}

/// The seed that `test` asks about, if `is_absent` has made it; or else null.
inline NodeRef seed_tested_by(const Node& test) {
  for (std::size_t k = 0; test.is(Primitive::equal) && k != 2; ++k) {
    const NodeRef& bits = test.operands[k];
    const NodeRef& pattern = test.operands[1 - k];
    if (bits->op == Op::reinterpret && is_signed(bits->type) && pattern->op == Op::constant &&
        pattern->bits == lowest_of(bits->type))
      return bits->operands.front();
  }
  return {};
}

/// A float as a seed that is not absent.
inline NodeRef present(const NodeRef& value) { return make_convert(seed_type(value->type), value) + 0; }

inline NodeRef sum_of_terms(const NodeRef& a, const NodeRef& b) { return !a ? b : !b ? a : a + b; }

/// A seed on its way through the factors of a derivative.
struct Seed {
  NodeRef node;
  bool may_be_absent = true;  // If it cannot be, no step tests for that.

  /// `result`, which has been computed from this seed, as a seed that is absent where this one is.
  [[nodiscard]] Seed giving(const NodeRef& result) const {
    return {may_be_absent ? make_cond(is_absent(node), absent(result->type), present(result)) : present(result),
            may_be_absent};
  }

  [[nodiscard]] Seed times(const NodeRef& factor) const {
    if (factor->op == Op::constant && to_double(factor->type, factor->bits) == 1) return *this;
    // Such a factor keeps the sign of a zero, and makes no new one.
    const double known = to_double(factor->type, fixed_value(*factor.get()).value_or(0));
    if (known >= 1 && known < 0x1p100) return {node * factor, may_be_absent};
    return may_be_absent ? Seed{make_primitive(Primitive::absorbing_multiply, {node, factor})} : giving(node * factor);
  }

  /// A reciprocal may leave the range of floats where the quotient does not, so only that of a known number is taken.
  [[nodiscard]] Seed over(const NodeRef& divisor) const {
    const std::optional<Bits> known = fixed_value(*divisor.get());
    const double size = known ? std::abs(to_double(divisor->type, *known)) : 0;
    return size > 0x1p-100 && size < 0x1p100 ? times(constant_like(divisor, 1) / divisor) : giving(node / divisor);
  }
};

/// The product of two seeds, which is absent where either is.
inline NodeRef product_of_seeds(const NodeRef& a, const NodeRef& b) {
  return a && b ? make_cond(is_absent(b), absent(b->type), Seed{a}.times(b).node) : NodeRef();
}

/// A seed as that of a value of `type`.
inline NodeRef converted(const NodeRef& seed, ScalarType type) {
  if (!seed) return {};
  const NodeRef result = make_convert(seed_type(type), seed);
  return size_of(result->type) < size_of(seed->type) ? Seed{seed}.giving(result).node : result;
}

}  // namespace weft::inline WEFT_ABI::detail
