// Replacing slices, and recurrences: along an axis, and over the iterations of a loop.
#pragma once

#include "weft/builders/sweeps.hpp"
#include "weft/builders/updates.hpp"
#include "weft/lang/array_control.hpp"
#include "weft/lang/layout.hpp"

namespace weft::inline WEFT_ABI {

namespace detail {

/// An array of elements `T`, from such an array or from a scalar, which gives rank 0. Its extents must suit `E`.
template <class T, class E, OperandOrArray X>
NodeRef array_or_unit(const X& x) {
  if constexpr (ArrayExpression<X>) {
    require_same_element<T, ElementOf<X>>();
    if constexpr (X::rank() != 0) static_assert(ExtentsType<Merged<E, typename X::extents_type>>);
    return x.weft_node();
  } else {
    require_closed<X>();
    return make_generate(make_list({}), {}, [&](const Frame&) { return lower_as<T>(x); });
  }
}

template <class T, class E, class V, SliceEntry... Entry>
Acc<T, E> update_at(Location where, Acc<T, E> xs, V values, const Entry&... entries) {
  using Slice = ExtentsFrom<sliced_extents<E, Entry...>()>;
  static_assert(new_axes<Entry...>() == 0, "weft: update takes no newaxis; give it to a slice of the values.");
  const SliceEntries lowered = slice_entries(xs.weft_node(), entries...);
  if constexpr (is_stretched<V, Slice>) {
    require_same_element<T, ElementOf<V>>();
    require_stretchable<typename V::extents_type, Slice>();
    const NodeList shape = bounds_of_slice(xs.weft_node(), lowered, where).shape;
    return {Adopt{}, make_update(xs.weft_node(), lowered, make_stretched(stretchable(values), shape, where), where)};
  } else {
    return {Adopt{}, make_update(xs.weft_node(), lowered, array_or_unit<T, Slice>(values), where)};
  }
}

template <class S>
struct SweepState {
  using Type = Natural<S>;
};
template <class T, class E>
struct SweepState<Acc<T, E>> {
  using Type = T;
};

template <std::int64_t Along, class T, class E, class S, class Step>
auto sweep(Acc<T, E> xs, const S& state, Step& step, bool from_right, Location where) {
  constexpr std::size_t k = number_of_axis<Along, E>();
  using State = typename SweepState<S>::Type;
  const auto next = [&](const NodeList& operands) {
    return ClosedLambda<Step, State, T>::template call<State>(step, operands);
  };
  const NodeRef first = array_or_unit<State, ExtentsFrom<extents_without<E>(k)>>(state);
  return Acc<State, E>(Adopt{}, make_checked_sweep(xs.weft_node(), k, from_right, first, next, where));
}

/// The part of an unfold's step that gives the next state.
template <class Step>
struct NextOfUnfold {
  template <class I, class S>
    requires std::invocable<Step&, I, S>
  auto operator()(I iteration, S state) const {
    using Result = std::decay_t<std::invoke_result_t<Step&, I, S>>;
    static_assert(
        is_tuple<Result> && Arrays<Result> && requires { requires std::tuple_size<Result>::value == 2; },
        "weft: the step of unfold must return a std::tuple of the next state and the output.");
    return std::get<0>(step(iteration, state));
  }

