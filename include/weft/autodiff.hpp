// Derivatives of any function of arrays, in reverse and in forward mode.
//
// Each of these rewrites the expression as soon as its function returns. The result is an ordinary expression, which
// fuses, runs on every device, and can be differentiated again.
#pragma once

#include "weft/weft.hpp"
// It comes after the header that sets how the engine is compiled.
#include "weft/transforms/autodiff/reverse.hpp"

namespace weft::inline WEFT_ABI {

namespace detail {

/// The arrays of an argument, and of the function's result on new parameters that equal them.
template <Arrays X, class F>
struct Applied {
  static_assert(
      requires(F & f, X x) {
        { f(x) } -> Arrays;
      },
      "weft: the function to differentiate takes its argument whole, and returns an array, or a std::tuple or "
      "std::vector of them.");
  using Result = std::decay_t<std::invoke_result_t<F&, X>>;

  Applied(const X& x, F& f) : argument(flat_arrays(x)) {
    argument.nodes = make_parameters(argument.nodes);
    result = flat_arrays(f(like_argument(argument.nodes)));
  }

  [[nodiscard]] X like_argument(const NodeList& nodes) const {
    return assemble<X>(FromNodes{nodes.data()}, argument.lengths);
  }
  [[nodiscard]] Result like_result(const NodeList& nodes) const {
    return assemble<Result>(FromNodes{nodes.data()}, result.lengths);
  }

