// Eigenvalues, singular values and least squares, with their derivatives.
//
// The rotations stop when their results are right, which says nothing of their slopes, so no derivative may go through
// them. Each rule captures results that have a rule of their own, down to `highest_order`. The values and the vectors
// have separate rules, so that equal values do no harm unless the vectors are used.
#pragma once

#include "weft/linalg/jacobi.hpp"

namespace weft::inline WEFT_ABI::detail::matrices {

inline constexpr int highest_order = 2;

/// A result that was found from `a` with no derivative. Its derivative by that is an error, where it would be zero.
template <class U, class E, Field T>
Acc<U, E> past_highest_order(const Acc<U, E>& result, const Matrix<T>& a) {
  const NodeRef refusing = lower(the(without_derivative(Number<Real<T>>(weft::sum(size_of_parts(a)))))).front();
  return {Adopt{}, make_map(result.weft_node(), [&](NodeList parts) {
            for (NodeRef& part : parts) part = make_surrogate(part, refusing);
            return parts;
          })};
}

/// Each element off the diagonal over `x(j) - x(i)`, and zeros on it.
template <Field T>
Matrix<T> over_gaps(const Matrix<T>& m, const Acc<Real<T>>& x) {
  return generate(m.extents(), [&](Index i, Index j) { return cond(i == j, 0, m(i, j) / (x(j) - x(i))); });
}

template <Field T>
std::tuple<Acc<Real<T>>, Matrix<T>, Verdict> eigh_of(const Matrix<T>& lower) {
  const Matrix<T> a = hermitian(lower);
  const auto found =
      offering(Routine::syevd, a.extent(0), diagonalised(stop_gradient(a)), [&] { return by_library::eigh(a); });
  const std::tuple plain(with_extents(get<0>(found), a.extent(0)), with_extents(get<1>(found), a.extents()));
  Acc<Real<T>> w = past_highest_order(get<0>(plain), a);
  Matrix<T> v = past_highest_order(get<1>(plain), a);
  for (int order = 0; order != highest_order; ++order) {
    const Acc<Real<T>> values =
        with_adjoint(a, get<0>(plain), [&](const Acc<Real<T>>& by) { return matmul(v * by, adjoint(v)); });
    v = with_adjoint(a, get<1>(plain), [&](const Matrix<T>& by) {
      return matmul(matmul(v, over_gaps<T>(matmul(adjoint(v), by), w)), adjoint(v));
    });
    w = values;
  }
  return {w, v, min(min(finiteness(a), finiteness(get<0>(plain))), get<2>(found))};
}

/// Of any matrix. It has no derivative.
template <Field T>
std::tuple<Svd<T>, Verdict> plain_svd(const Matrix<T>& a) {
  const Index rows = a.extent(0), columns = a.extent(1), side = min(rows, columns);
  const Exp<bool> is_wide = rows < columns;
  const auto either = [&](const Matrix<T>& if_wide, const Matrix<T>& otherwise, const Index& height) {
    return with_extents(by_size<Matrix<T>>(
                            is_wide, [&] { return if_wide; }, [&] { return otherwise; }),
                        extents(height, side));
  };
  const Matrix<T> tall = stop_gradient(either(adjoint(a), a, max(rows, columns)));
  const auto [left, found, right, verdict] =
      offering(Routine::gesvd, tall.extent(0), decomposed(tall), [&] { return by_library::svd(tall); });
  const Acc<Real<T>> values = with_extents(found, side);
  return {{either(right, left, rows), values, either(left, right, columns)},
          min(min(finiteness(a), finiteness(values)), verdict)};
}

template <Field T>
Matrix<T> adjoint_of_vectors(const Svd<T>& at, const Matrix<T>& by_u, const Matrix<T>& by_v) {
  const Matrix<T> left = matmul(adjoint(at.u), by_u), right = matmul(adjoint(at.v), by_v);
  const Matrix<T> skew_left = left - adjoint(left), skew_right = right - adjoint(right);
  const auto down = slice(at.s, all, newaxis);
  const Matrix<T> sums = generate(left.extents(), [&](Index i, Index j) {
    return cond(i == j, 0, (skew_left(i, j) * at.s(j) + at.s(i) * skew_right(i, j)) / (at.s(i) + at.s(j)));
  });
  Matrix<T> middle = over_gaps(sums, at.s);
  if constexpr (Complex<T>) middle = middle + lower_part(upper_part<T>(skew_left / (2 * down)));
  const auto outside = [&](const Matrix<T>& basis, const Matrix<T>& by, const Matrix<T>& within) -> Matrix<T> {
    return cond(basis.extent(0) > basis.extent(1), (by - matmul(basis, within)) / at.s, 0);
  };
  return matmul(matmul(at.u, middle) + outside(at.u, by_u, left), adjoint(at.v)) +
         matmul(at.u, adjoint(outside(at.v, by_v, right)));
}

template <Field T>
std::tuple<Matrix<T>, Acc<Real<T>>, Matrix<T>, Verdict> svd_of(const Matrix<T>& a) {
  using Vectors = std::tuple<Matrix<T>, Matrix<T>>;
  const auto [plain, verdict] = plain_svd(a);
  Svd<T> at{past_highest_order(plain.u, a), past_highest_order(plain.s, a), past_highest_order(plain.v, a)};
  for (int order = 0; order != highest_order; ++order) {
    const Vectors vectors = with_adjoint(a, Vectors(plain.u, plain.v), [&](const Vectors& by) {
      return adjoint_of_vectors(at, get<0>(by), get<1>(by));
    });
    at = {get<0>(vectors),
          with_adjoint(a, plain.s, [&](const Acc<Real<T>>& by) { return matmul(at.u * by, adjoint(at.v)); }),
          get<1>(vectors)};
  }
  return {at.u, at.s, adjoint(at.v), verdict};
}

/// The shortest of the best solutions. As in NumPy, a singular value counts as zero below the rounding of the largest.
/// The derivatives are those of the pseudo-inverse at a fixed rank (Golub and Pereyra, 1973).
template <Field T>
std::tuple<Matrix<T>, Verdict> least_squares_of(const Matrix<T>& a, const Matrix<T>& b) {
  const auto [at, verdict] = plain_svd(a);
  const Exp<Real<T>> least =
      the(fold_all(at.s, Real<T>{0}, ops::max)) * (epsilon<T> * weft::cast<Real<T>>(max(a.extent(0), a.extent(1))));
  const auto applied = [&, &at = at](const Matrix<T>& projected) -> Matrix<T> {
    const auto down = slice(at.s, all, newaxis);
    return matmul(at.v, cond(down > least, projected / down, 0));
  };
  const Matrix<T> plain = applied(adjoint(at.u));
  Matrix<T> p = past_highest_order(plain, a);
  for (int order = 0; order != highest_order; ++order) {
    p = with_adjoint(a, plain, [&](const Matrix<T>& by) -> Matrix<T> {
      const Matrix<T> left = matmul(adjoint(by), matmul(p, adjoint(p))),
                      right = matmul(adjoint(p), matmul(p, adjoint(by)));
      return left - matmul(a, matmul(p, left)) + right - matmul(right, matmul(p, a)) -
             matmul(adjoint(p), matmul(by, adjoint(p)));
    });
  }
  // The product with the pseudo-inverse has the right slopes, but would leave a larger residual.
  const Matrix<T> x = applied(matmul(adjoint(at.u), b));
  return {differentiated_as<T>(x.extents(), x, matmul(p, b)), min(verdict, finiteness(x))};
}

}  // namespace weft::inline WEFT_ABI::detail::matrices
