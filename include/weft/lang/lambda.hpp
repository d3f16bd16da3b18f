// A user's scalar function: the rules that it must keep, and how it is called on placeholders.
#pragma once

#include <concepts>
#include <functional>
#include <tuple>
#include <type_traits>

#include "weft/lang/exp.hpp"

namespace weft::inline WEFT_ABI::detail {

template <class F, class T, template <class> class... Op>
inline constexpr bool is_one_of = (std::same_as<F, Op<T>> || ...);

template <class F, class T>
concept TypedOperator =
    is_one_of<F, T, std::plus, std::minus, std::multiplies, std::divides, std::modulus, std::negate, std::equal_to,
              std::not_equal_to, std::less, std::less_equal, std::greater, std::greater_equal, std::logical_and,
              std::logical_or, std::logical_not, std::bit_and, std::bit_or, std::bit_xor, std::bit_not>;

template <class F, class... T>
struct Callable {
  static F& of(F& f) { return f; }
};

/// `std::plus<float>` and its kin take only numbers. On operands of that type, their transparent forms stand in.
template <template <class> class Op, class U, std::same_as<U>... T>
  requires TypedOperator<Op<U>, U>
struct Callable<Op<U>, T...> {
  static Op<void> of(Op<U> /*f*/) { return {}; }
};

template <class F, class... T>
using CallableOf = std::remove_reference_t<decltype(Callable<F, T...>::of(std::declval<F&>()))>;

/// What a user's scalar function `F` returns for variables of types `T...`, once the rules are checked.
template <class F, class... T>
consteval auto checked_return() {
  constexpr bool callable = std::invocable<CallableOf<F, T...>&, Exp<T, Free<F>>&...>;
  static_assert(
      callable,
      "weft: the function must take one argument for each array, axis or operand, as auto or as Exp of its type.");
  if constexpr (callable) {
    using Result = std::remove_cvref_t<std::invoke_result_t<CallableOf<F, T...>&, Exp<T, Free<F>>&...>>;
    static_assert(Operand<Result> || !ArrayExpression<Result>,
                  "weft: a scalar function cannot return an array; read an element with xs(i), or apply a function of "
                  "arrays to each row with vmap.");
    static_assert(Operand<Result> || ArrayExpression<Result>,
                  "weft: a scalar function must return an expression, a number or a std::tuple of them.");
    return std::type_identity<std::conditional_t<Operand<Result>, Result, int>>{};
  } else {
    return std::type_identity<int>{};
  }
}

/// A user's function of variables of types `T...`, which are tagged with its own type.
template <class F, class... T>
struct Lambda {
  using Returned = typename decltype(checked_return<F, T...>())::type;
  using Result = Natural<Returned>;
  using Variables = Without<VariablesOf<Returned>, F>;  // those of enclosing functions

  /// Calls `f` on the scalars `nodes`, and gives its result as an `R`.
  template <class R = Result>
  static NodeList call(F& f, const NodeList& nodes) {
    auto&& function = Callable<F, T...>::of(f);
    if constexpr (requires(Exp<T, Free<F>> & ... x) {
                    { function(x...) } -> Operand;
                  }) {
      ScalarFunctionCall open;
      [[maybe_unused]] Cursor cursor{nodes.data()};
      std::tuple<Exp<T, Free<F>>...> variables{next_exp<T, Free<F>>(cursor)...};
      NodeList results = lower_as<R>(std::apply(function, variables));
      open.finish();
      return results;
    } else {
      return {};
    }
  }
};

/// The function of a collective, which may mention no variables but its own.
template <class F, class... T>
struct ClosedLambda : Lambda<F, T...> {
  static_assert(std::same_as<typename Lambda<F, T...>::Variables, Free<>>, WEFT_NESTED_PARALLELISM);
};

}  // namespace weft::inline WEFT_ABI::detail
