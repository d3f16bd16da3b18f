// Random arrays. Each element is a function of the seed, the stream and its row-major position, so it fuses like any
// other and is the same on every device. Other seeds or streams give independent numbers.
#pragma once

#include <tuple>

#include "weft/builders/random.hpp"
#include "weft/lang/acc.hpp"

namespace weft::inline WEFT_ABI {

namespace detail {

template <class T, ShapeLike S, Operand A, Operand B>
Acc<T, ExtentsOf<S>> random_array(const S& shape, const A& seed, const B& stream, Distribution distribution) {
  static_assert(IntegerOperand<A> && IntegerOperand<B>, "weft: a random seed or stream must be an integer.");
  require_closed<A, B>();
  return {Adopt{},
          make_random(to_shape(shape).extents, scalar_type_of<T>, {lower(seed)[0], lower(stream)[0]}, distribution)};
}

template <class T>
constexpr void require_floating() {
  static_assert(Floating<T>,
                "weft: random_uniform and random_normal give floating numbers; for integers use random_bits.");
}

}  // namespace detail

/// The generator itself, for use in scalar functions: four 32-bit words from a tuple of four and a key of two.
template <detail::Operand C, detail::Operand K>
auto philox4x32(const C& counter, const K& key) {
  using Words = std::tuple<std::uint32_t, std::uint32_t, std::uint32_t, std::uint32_t>;
  return detail::wrap<Words, detail::VariablesOf<C, K>>(detail::make_philox(
      detail::lower_as<Words>(counter), detail::lower_as<std::tuple<std::uint32_t, std::uint32_t>>(key)));
}

/// Every value of the type is equally likely.
template <detail::Integer T = std::uint32_t, detail::ShapeLike S, detail::Operand A,
          detail::Operand B = detail::Literal<0>>
Acc<T, detail::ExtentsOf<S>> random_bits(const S& shape, const A& seed, const B& stream = {},
                                         const detail::CallSite& /*where*/ = {}) {
  return detail::random_array<T>(shape, seed, stream, &detail::RandomWords::bits);
}

/// In [0, 1).
template <detail::Scalar T = float, detail::ShapeLike S, detail::Operand A, detail::Operand B = detail::Literal<0>>
Acc<T, detail::ExtentsOf<S>> random_uniform(const S& shape, const A& seed, const B& stream = {},
                                            const detail::CallSite& /*where*/ = {}) {
  detail::require_floating<T>();
  return detail::random_array<T>(shape, seed, stream, &detail::RandomWords::uniform);
}

/// With mean 0 and variance 1. Devices differ as their `log` and `cos` do.
template <detail::Scalar T = float, detail::ShapeLike S, detail::Operand A, detail::Operand B = detail::Literal<0>>
Acc<T, detail::ExtentsOf<S>> random_normal(const S& shape, const A& seed, const B& stream = {},
                                           const detail::CallSite& /*where*/ = {}) {
  detail::require_floating<T>();
  return detail::random_array<T>(shape, seed, stream, &detail::RandomWords::normal);
}

}  // namespace weft::inline WEFT_ABI
