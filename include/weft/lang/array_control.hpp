// Choices and loops over whole arrays.
#pragma once

#include <cstdint>
#include <tuple>
#include <utility>

#include "weft/builders/control.hpp"
#include "weft/lang/array_sets.hpp"
#include "weft/lang/elementwise.hpp"

namespace weft::inline WEFT_ABI {
namespace detail {

/// The arrays of a multi-result operation or a state, in order.
struct Unpack {
  const NodeRef& producer;
  std::size_t taken = 0;

  template <class T, class E>
  Acc<T, E> next() {
    return {Adopt{}, make_result(producer, taken++, fields_of<T>(), static_extents<E>)};
  }
};

template <Arrays S>
S unpack(const NodeRef& producer, const FlatArrays& like) {
  return assemble<S>(Unpack{producer}, like.lengths);
}

/// Calls `f` on the counter, if there is one, and the arrays of a loop's `state`, which starts as `first`.
template <Arrays State, class F, class... Counter>
auto call_in_loop(F& f, const NodeRef& state, const FlatArrays& first, const Counter&... counter) {
  RepeatedCall open(RepeatedCall::Kind::array_loop, state.get(), &first.nodes);
  auto result = f(counter..., unpack<State>(state, first));
  open.finish();
  return result;
}

inline constexpr const char* state_and_step = "a loop's state and its step";

template <class A, class B>
inline constexpr auto shared_extents = tabulate<A::rank()>([](std::size_t k) {
  return A::static_extent(k) == B::static_extent(k) ? A::static_extent(k) : dyn;
});

/// The type that holds either of two sets of arrays: it keeps the static extents that they share.
template <class A, class B>
struct Either {
  static_assert(
      std::is_void_v<A>,
      "weft: both sides of acond, and a loop's state and its step, must have the same element types and ranks.");
  using Type = A;
};
template <class T, class A, class B>
  requires(A::rank() == B::rank())
struct Either<Acc<T, A>, Acc<T, B>> {
  using Type = Acc<T, ExtentsFrom<shared_extents<A, B>>>;
};
template <class... A, class... B>
  requires(sizeof...(A) == sizeof...(B))
struct Either<std::tuple<A...>, std::tuple<B...>> {
  using Type = std::tuple<typename Either<A, B>::Type...>;
};

template <class A, class B>
struct Either<std::vector<A>, std::vector<B>> {
  using Type = std::vector<typename Either<A, B>::Type>;
};

/// The type of a loop's state: `S`, without the static extents that `Step` does not keep.
template <class S, class Step, class... Counter>
consteval auto settled_state() {
  static_assert(std::invocable<Step&, Counter..., S>,
                "weft: a loop's step takes the state as one argument, after the round's number if it is iterate's.");
  if constexpr (std::invocable<Step&, Counter..., S>) {
    using Next = typename Either<S, std::decay_t<std::invoke_result_t<Step&, Counter..., S>>>::Type;
    if constexpr (std::same_as<Next, S>) {
      return std::type_identity<S>{};
    } else {
      return settled_state<Next, Step, Counter...>();
    }
  } else {
    return std::type_identity<S>{};
  }
}

/// A host bool, an expression, or an array of rank 0.
template <OperandOrArray C>
NodeRef lower_array_test(const C& test) {
  if constexpr (ArrayExpression<C>) {
    return lower_test(the(test));
  } else {
    require_closed<C>();
    return lower_test(test);
  }
}

template <class S>
inline constexpr bool is_state = Arrays<S> || Operand<S>;
template <class... S>
inline constexpr bool is_state<std::tuple<S...>> = (is_state<S> && ...);

/// The first state of a loop. A number or a scalar expression in it stands for an array of rank 0.
template <class S>
concept FirstState = is_state<S>;

template <class S>
concept StateWithNumbers = FirstState<S> && !Arrays<S>;

template <FirstState S>
auto as_arrays(S state) {
  if constexpr (Arrays<S>) {
    return state;
  } else if constexpr (is_tuple<S>) {
    return std::apply([](auto&... parts) { return std::make_tuple(as_arrays(std::move(parts))...); }, state);
  } else {
    return weft::unit(state);
  }
}

/// An `iterate` whose step gets `position(k)` in its iteration k.
template <FirstState S, class Step>
auto iterate_over(const NodeRef& count, FunctionRef<NodeRef(const NodeRef&)> position, S initial, Step& step) {
  using Given = decltype(as_arrays(std::move(initial)));
  const NodeRef state = make_node({Op::state}, {});
  const FlatArrays first = flat_arrays(as_arrays(std::move(initial)));
  const auto build = [&]<class... Counter>(const Counter&... i) {
    using State = typename decltype(settled_state<Given, Step, Counter...>())::type;
    const NodeRef next = flat_arrays(call_in_loop<State>(step, state, first, i...)).list_like(first, state_and_step);
    return unpack<State>(make_iterate(state, make_list(first.nodes), count, next), first);
  };
  if constexpr (std::invocable<Step&, Given>) {
    return build();
  } else {
    return build(wrap<std::int64_t>({position(make_node({Op::counter, ScalarType::i64}, {state}))}));
  }
}

/// It is 0 if `end` is not past `begin`, however far before that it is.
inline NodeRef count_between(const NodeRef& begin, const NodeRef& end) { return maximum_of(end, begin) - begin; }

}  // namespace detail

/// `a` if `test` holds, else `b`; each is an array, or a `std::tuple` or `std::vector` of arrays. The other side is not
/// run.
template <detail::OperandOrArray C, detail::Arrays A, detail::Arrays B>
typename detail::Either<A, B>::Type acond(const C& test, A a, B b, const detail::CallSite& /*where*/ = {}) {
  const detail::FlatArrays if_true = detail::flat_arrays(a);
  return detail::unpack<typename detail::Either<A, B>::Type>(
      detail::make_branch(detail::lower_array_test(test), detail::make_list(if_true.nodes),
                          detail::flat_arrays(b).list_like(if_true, "the two sides of acond")),
      if_true);
}

/// Repeats `state = step(state)` while `test(state)` holds. The state is an array, or a `std::tuple` or `std::vector`
/// of arrays, whose extents may change.
template <detail::Arrays S, class Test, class Step>
auto awhile(S initial, Test test, Step step, const detail::CallSite& /*where*/ = {}) {
  using State = typename decltype(detail::settled_state<S, Step>())::type;
  const detail::NodeRef state = detail::make_node({detail::Op::state}, {});
  const detail::FlatArrays first = detail::flat_arrays(std::move(initial));
  const detail::NodeRef going = detail::lower_array_test(detail::call_in_loop<State>(test, state, first));
  const detail::NodeRef next =
      detail::flat_arrays(detail::call_in_loop<State>(step, state, first)).list_like(first, detail::state_and_step);
  return detail::unpack<State>(detail::make_repeat(state, detail::make_list(first.nodes), going, next), first);
}

template <detail::StateWithNumbers S, class Test, class Step>
auto awhile(S initial, Test test, Step step, const detail::CallSite& where = {}) {
  return weft::awhile(detail::as_arrays(std::move(initial)), std::move(test), std::move(step), where);
}

/// Repeats `state = step(state)`, or `step(i, state)`, `count` times.
template <detail::Operand N, detail::FirstState S, class Step>
auto iterate(const N& count, S initial, Step step, const detail::CallSite& /*where*/ = {}) {
  const auto position = [](const detail::NodeRef& k) { return k; };
  return detail::iterate_over(detail::lower_extent(count), position, std::move(initial), step);
}

/// The same, for each `i` that rises from `begin` and is below `end`.
template <detail::Operand B, detail::Operand E, detail::FirstState S, class Step>
auto iterate(const B& begin, const E& end, S initial, Step step, const detail::CallSite& /*where*/ = {}) {
  const detail::NodeRef first = detail::lower_extent(begin);
  const auto position = [&](const detail::NodeRef& k) { return first + k; };
  return detail::iterate_over(detail::count_between(first, detail::lower_extent(end)), position, std::move(initial),
                              step);
}

/// The same, for each `i` that falls from `end - 1` to `begin`.
template <detail::Operand B, detail::Operand E, detail::FirstState S, class Step>
auto iterate_down(const B& begin, const E& end, S initial, Step step, const detail::CallSite& /*where*/ = {}) {
  const detail::NodeRef past = detail::lower_extent(end);
  const auto position = [&](const detail::NodeRef& k) { return past + -1 - k; };
  return detail::iterate_over(detail::count_between(detail::lower_extent(begin), past), position, std::move(initial),
                              step);
}

}  // namespace weft::inline WEFT_ABI
