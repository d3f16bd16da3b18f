// What may stand where a scalar expression is expected, which type it takes there, and how it becomes IR.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "weft/builders/scalars.hpp"
#include "weft/lang/element.hpp"

#define WEFT_MIXED_TYPES "weft: two expression types never mix silently; convert one with cast<T>(x)."
#define WEFT_NOT_A_PLACE                                                                                          \
  "weft: an element or a slice is a value, and cannot be written; get a changed array by xs = update(xs, i, x), " \
  "or choose with cond."
#define WEFT_NOT_A_CONDITION "weft: a condition must be a bool; compare the number with something."
#define WEFT_NOT_AN_INTEGER "weft: an extent, a count or an index must be an integer."

namespace weft::inline WEFT_ABI {
namespace detail {

/// The variables that an expression mentions, each named by the type of the lambda that binds it.
template <class... Tag>
struct Free {};

template <class... Set>
struct Union {
  using Type = Free<>;
};
template <class Set>
struct Union<Set> {
  using Type = Set;
};
template <class... A, class... Rest>
struct Union<Free<A...>, Free<>, Rest...> : Union<Free<A...>, Rest...> {};
template <class... A, class Next, class... B, class... Rest>
struct Union<Free<A...>, Free<Next, B...>, Rest...>
    : Union<std::conditional_t<(std::same_as<A, Next> || ...), Free<A...>, Free<A..., Next>>, Free<B...>, Rest...> {};

template <class Tag, class... A>
auto remove_tag(Free<A...>) -> typename Union<std::conditional_t<std::same_as<A, Tag>, Free<>, Free<A>>...>::Type;

template <class Set, class Tag>
using Without = decltype(remove_tag<Tag>(Set{}));

template <std::int64_t N>
struct Literal {
  static constexpr std::int64_t value = N;
};

template <class>
inline constexpr bool is_literal = false;
template <std::int64_t N>
inline constexpr bool is_literal<Literal<N>> = true;

struct ScalarMark {};
struct ArrayMark {};

}  // namespace detail

/// A number that goes into the kernel's text instead of its arguments. As an extent, it is static.
template <std::int64_t N>
inline constexpr detail::Literal<N> lit{};

/// Any scalar expression: an `Exp`, a lambda's parameter, or what an operator gives.
template <class X>
concept Expression = std::same_as<typename std::remove_cvref_t<X>::Mark, detail::ScalarMark>;

/// Any `Acc`.
template <class X>
concept ArrayExpression = std::same_as<typename std::remove_cvref_t<X>::Mark, detail::ArrayMark>;

/// The element type of a scalar or an array expression.
template <class X>
  requires Expression<X> || ArrayExpression<X>
using ElementOf = typename std::remove_cvref_t<X>::value_type;

namespace detail {

template <class X>
concept HostNumber = std::is_arithmetic_v<X> || ShortFloating<X>;

/// An operand's type when it stands alone, and its variables.
template <class X>
struct OperandTraits {};

template <Expression X>
struct OperandTraits<X> {
  using Natural = typename X::value_type;
  using Variables = typename X::Variables;
};

template <class X>
  requires HostNumber<X> || Complex<X> || Record<X>
struct OperandTraits<X> {
  using Natural = X;
  using Variables = Free<>;
};

template <class X>
concept ArrayOfRankZero =
    ArrayExpression<X> && std::same_as<std::make_index_sequence<X::rank()>, std::index_sequence<>>;

/// Such an array fits no type. It passes for an operand only so that `lower_into` can name the remedy.
template <ArrayOfRankZero X>
struct OperandTraits<X> {
  using Natural = typename X::value_type;
  using Variables = Free<>;
};

template <std::int64_t N>
struct OperandTraits<Literal<N>> {
  using Natural = std::conditional_t<std::in_range<int>(N), int, std::int64_t>;
  using Variables = Free<>;
};

template <class X>
using Natural = typename OperandTraits<std::remove_cvref_t<X>>::Natural;

template <class... X>
using VariablesOf = typename Union<typename OperandTraits<std::remove_cvref_t<X>>::Variables...>::Type;

/// An expression, a host value, a `lit`, or a `std::tuple`, `std::pair` or `std::array` of operands.
template <class X>
concept Operand = requires {
  typename Natural<X>;
};

template <template <class...> class Tuple, Operand... X>
  requires is_tuple<Tuple<X...>>
struct OperandTraits<Tuple<X...>> {
  using Natural = Tuple<detail::Natural<X>...>;
  using Variables = VariablesOf<X...>;
};

template <Operand X, std::size_t N>
struct OperandTraits<std::array<X, N>> {
  using Natural = std::array<detail::Natural<X>, N>;
  using Variables = VariablesOf<X>;
};

/// A scalar or an array expression whose elements are of a type for which users may define their own operators.
template <class X>
concept RecordExpression = (Expression<X> || ArrayExpression<X>)&&(Record<ElementOf<X>> || is_std_array<ElementOf<X>>);

template <class X>
concept IntegerOperand = Integer<Natural<X>>;

enum class Fit : std::uint8_t { fits, mixes_types, float_for_integer, array_for_scalar };

/// Whether operand `X` can take the element type `T`.
template <class T, class X>
consteval Fit fit_of() {
  if constexpr (Expression<X>) {
    return std::same_as<ElementOf<X>, T> ? Fit::fits : Fit::mixes_types;
  } else if constexpr (ArrayExpression<X>) {
    return Fit::array_for_scalar;
  } else if constexpr (HostNumber<X> || is_literal<X>) {
    if (std::integral<T>) return std::integral<Natural<X>> ? Fit::fits : Fit::float_for_integer;
    return Floating<T> || Complex<T> ? Fit::fits : Fit::mixes_types;
  } else if constexpr (Compound<T> && Compound<X> &&
                       (is_tuple<X> || is_std_array<X> || std::same_as<T, X> || (Complex<T> && Complex<X>))) {
    return []<class... A, class... B>(TypeList<A...>, TypeList<B...>) {
      Fit worst = sizeof...(A) == sizeof...(B) ? Fit::fits : Fit::mixes_types;
      if constexpr (sizeof...(A) == sizeof...(B)) ((worst = std::max(worst, fit_of<A, B>())), ...);
      return worst;
    }(PartsOf<T>{}, PartsOf<X>{});
  } else {
    return Fit::mixes_types;
  }
}

template <class X, class T>
concept OperandFor = Operand<X> && fit_of<T, std::remove_cvref_t<X>>()
== Fit::fits;

template <Scalar T, HostNumber X>
Bits host_bits(X value) {
  if constexpr (std::same_as<T, X>) {
    return to_bits(value);
  } else if constexpr (Floating<T>) {
    return fit_floating(scalar_type_of<T>, to_bits(static_cast<T>(+value)), static_cast<double>(+value));
  } else {
    return fit_integer(scalar_type_of<T>, value);
  }
}

/// Appends the scalars of `x` as an element of type `T`. Host numbers take their identity here.
template <class T, Operand X>
void lower_into(NodeList& out, const X& x) {
  constexpr Fit fit = fit_of<T, X>();
  static_assert(fit != Fit::array_for_scalar,
                "weft: an array of rank 0 is not a scalar; read its element with the(xs).");
  static_assert(fit != Fit::mixes_types, WEFT_MIXED_TYPES);
  static_assert(
      fit != Fit::float_for_integer,
      "weft: a floating number cannot stand beside an integer expression; convert the expression with cast<T>(x).");
  if constexpr (fit != Fit::fits) {
    return;
  } else if constexpr (Expression<X>) {
    x.weft_lower(out);
  } else if constexpr (Compound<X>) {
    [&]<class... Part>(TypeList<Part...>) {
      apply_parts(x, [&](const auto&... part) { (lower_into<Part>(out, part), ...); });
    }(PartsOf<T>{});
  } else if constexpr (Complex<T>) {
    lower_into<T>(out, std::tuple(x, lit<0>));
  } else if constexpr (is_literal<X>) {
    out.push_back(make_constant(scalar_type_of<T>, host_bits<T>(X::value)));
  } else {
    out.push_back(make_host_value(scalar_type_of<T>, host_bits<T>(x)));
  }
}

template <class T, Operand X>
NodeList lower_as(const X& x) {
  NodeList out;
  lower_into<T>(out, x);
  return out;
}

template <Operand X>
NodeList lower(const X& x) {
  return lower_as<Natural<X>>(x);
}

/// An extent, a count or a position, from an integer of any type.
template <Operand X>
NodeRef lower_index(const X& x) {
  static_assert(IntegerOperand<X>, WEFT_NOT_AN_INTEGER);
  if constexpr (Expression<X>) {
    return make_convert(ScalarType::i64, lower(x)[0]);
  } else if constexpr (IntegerOperand<X>) {
    return lower_as<std::int64_t>(x)[0];
  } else {
    return {};
  }
}

template <class A, class B>
constexpr void require_same_element() {
  static_assert(std::same_as<A, B>, WEFT_MIXED_TYPES);
}

/// Operands of a collective, such as extents and seeds, may mention no variables.
template <Operand... X>
constexpr void require_closed() {
  static_assert(std::same_as<VariablesOf<X...>, Free<>>, WEFT_NESTED_PARALLELISM);
}

template <Operand X>
NodeRef lower_extent(const X& x) {
  require_closed<X>();
  return lower_index(x);
}

/// The type that two operands agree on: an expression's before a host value's, part by part.
template <class A, class B>
consteval auto common_element() {
  if constexpr (Expression<A> || Expression<B>) {
    return std::type_identity<Natural<std::conditional_t<Expression<A>, A, B>>>{};
  } else if constexpr (is_tuple<A> && is_tuple<B>) {
    return
        []<template <class...> class Tuple, class... X, class... Y>(std::type_identity<Tuple<X...>>, TypeList<Y...>) {
          if constexpr (sizeof...(X) == sizeof...(Y)) {
            return std::type_identity<Tuple<typename decltype(common_element<X, Y>())::type...>>{};
          } else {
            return std::type_identity<Natural<A>>{};
          }
        }(std::type_identity<A>{}, PartsOf<B>{});
  } else if constexpr (std::is_arithmetic_v<Natural<A>> && std::is_arithmetic_v<Natural<B>>) {
    return std::common_type<Natural<A>, Natural<B>>{};
  } else {
    return std::type_identity<Natural<std::conditional_t<OperandFor<B, Natural<A>>, A, B>>>{};
  }
}

template <class A, class B = A, class C = B>
struct CommonOf : decltype(common_element<A, std::conditional_t<Expression<B>, B, C>>()) {};

template <class... X>
using Common = typename CommonOf<X...>::type;

}  // namespace detail
}  // namespace weft::inline WEFT_ABI
