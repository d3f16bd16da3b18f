// What the algorithms on one matrix share. They are programs in weft, and `batches.hpp` applies them to many.
#pragma once

#include "weft/autodiff.hpp"

namespace weft::inline WEFT_ABI::detail::matrices {

template <class T>
concept Field = std::same_as<T, float> || std::same_as<T, double> || Complex<T>;

template <class T>
using Real = typename RealPart<T>::Type;
template <class T>
using Matrix = Acc<T, Dims<2>>;
template <class T>
using Number = Acc<T, Extents<>>;
using Index = Exp<std::int64_t>;

template <class T>
inline constexpr Real<T> epsilon = std::numeric_limits<Real<T>>::epsilon();

// These take scalars and arrays, of real and of complex numbers.

template <class X>
auto conjugate(const X& x) {
  if constexpr (Complex<ElementOf<X>>)
    return weft::conj(x);
  else
    return x;
}

template <class X>
auto real_part(const X& x) {
  if constexpr (Complex<ElementOf<X>>)
    return weft::real(x);
  else
    return x;
}

template <class X>
auto squared(const X& x) {
  if constexpr (Complex<ElementOf<X>>)
    return weft::norm(x);
  else
    return x * x;
}

/// The larger magnitude of the parts, which cannot overflow.
template <class X>
auto size_of_parts(const X& x) {
  if constexpr (Complex<ElementOf<X>>)
    return weft::max(weft::abs(weft::real(x)), weft::abs(weft::imag(x)));
  else
    return weft::abs(x);
}

/// x - a b, with one rounding if they are real.
template <Field T>
Exp<T> less_product(const Exp<T>& x, const Exp<T>& a, const Exp<T>& b) {
  if constexpr (Complex<T>)
    return x - a * b;
  else
    return weft::fma(-a, b, x);
}

/// x / |x|, or 1 for 0.
template <class T>
Exp<T> phase(const Exp<T>& x) {
  const Exp<Real<T>> length = weft::abs(x);
  return cond(length == 0, Exp<T>(T(1)), Exp<T>(x / cond(length == 0, 1, length)));
}

template <class T>
Matrix<T> adjoint(const Matrix<T>& a) {
  return conjugate(weft::transpose(a));
}

template <class T>
Matrix<T> identity(const Index& rows, const Index& columns) {
  return generate(extents(rows, columns), [](Index i, Index j) { return weft::cast<T>(weft::cast<Real<T>>(i == j)); });
}

/// The elements on or below diagonal `k`, and zeros.
template <class T>
Matrix<T> lower_part(const Matrix<T>& a, std::int64_t k = 0) {
  return generate(a.extents(), [&](Index i, Index j) { return cond(j - i <= k, a(i, j), lit<0>); });
}

template <class T>
Matrix<T> upper_part(const Matrix<T>& a, std::int64_t k = 0) {
  return generate(a.extents(), [&](Index i, Index j) { return cond(j - i >= k, a(i, j), lit<0>); });
}

/// The lower triangle, with half of the diagonal's real part.
template <class T>
Matrix<T> lower_half(const Matrix<T>& a) {
  return generate(a.extents(), [&](Index i, Index j) {
    return cond(j < i, a(i, j), cond(j == i, weft::cast<T>(real_part(a(i, j)) * 0.5), 0));
  });
}

/// The Hermitian matrix that has the lower triangle of `a`.
template <class T>
Matrix<T> hermitian(const Matrix<T>& a) {
  return generate(a.extents(), [&](Index i, Index j) {
    return cond(j < i, a(i, j), cond(j == i, weft::cast<T>(real_part(a(i, j))), conjugate(a(j, i))));
  });
}

template <class T>
Acc<T> diagonal_of(const Matrix<T>& a) {
  return generate(min(a.extent(0), a.extent(1)), [&](Index i) { return a(i, i); });
}

/// An array that is known to have these extents. A loop's results have extents of their own, which hide that.
template <class T, class E, ShapeLike S>
Acc<T, E> with_extents(const Acc<T, E>& xs, const S& shape) {
  return {Adopt{}, make_generate(make_list(to_shape(shape).extents), {},
                                 [&](const Frame& frame) { return frame.element(xs.weft_node()); })};
}

/// A power of two that brings the largest element near 1, or else 1.
template <class T>
Exp<Real<T>> balancing_factor(const Matrix<T>& a) {
  using R = Real<T>;
  const Exp<R> largest = the(fold_all(size_of_parts(stop_gradient(a)), R{0}, ops::max));
  constexpr int most = std::numeric_limits<R>::max_exponent - 2;
  return the(unit(cond(largest > 0 && isfinite(largest), ldexp(Exp<R>(R{1}), -clamp(ilogb(largest), -most, most)), 1)));
}

/// An `acond` with BranchFlags.
template <Arrays S>
S branch_of(const NodeRef& test, Bits flags, const S& if_true, const S& if_false) {
  const FlatArrays like = flat_arrays(if_true);
  return unpack<S>(make_branch(test, make_list(like.nodes), make_list(flat_arrays(if_false).nodes), flags), like);
}

/// An `acond` on extents, of which a plan keeps only one side. Under `compile` both must be built.
template <Arrays S>
S by_size(const Exp<bool>& test, FunctionRef<S()> if_true, FunctionRef<S()> if_false) {
  const NodeRef holds = lower(test).front();
  if (const std::optional<std::int64_t> known = known_index(holds)) return *known != 0 ? if_true() : if_false();
  return branch_of(holds, branch_is_by_size, if_true(), if_false());
}

/// A factorisation takes panels of these widths, one within the other, so that nearly all its work is in products. A
/// matrix that is no wider than the last is taken whole.
inline constexpr std::int64_t wide_panel = 128, narrow_panel = 16;

/// Calls `whole`, or `in_panels` with the width of the panels and the function for one of those, as suits `width`.
template <class Whole, class InPanels, Arrays... X>
auto by_panels(const Index& width, Whole whole, InPanels in_panels, const X&... operands) {
  using Result = decltype(whole(operands...));
  using Function = std::function<Result(const X&...)>;
  const Function narrow = [&](const X&... part) { return in_panels(narrow_panel, Function(whole), part...); };
  const auto wide = [&] {
    const bool is_one_panel = known_index(lower(width).front()).value_or(max_elements) <= wide_panel;
    return is_one_panel ? narrow(operands...) : in_panels(wide_panel, narrow, operands...);
  };
  return by_size<Result>(
      width <= narrow_panel, [&] { return whole(operands...); }, wide);
}

/// Calls `step` with the state and with the bounds of each panel of so many columns.
template <Arrays S, class Step>
S for_each_panel(const Index& columns, std::int64_t width, const S& state, Step step) {
  return iterate((columns + (width - 1)) / width, state, [&](Index number, const S& own) -> S {
    return step(own, Index(number * width), Index(min((number + 1) * width, columns)));
  });
}

/// `value`, whose adjoint by `x` is `backward` of its cotangent. A derivative of a higher order goes through whatever
/// that captures.
template <Arrays X, Arrays V, class Backward>
V with_adjoint(const X& x, const V& value, Backward backward) {
  return with_gradient(
      x, [&](const X& /*at*/) { return stop_gradient(value); },
      [&](const X& /*at*/, const V& cotangent) -> X { return backward(cotangent); });
}

/// The numbers of `value`, with the derivatives of `like`. Only a derivative computes that.
template <Field T, ShapeLike S>
Matrix<T> differentiated_as(const S& shape, const Matrix<T>& value, const Matrix<T>& like) {
  return {Adopt{}, make_generate(make_list(to_shape(shape).extents), {}, [&](const Frame& frame) {
            NodeList parts = frame.element(value.weft_node());
            for (std::size_t k = 0; k != parts.size(); ++k)
              parts[k] = make_surrogate(parts[k], frame.element(like.weft_node())[k]);
            return parts;
          })};
}

/// The same numbers, of which any derivative is an error.
template <class T, class E>
Acc<T, E> without_derivative(const Acc<T, E>& xs) {
  return {Adopt{}, make_map(xs.weft_node(), [](NodeList parts) {
            for (NodeRef& part : parts)
              part = make_reinterpret(part->type, signed_bits(part) ^ constant_like(signed_bits(part), 0));
            return parts;
          })};
}

/// How an algorithm has fared with one matrix: the column at which it has failed, or one of these.
using Verdict = Number<std::int64_t>;
inline constexpr std::int64_t succeeded = std::numeric_limits<std::int64_t>::max(), not_finite = -1;

template <class T, class E>
Verdict finiteness(const Acc<T, E>& xs) {
  return cond(all_of(isfinite(size_of_parts(stop_gradient(xs)))), Exp<std::int64_t>(succeeded), not_finite);
}

inline Verdict convergence(const Number<bool>& goes_on) { return cond(goes_on, 0, Exp<std::int64_t>(succeeded)); }

/// The inverse of a permutation. Where numbers repeat, its elements are still in range.
inline Acc<std::int64_t> inverse_of(const Acc<std::int64_t>& order) {
  const Index count = order.size();
  return fold(generate(extents(count, count), [&](Index i, Index k) { return cond(order(k) == i, k, lit<0>); }), lit<0>,
              ops::max);
}

inline Verdict first_where(const Acc<bool>& fails) {
  return fold_all(generate(fails.extents(), [&](Index k) { return cond(fails(k), k, succeeded); }), succeeded,
                  ops::min);
}

}  // namespace weft::inline WEFT_ABI::detail::matrices
