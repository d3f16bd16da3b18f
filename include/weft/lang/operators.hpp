// C++'s operators, on scalar expressions and on whole arrays. `/` and `%` are in Divisible, and most of those between
// two arrays in ArrayOperators.
#pragma once

#include <string_view>
#include <utility>

#include "weft/lang/scalar_rules.hpp"

namespace weft::inline WEFT_ABI {

namespace detail {

/// Whether an operator between these is one of ArrayOperators.
template <class A, class B>
consteval bool has_located_form(std::string_view symbol) {
  if (PlainNumber<B>) return ArrayExpression<A> && (symbol == "+" || symbol == "-" || symbol == "*");
  return ArrayExpression<A> && ArrayExpression<B> && symbol != "==" && symbol != "!=";
}

/// Whether an operator between these is the user's own, or else one of RecordOperators. Comparisons of whole arrays are
/// not.
template <class A, class B>
consteval bool is_record_operator(std::string_view symbol) {
  const bool compares =
      symbol == "==" || symbol == "!=" || symbol == "<" || symbol == "<=" || symbol == ">" || symbol == ">=";
  return (RecordExpression<A> || RecordExpression<B>)&&!(compares && (ArrayExpression<A> || ArrayExpression<B>));
}

}  // namespace detail

#define WEFT_UNARY(symbol, ...)            \
  template <detail::Liftable X>            \
    requires(!detail::RecordExpression<X>) \
  auto operator symbol(X&& x) { return detail::lift(detail::__VA_ARGS__{}, std::forward<X>(x)); }

#define WEFT_BINARY(symbol, ...)                                                                          \
  template <class A, class B>                                                                             \
    requires(!detail::PlainNumber<A> && !detail::PlainNumber<B> && detail::Liftable<A, B> &&              \
             !detail::has_located_form<A, B>(#symbol) && !detail::is_record_operator<A, B>(#symbol))      \
  auto operator symbol(A&& a, B&& b) {                                                                    \
    return detail::lift_at(detail::operands_of(#symbol), detail::__VA_ARGS__{}, std::forward<A>(a),       \
                           std::forward<B>(b));                                                           \
  }                                                                                                       \
  template <detail::Liftable A, detail::PlainNumber B>                                                    \
    requires(!detail::RecordExpression<A> && !detail::has_located_form<A, B>(#symbol))                    \
  auto operator symbol(A&& a, B b) { return detail::lift(detail::__VA_ARGS__{}, std::forward<A>(a), b); } \
  template <detail::PlainNumber A, detail::Liftable B>                                                    \
    requires(!detail::RecordExpression<B> && !detail::has_located_form<B, A>(#symbol))                    \
  auto operator symbol(A a, B&& b) { return detail::lift(detail::__VA_ARGS__{}, a, std::forward<B>(b)); }

#define WEFT_ASSIGNING(symbol, assignment, ...)                                                                   \
  WEFT_BINARY(symbol, __VA_ARGS__)                                                                                \
  template <detail::Liftable A, class B>                                                                          \
    requires(detail::Liftable<A, B> &&                                                                            \
             (detail::RecordExpression<A> || detail::PlainNumber<B> || !detail::has_located_form<A, B>(#symbol))) \
  A& operator assignment(A& a, B&& b) { return a = a symbol std::forward<B>(b); }

WEFT_UNARY(-, ApplyPrimitive<detail::Primitive::negate>)
WEFT_UNARY(~, ApplyPrimitive<detail::Primitive::not_bits>)
WEFT_UNARY(!, LogicalNot)

WEFT_ASSIGNING(+, +=, ApplyPrimitive<detail::Primitive::add>)
WEFT_ASSIGNING(-, -=, ApplyPrimitive<detail::Primitive::subtract>)
WEFT_ASSIGNING(*, *=, ApplyPrimitive<detail::Primitive::multiply>)
WEFT_ASSIGNING(&, &=, ApplyPrimitive<detail::Primitive::and_bits>)
WEFT_ASSIGNING(|, |=, ApplyPrimitive<detail::Primitive::or_bits>)
WEFT_ASSIGNING(^, ^=, ApplyPrimitive<detail::Primitive::xor_bits>)
WEFT_ASSIGNING(<<, <<=, Shift<detail::Primitive::shift_left>)
WEFT_ASSIGNING(>>, >>=, Shift<detail::Primitive::shift_right>)

WEFT_BINARY(==, Compare<detail::Primitive::equal>)
WEFT_BINARY(!=, Compare<detail::Primitive::not_equal>)
WEFT_BINARY(<, Compare<detail::Primitive::less>)
WEFT_BINARY(<=, Compare<detail::Primitive::less_equal>)
WEFT_BINARY(>, Compare<detail::Primitive::less, true>)
WEFT_BINARY(>=, Compare<detail::Primitive::less_equal, true>)
WEFT_BINARY(&&, ShortCircuit<false>)
WEFT_BINARY(||, ShortCircuit<true>)

#undef WEFT_ASSIGNING
#undef WEFT_BINARY
#undef WEFT_UNARY

// `m(0, 0) += 1` must not pass for a write. An element that a kernel may write has these as members.
#define WEFT_NOT_FOR_TEMPORARIES(assignment)                                                          \
  template <detail::Liftable A, class B>                                                              \
    requires(!std::is_reference_v<A> && !requires(A a, B b) { std::move(a).operator assignment(b); }) \
  void operator assignment(A&& /*a*/, B&& /*b*/) { static_assert(std::is_reference_v<A>, WEFT_NOT_A_PLACE); }
WEFT_NOT_FOR_TEMPORARIES(+=)
WEFT_NOT_FOR_TEMPORARIES(-=)
WEFT_NOT_FOR_TEMPORARIES(*=)
WEFT_NOT_FOR_TEMPORARIES(/=)
WEFT_NOT_FOR_TEMPORARIES(%=)
WEFT_NOT_FOR_TEMPORARIES(&=)
WEFT_NOT_FOR_TEMPORARIES(|=)
WEFT_NOT_FOR_TEMPORARIES(^=)
WEFT_NOT_FOR_TEMPORARIES(<<=)
WEFT_NOT_FOR_TEMPORARIES(>>=)
#undef WEFT_NOT_FOR_TEMPORARIES

template <detail::RecordExpression A, class B>
A& operator/=(A& a, B&& b) {
  return a = a / std::forward<B>(b);
}

template <detail::Liftable X>
X operator+(X x) {
  return x;
}

template <Expression X>
X& operator++(X& x) {
  return x += lit<1>;
}
template <Expression X>
X& operator--(X& x) {
  return x -= lit<1>;
}
template <Expression X>
Exp<ElementOf<X>, detail::VariablesOf<X>> operator++(X& x, int) {
  return std::exchange(x, x + lit<1>);
}
template <Expression X>
Exp<ElementOf<X>, detail::VariablesOf<X>> operator--(X& x, int) {
  return std::exchange(x, x - lit<1>);
}

}  // namespace weft::inline WEFT_ABI
