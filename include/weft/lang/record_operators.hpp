// The operators of expressions whose elements are records or `std::array`s.
//
// Each is a template whose parameters all need a conversion, so any operator of the user's own is a better match.
#pragma once

#include "weft/lang/operand.hpp"

namespace weft::inline WEFT_ABI::detail {

struct AnyOperand {
  template <class X>
    requires(Operand<X> || ArrayExpression<X>)
  AnyOperand(const X& /*operand*/) {}
};

#define WEFT_REFUSED(symbol, ...)                                                                               \
  template <class Never = void>                                                                                 \
  friend auto operator symbol(__VA_ARGS__) {                                                                    \
    static_assert(!std::is_void_v<Never>,                                                                       \
                  "weft: this operation needs numbers; define the operator for the record, or take it apart."); \
  }

struct NoArithmetic {
  WEFT_REFUSED(-, AnyOperand)
  WEFT_REFUSED(+, AnyOperand, AnyOperand)
  WEFT_REFUSED(-, AnyOperand, AnyOperand)
  WEFT_REFUSED(*, AnyOperand, AnyOperand)
  WEFT_REFUSED(/, AnyOperand, AnyOperand)
};

#undef WEFT_REFUSED

template <class T>
struct RecordOperand {
  template <OperandFor<T> X>
  RecordOperand(const X& x) : nodes(lower_as<T>(x)) {}

  NodeList nodes;
};

/// Compares field by field. It is defined with the rules of the scalar operators.
template <Primitive P>
auto compare_records(const NodeList& a, const NodeList& b);

#define WEFT_COMPARISON(symbol, primitive, first, second)                             \
  template <Primitive P = Primitive::primitive>                                       \
  friend auto operator symbol(const RecordOperand<T>& a, const RecordOperand<T>& b) { \
    return compare_records<P>((first).nodes, (second).nodes);                         \
  }

template <class T>
struct RecordOperators : NoArithmetic {
  WEFT_COMPARISON(==, equal, a, b)
  WEFT_COMPARISON(!=, not_equal, a, b)
  WEFT_COMPARISON(<, less, a, b)
  WEFT_COMPARISON(<=, less_equal, a, b)
  WEFT_COMPARISON(>, less, b, a)
  WEFT_COMPARISON(>=, less_equal, b, a)
};

#undef WEFT_COMPARISON

}  // namespace weft::inline WEFT_ABI::detail
