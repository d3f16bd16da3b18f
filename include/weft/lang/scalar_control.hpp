// Choices, loops, tuples and indices inside scalar functions.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "weft/lang/operators.hpp"

namespace weft::inline WEFT_ABI {
namespace detail {

/// A `T` for each item of a pack. Through a class, since nvcc rewrites an alias that ignores its parameter.
template <class T, class>
struct OneFor {
  using Type = T;
};
template <class X>
using IndexFor = typename OneFor<std::int64_t, X>::Type;

struct MakeTuple {
  template <class... X>
  auto operator()(const X&... x) const {
    return Exp<std::tuple<Natural<X>...>, VariablesOf<X...>>(std::tie(x...));
  }
};

struct MakeIndex {
  template <class... X>
  auto operator()(const X&... x) const {
    using T = std::conditional_t<sizeof...(X) == 1, std::int64_t, std::tuple<IndexFor<X>...>>;
    return wrap<T, VariablesOf<X...>>({lower_index(x)...});
  }
};

struct When {
  template <class C, class I>
  auto operator()(const C& test, const I& target) const {
    const NodeRef keep = lower_test(test);
    NodeList values{keep};
    for (const NodeRef& value : lower(target)) values.push_back(make_cond(keep, value, constant_like(value, 0)));
    return wrap<std::tuple<bool, Natural<I>>, VariablesOf<C, I>>(values);
  }
};

struct Require {
  template <class C, class X>
  auto operator()(const C& test, const X& x) const {
    const NodeRef holds = lower_test(test);
    const NodeRef fail = make_fail_at(FaultKind::requirement, make_host_value(ScalarType::i64, site));
    NodeList values = lower(x);
    for (NodeRef& value : values) value = checked(holds, value, fail);
    return wrap<Natural<X>, VariablesOf<C, X>>(values);
  }

  std::uint32_t site;
};

template <class X>
concept OperandOrArray = Operand<X> || ArrayExpression<X>;

}  // namespace detail

/// `a` where `test` holds and `b` elsewhere. Only the chosen side can fault.
template <detail::OperandOrArray C, detail::OperandOrArray A, detail::OperandOrArray B>
auto cond(C&& test, A&& a, B&& b, const detail::CallSite& where = {}) {
  return detail::lift_at(where, detail::Choose{}, std::forward<C>(test), std::forward<A>(a), std::forward<B>(b));
}

/// `x`. Wherever that is computed and `test` is false, the run ends in a RequirementError with this message.
template <detail::OperandOrArray C, detail::OperandOrArray X>
auto require(C&& test, X&& x, std::string_view message, const detail::CallSite& where = {}) {
  const std::uint32_t site =
      detail::site_numbers({std::string(message) + detail::site_suffix(detail::site_number(where))});
  return detail::lift_at(where, detail::Require{site}, std::forward<C>(test), std::forward<X>(x));
}

template <detail::OperandOrArray... X>
  requires(sizeof...(X) > 0)
auto tuple(X&&... parts) {
  return detail::lift_at(detail::operands_of("tuple"), detail::MakeTuple{}, std::forward<X>(parts)...);
}

/// An index into an array, from one integer for each axis.
template <detail::OperandOrArray... X>
  requires(sizeof...(X) > 0)
auto index(X&&... each) {
  return detail::lift_at(detail::operands_of("index"), detail::MakeIndex{}, std::forward<X>(each)...);
}

/// A target for `permute` or `scatter` that is dropped, and not evaluated, where `test` is false.
template <detail::OperandOrArray C, detail::OperandOrArray I>
auto when(C&& test, I&& target, const detail::CallSite& where = {}) {
  return detail::lift_at(where, detail::When{}, std::forward<C>(test), std::forward<I>(target));
}

/// Repeats `state = step(state)` while `test(state)` holds, and gives the last state.
template <detail::Operand S, class Test, class Step>
auto while_loop(const S& state, Test test, Step step, const detail::CallSite& /*where*/ = {}) {
  using T = detail::Natural<S>;
  using Going = detail::Lambda<Test, T>;
  using Next = detail::Lambda<Step, T>;
  static_assert(std::same_as<typename Going::Result, bool>, WEFT_NOT_A_CONDITION);
  using Variables =
      typename detail::Union<detail::VariablesOf<S>, typename Going::Variables, typename Next::Variables>::Type;
  return detail::wrap<T, Variables>(detail::make_loop(
      detail::lower(state), [&](const detail::NodeList& now) { return Going::call(test, now); },
      [&](const detail::NodeList& now) { return Next::template call<T>(step, now); }));
}

/// Repeats `state = step(i, state)` for `i` from `begin` up to `end`, and gives the last state.
template <detail::Operand B, detail::Operand N, detail::Operand S, class Step>
auto for_loop(const B& begin, const N& end, const S& state, Step step, const detail::CallSite& /*where*/ = {}) {
  using T = detail::Natural<S>;
  using Next = detail::Lambda<Step, std::int64_t, T>;
  using Variables = typename detail::Union<detail::VariablesOf<B, N, S>, typename Next::Variables>::Type;
  const detail::NodeRef bound = detail::lower_index(end);
  const detail::NodeList last = detail::make_loop(
      detail::joined({detail::lower_index(begin)}, detail::lower(state)),
      [&](const detail::NodeList& now) { return detail::NodeList{now[0] < bound}; },
      [&](const detail::NodeList& now) { return detail::joined({now[0] + 1}, Next::template call<T>(step, now)); });
  return detail::wrap<T, Variables>({last.begin() + 1, last.end()});
}

/// The same from 0 up to `count`.
template <detail::Operand N, detail::Operand S, class Step>
auto for_loop(const N& count, const S& state, Step step, const detail::CallSite& /*where*/ = {}) {
  return weft::for_loop(lit<0>, count, state, std::move(step));
}

}  // namespace weft::inline WEFT_ABI
