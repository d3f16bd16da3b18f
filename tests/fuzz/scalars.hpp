// Random scalar functions and operators whose results are exact, and so the same on every device.
//
// The generator calls the IR's builders, which the language's templates only wrap, so that types can be chosen at run
// time.
#pragma once

#include <weft/weft.hpp>

#include "dice.hpp"
#include "weft/core/arithmetic.hpp"

using namespace weft::detail;

/// While this is set, programs are worth differentiating and are no longer exact: every float is a double, most values
/// are floats in no special relation, and operators add and multiply them.
inline bool makes_real_functions = false;

inline ScalarType random_type(Dice& dice) {
  if (makes_real_functions) return dice.one_in(12) ? ScalarType::i32 : ScalarType::f64;
  return dice.one_in(2) ? dice.pick({ScalarType::i32, ScalarType::f32, ScalarType::i64})
                        : static_cast<ScalarType>(dice.below(13));
}

/// Mostly small, and sometimes at an edge. One float in `rarity` is NaN, infinite, -0, tiny or huge.
inline Bits random_scalar(Dice& dice, ScalarType type, std::size_t rarity = 12) {
  const std::int64_t small = dice.between(-9, 40);
  if (!is_floating(type))
    return normalize(type,
                     dice.one_in(8) ? dice.pick({dice.bits(), lowest_of(type), highest_of(type)}) : to_bits(small));
  if (makes_real_functions)
    return to_floating(type, static_cast<double>(dice.between(-1'000'000, 1'500'000)) / 999'983);
  constexpr double infinity = std::numeric_limits<double>::infinity();
  return to_floating(type, dice.one_in(rarity)
                               ? dice.pick({infinity, -infinity, -0.0, 1e-40, 3e38, std::nan(""), -std::nan("")})
                               : static_cast<double>(small) / 3);
}

inline NodeRef number(Dice& dice, std::int64_t value) {
  return (dice.one_in(4) ? make_constant : make_host_value)(ScalarType::i64, to_bits(value));
}

/// From 0 up to `extent`, or 0 if that is.
inline NodeRef wrapped(const NodeRef& value, const NodeRef& extent) {
  return make_division(Division::floor_remainder, make_convert(ScalarType::i64, value),
                       maximum_of(extent, make_index_constant(1)), {});
}

class ScalarMaker {
 public:
  /// Its expressions mention `leaves`, and read `arrays`. With `faults`, some reads and divisions have no guard.
  ScalarMaker(Dice& dice, NodeList leaves, NodeList arrays, bool faults)
      : dice_(dice), leaves_(std::move(leaves)), arrays_(std::move(arrays)), faults_(faults) {}

  NodeRef make(ScalarType type, int depth) {
    NodeRef value = make_convert(type, depth == 0 ? leaf(type) : compound(type, depth - 1));
    if (depth != 0 && dice_.one_in(2)) leaves_.push_back(value);  // for sharing
    return value;
  }

  NodeList make(const Fields& types, int depth) {
    NodeList values;
    for (const ScalarType type : types) values.push_back(make(type, depth));
    return values;
  }

 private:
  NodeRef leaf(ScalarType type) {
    if (!leaves_.empty() && !dice_.one_in(5)) return dice_.pick(leaves_);
    return (dice_.one_in(3) ? make_constant : make_host_value)(type, random_scalar(dice_, type));
  }

  NodeRef compound(ScalarType type, int depth) {
    switch (dice_.below(14)) {
      case 0: return make(random_type(dice_), depth);
      case 1:
      case 2: {
        const NodeList parts = make({ScalarType::boolean, type, type}, depth);
        return make_cond(parts[0], parts[1], parts[2]);
      }
      case 3:
      case 4: return arrays_.empty() ? leaf(type) : read(type, depth);
      case 5: return is_integer(type) ? division(type, depth) : leaf(type);
      case 6: return dice_.one_in(3) ? loop(type, depth) : leaf(type);
      default: return primitive(type, depth);
    }
  }

  NodeRef primitive(ScalarType type, int depth) {
    using enum Primitive;
    const bool compares = type == ScalarType::boolean && !dice_.one_in(3);
    const Primitive chosen =
        compares                      ? dice_.pick({less, less_equal, equal, not_equal})
        : type == ScalarType::boolean ? dice_.pick({and_bits, or_bits, xor_bits, not_bits})
        : dice_.one_in(2)             ? dice_.pick({add, add, subtract, multiply, min, max})
        : is_floating(type) && makes_real_functions
            ? dice_.pick({divide, sqrt, multiply, multiply, negate, abs, fma, sin, tanh, atan2})
        : is_floating(type)
            ? dice_.pick({divide, sqrt, floor, rint, negate, abs, fma, Primitive::fmin, Primitive::fmax})
            : dice_.pick({and_bits, or_bits, xor_bits, not_bits, shift_left, shift_right, rotl, popcount, abs, negate});
    NodeList operands = make(Fields(row_of(chosen).arity, compares ? random_type(dice_) : type), depth);
    // An exact zero is common, and would be a singularity.
    if (makes_real_functions && (chosen == sqrt || chosen == divide))
      operands.back() = operands.back() + constant_like(operands.back(), 0.123);
    return make_primitive(chosen, std::move(operands));
  }

  NodeRef division(ScalarType type, int depth) {
    const NodeList in = make({type, type}, depth);
    const NodeRef value = make_division(static_cast<Division>(dice_.below(4)), in[0], in[1], {});
    return faults_ && dice_.one_in(4) ? value : make_cond(equals(in[1], 0), in[0], value);
  }

  NodeRef read(ScalarType type, int depth) {
    const NodeRef array = dice_.pick(arrays_);
    NodeList index;
    NodeRef inside = make_bool(true);
    for (const NodeRef& extent : shape_of(array)) {
      const NodeRef position = make(ScalarType::i64, depth);
      index.push_back(dice_.one_in(2) ? wrapped(position, extent) : position);
      inside = inside & ~is_negative(index.back()) & (index.back() < extent);
    }
    const NodeRef value = make_convert(type, dice_.pick(make_checked_read(array, index, {})));
    return faults_ && dice_.one_in(4) ? value : make_cond(inside, value, make(type, 0));
  }

  NodeRef loop(ScalarType type, int depth) {
    const NodeRef count = make(ScalarType::i64, depth) & make_index_constant(3);
    const auto step = [&](const NodeList& state) {
      return NodeList{
          state[0] + 1,
          ScalarMaker(dice_, joined(joined(state, state), {leaf(type)}), arrays_, faults_).make(type, depth + 1)};
    };
    return make_loop(
        {make_index_constant(0), make(type, 0)}, [&](const NodeList& state) { return NodeList{state[0] < count}; },
        step)[1];
  }

  Dice& dice_;
  NodeList leaves_, arrays_;
  bool faults_;
};

using OwnedCombiner = std::function<NodeList(const NodeList&, const NodeList&)>;

/// An associative operator on elements of these fields.
inline OwnedCombiner random_operator(Dice& dice, const Fields& fields, bool commutes) {
  using enum Primitive;
  const std::size_t form = dice.below(commutes ? 4 : 7);
  if (form == 4) return [](const NodeList& a, const NodeList&) { return a; };
  if (form == 5) return [](const NodeList& a, const NodeList& b) { return make_cond(equals(b[0], 0), a, b); };
  const bool integers = std::all_of(fields.begin(), fields.end(), is_integer);
  if (form == 6 && (integers || makes_real_functions) && fields.size() == 2 && fields[0] == fields[1])
    return [](const NodeList& f, const NodeList& g) { return NodeList{f[0] * g[0], f[1] * g[0] + g[1]}; };
  if (form == 3 && integers)
    return [](const NodeList& a, const NodeList& b) { return make_cond(lexicographic(less, b, a), b, a); };
  std::vector<Primitive> each;
  for (const ScalarType type : fields)
    each.push_back(is_floating(type) && makes_real_functions ? dice.pick({add, add, multiply, min, max})
                   : is_floating(type)                       ? dice.pick({min, max})
                   : is_integer(type)                        ? dice.pick({add, add, add, multiply, min, max, xor_bits})
                                                             : dice.pick({and_bits, or_bits, xor_bits}));
  return [each](const NodeList& a, const NodeList& b) {
    NodeList result;
    for (std::size_t k = 0; k != each.size(); ++k) result.push_back(make_primitive(each[k], {a[k], b[k]}));
    return result;
  };
}