  Step& step;
};

/// The arrays of a multi-result operation from `taken` on, each with one more leading axis.
template <std::int64_t Iterations>
struct UnpackStacks : Unpack {
  template <class T, class E>
  auto next() {
    return Unpack::next<T, ExtentsFrom<extents_after<Iterations, E>()>>();
  }
};

}  // namespace detail

// `update` gives `xs` with one slice replaced. The entries are those of `slice`, and `values` is a scalar, or an
// array that broadcasts to that slice's shape.
#define WEFT_UPDATE(...)                                                                      \
  template <class T, class E, detail::OperandOrArray V>                                       \
  Acc<T, E> update(Acc<T, E> xs, WEFT_DETAIL_EACH(WEFT_DETAIL_ENTRY, , __VA_ARGS__) V values, \
                   const detail::CallSite& where = {}) {                                      \
    return detail::update_at(where, std::move(xs), std::move(values), __VA_ARGS__);           \
  }

WEFT_DETAIL_FOR_EACH_RANK(WEFT_UPDATE)
#undef WEFT_UPDATE

// `update_with` gives `xs` with one slice replaced by `f` of that slice.
#define WEFT_UPDATE_WITH(...)                                                                        \
  template <class T, class E, class F>                                                               \
  Acc<T, E> update_with(Acc<T, E> xs, WEFT_DETAIL_EACH(WEFT_DETAIL_ENTRY, , __VA_ARGS__) F function, \
                        const detail::CallSite& where = {}) {                                        \
    auto values = function(detail::slice_at(where, xs, __VA_ARGS__));                                \
    return detail::update_at(where, std::move(xs), std::move(values), __VA_ARGS__);                  \
  }

WEFT_DETAIL_FOR_EACH_RANK(WEFT_UPDATE_WITH)
#undef WEFT_UPDATE_WITH

/// The state after each element of each line along an axis, where `step(state, x)` gives the next. `state` is a scalar,
/// or an array with one element for each line.
template <class T, class E, detail::OperandOrArray S, class Step, std::int64_t K = -1>
auto sweepl(Acc<T, E> xs, S state, Step step, detail::Axis<K> = {}, const detail::CallSite& where = {}) {
  return detail::sweep<K>(std::move(xs), state, step, false, where);
}

/// The same, from the last element of each line to the first.
template <class T, class E, detail::OperandOrArray S, class Step, std::int64_t K = -1>
auto sweepr(Acc<T, E> xs, S state, Step step, detail::Axis<K> = {}, const detail::CallSite& where = {}) {
  return detail::sweep<K>(std::move(xs), state, step, true, where);
}

/// As `iterate`, but `step(i, state)` gives `std::tuple(next, output)`. The result is a `std::tuple` of the last state
/// and the outputs, which are stacked along a new leading axis.
template <detail::Operand N, detail::Arrays S, class Step>
auto unfold(const N& count, S initial, Step step, const detail::CallSite& where = {}) {
  using State = typename decltype(detail::settled_state<S, detail::NextOfUnfold<Step>, Exp<std::int64_t>>())::type;
  const detail::NodeRef state = detail::make_node({detail::Op::state}, {});
  const auto iteration =
      detail::wrap<std::int64_t>({detail::make_node({detail::Op::counter, detail::ScalarType::i64}, {state})});
  const detail::FlatArrays first = detail::flat_arrays(std::move(initial));
  const auto stepped = detail::call_in_loop<State>(step, state, first, iteration);
  const detail::NodeRef next = detail::flat_arrays(std::get<0>(stepped)).list_like(first, detail::state_and_step);
  const detail::FlatArrays outputs = detail::flat_arrays(std::get<1>(stepped));
  const detail::NodeRef producer =
      detail::make_unfold(state, first.nodes, detail::lower_extent(count), next->operands, outputs.nodes, where);
  constexpr std::int64_t iterations = detail::static_value<N> < dyn ? 0 : detail::static_value<N>;
  auto stacks = detail::assemble<std::remove_cvref_t<decltype(std::get<1>(stepped))>>(
      detail::UnpackStacks<iterations>{{producer, first.nodes.size()}}, outputs.lengths);
  return std::tuple<State, decltype(stacks)>(detail::unpack<State>(producer, first), std::move(stacks));
}

template <detail::Operand N, detail::StateWithNumbers S, class Step>
auto unfold(const N& count, S initial, Step step, const detail::CallSite& where = {}) {
  return weft::unfold(count, detail::as_arrays(std::move(initial)), std::move(step), where);
}

}  // namespace weft::inline WEFT_ABI