  FlatArrays argument, result;
};

/// The same for reverse mode.
template <Arrays X, class F>
Applied<X, F> applied_for_adjoint(const X& x, F& f) {
  const ReversedCall call;
  return {x, f};
}

template <class A, class B>
inline constexpr bool alike = false;
template <class T, class A, class B>
inline constexpr bool alike<Acc<T, A>, Acc<T, B>> = A::rank() == B::rank();
template <class... A, class... B>
  requires(sizeof...(A) == sizeof...(B))
inline constexpr bool alike<std::tuple<A...>, std::tuple<B...>> = (alike<A, B> && ...);
template <class A, class B>
inline constexpr bool alike<std::vector<A>, std::vector<B>> = alike<A, B>;

template <class R>
inline constexpr bool is_real_number = false;
template <class T, class E>
inline constexpr bool is_real_number<Acc<T, E>> = Floating<T>&& E::rank() == 0;

/// Whether an element, or that of any array in a set, has a field that is a float.
template <class T>
consteval bool has_float() {
  if constexpr (Compound<T>) {
    return []<class... Part>(TypeList<Part...>) { return (has_float<Part>() || ...); }(PartsOf<T>{});
  } else {
    return Floating<T>;
  }
}

template <class X>
inline constexpr bool holds_float = false;
template <class T, class E>
inline constexpr bool holds_float<Acc<T, E>> = has_float<T>();
template <class... X>
inline constexpr bool holds_float<std::tuple<X...>> = (holds_float<X> || ...);
template <class X>
inline constexpr bool holds_float<std::vector<X>> = holds_float<X>;

/// Requires of a point that a derivative by it could be other than zero.
template <Arrays X>
consteval void require_float() {
  static_assert(holds_float<X>, "weft: the point of a derivative has no float, so cast it to float or double first.");
}

/// Requires that two sets of arrays have the same element types and ranks.
template <Arrays A, Arrays B>
consteval void require_alike() {
  static_assert(alike<A, B>,
                "weft: a tangent or a cotangent must have the element types and the ranks of what it belongs to.");
}

/// `given`, checked to have the extents of `like`, array by array.
inline NodeList with_extents_of(const FlatArrays& like, const FlatArrays& given, const char* what, Location where) {
  NodeList arrays = given.list_like(like, what)->operands;
  for (std::size_t k = 0; k != arrays.size(); ++k) {
    const NodeRef array = arrays[k];
    arrays[k] = make_generate(shape_node(like.nodes[k]), {same_shapes(shape_of(like.nodes[k]), shape_of(array), where)},
                              [&](const Frame& frame) { return frame.element(array); });
  }
  return arrays;
}

}  // namespace detail

/// `std::tuple(f(x), product)`, where the product is `cotangent` times the Jacobian of `f` at `x`, in the form of `x`.
/// `x` is an array, or a `std::tuple` or `std::vector` of them, and so is the result of `f`. What `f` captures is
/// constant.
template <detail::Arrays X, detail::Arrays C, class F>
auto vjp(const X& x, const C& cotangent, F f, const detail::CallSite& where = {}) {
  const auto applied = detail::applied_for_adjoint(x, f);
  using Result = typename detail::Applied<X, F>::Result;
  detail::require_float<X>();
  detail::require_alike<Result, C>();
  const detail::NodeList given =
      detail::with_extents_of(applied.result, detail::flat_arrays(cotangent), "a result and its cotangent", where);
  const detail::Differentiated found = detail::pull_back(applied.argument.nodes, applied.result.nodes, given);
  return std::tuple<Result, X>(applied.like_result(found.values), applied.like_argument(found.derivatives));
}

/// `std::tuple(f(x), product)`, where the product is the Jacobian of `f` at `x` times `tangent`, in the form of `f(x)`.
template <detail::Arrays X, detail::Arrays V, class F>
auto jvp(const X& x, const V& tangent, F f, const detail::CallSite& where = {}) {
  detail::require_float<X>();
  detail::require_alike<X, V>();
  const detail::Applied<X, F> applied(x, f);
  using Result = typename detail::Applied<X, F>::Result;
  const detail::NodeList given =
      detail::with_extents_of(applied.argument, detail::flat_arrays(tangent), "an argument and its tangent", where);
  const detail::Differentiated found = detail::push_forward(applied.argument.nodes, applied.result.nodes, given);
  return std::tuple<Result, Result>(applied.like_result(found.values), applied.like_result(found.derivatives));
}

/// `std::tuple(f(x), gradient)`, where `f` gives one real number, as an array of rank 0.
template <detail::Arrays X, class F>
auto value_and_grad(const X& x, F f) {
  detail::require_float<X>();
  const auto applied = detail::applied_for_adjoint(x, f);
  using Result = typename detail::Applied<X, F>::Result;
  static_assert(
      detail::is_real_number<Result>,
      "weft: a gradient needs a function that gives one real number, as an array of rank 0; sum it, or use vjp.");
  const detail::NodeRef& value = applied.result.nodes.front();
  const detail::NodeRef one =
      detail::filled_like(value, {detail::constant_like(detail::zeros_of(value->fields).front(), 1)});
  const detail::Differentiated found = detail::pull_back(applied.argument.nodes, applied.result.nodes, {one});
  return std::tuple<Result, X>(applied.like_result(found.values), applied.like_argument(found.derivatives));
}

/// The gradient of `f` at `x`, in the form of `x`. Fields that are integers or `bool` get zeros.
template <detail::Arrays X, class F>
X grad(const X& x, F f) {
  return std::get<1>(weft::value_and_grad(x, std::move(f)));
}

/// `x`, which counts as a constant in every derivative.
template <Expression X>
auto stop_gradient(const X& x) {
  return detail::wrap<detail::Natural<X>, detail::VariablesOf<X>>(detail::as_constants(detail::lower(x)));
}

template <detail::Arrays X>
X stop_gradient(const X& x) {
  detail::FlatArrays flat = detail::flat_arrays(x);
  for (detail::NodeRef& array : flat.nodes) array = detail::make_map(array, detail::as_constants);
  return detail::assemble<X>(detail::FromNodes{flat.nodes.data()}, flat.lengths);
}

/// `f(x)`, whose adjoint is `backward(x, cotangent)`. That takes a cotangent in the form of `f(x)`, and gives one in
/// the form of `x`. Forward mode throws unless it is linear in the cotangent.
template <detail::Arrays X, class F, class Backward>
auto with_gradient(const X& x, F f, Backward backward, const detail::CallSite& where = {}) {
  using Result = typename detail::Applied<X, F>::Result;
  static_assert(
      requires(Result cotangent) {
        { backward(x, cotangent) } -> detail::Arrays;
      },
      "weft: the backward function of with_gradient takes the argument and a cotangent of the result, and returns "
      "arrays.");
  const detail::FlatArrays inputs = detail::flat_arrays(x);
  const detail::FlatArrays outputs = detail::flat_arrays(f(weft::stop_gradient(x)));
  const std::size_t count = outputs.nodes.size();
  const detail::NodeList both = detail::joined(outputs.nodes, inputs.nodes);
  const detail::NodeRef state = detail::make_node({detail::Op::state}, {});
  const detail::NodeList held = detail::held_like(state, both);
  const auto adjoint = backward(detail::assemble<X>(detail::FromNodes{held.data() + count}, inputs.lengths),
                                detail::assemble<Result>(detail::FromNodes{held.data()}, outputs.lengths));
  detail::require_alike<X, std::remove_const_t<decltype(adjoint)>>();
  const detail::NodeList next = detail::joined(
      {held.begin(), held.begin() + count},
      detail::with_extents_of(inputs, detail::flat_arrays(adjoint), "an argument and its cotangent", where));
  const detail::NodeRef rule =
      detail::make_node({detail::Op::repeat, {}, static_cast<std::uint32_t>(count), detail::repeat_is_rule},
                        {state, detail::make_list(both), detail::make_bool(false), detail::make_list(next)});
  return detail::assemble<Result>(detail::FromNodes{detail::held_like(rule, outputs.nodes).data()}, outputs.lengths);
}

}  // namespace weft::inline WEFT_ABI
