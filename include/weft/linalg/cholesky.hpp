// Cholesky's factorisation of the Hermitian matrix that has a given lower triangle.
#pragma once

#include "weft/linalg/triangular.hpp"

namespace weft::inline WEFT_ABI::detail::matrices {

/// The factor in the lower triangle, and anything above it. A pivot that is not positive leaves 0 on the diagonal.
/// The steps take a panel, whose top is square. Each looks left: it subtracts all earlier panels in one product.
template <Field T>
Matrix<T> cholesky_in_place(const Matrix<T>& matrix) {
  const auto whole = [](const Matrix<T>& panel) -> Matrix<T> {
    return with_extents(
        iterate(panel.extent(1), panel,
                [](Index k, const Matrix<T>& a) -> Matrix<T> {
                  const Exp<Real<T>> pivot = the(sqrt(max(real_part(slice(a, k, k)), 0)));
                  const Acc<T> column = generate(a.extent(0), [&](Index i) {
                    return cond(i == k, weft::cast<T>(pivot), cond(pivot == lit<0>, lit<0>, a(i, k) / pivot));
                  });
                  return generate(a.extents(), [&](Index i, Index j) {
                    return cond(j < k || i < j, a(i, j),
                                cond(j == k, column(i), less_product<T>(a(i, j), column(i), conjugate(column(j)))));
                  });
                }),
        panel.extents());
  };
  const auto in_panels = [](std::int64_t width, const auto& inner, const Matrix<T>& panel) {
    return with_extents(
        for_each_panel(panel.extent(1), width, panel,
                       [&](const Matrix<T>& a, Index first, Index end) {
                         const auto own = range(first, end), below = range(first, from_end(0)), done = range(0, first);
                         return update(a, below, own,
                                       inner(slice(a, below, own) -
                                             matmul(slice(a, below, done), adjoint<T>(slice(a, own, done)))));
                       }),
        panel.extents());
  };
  return by_panels(matrix.extent(1), whole, in_panels, matrix);
}

/// A pivot fails if it is no larger than the rounding of the sum that it is left from. An indefinite matrix can
/// overflow after its first such pivot, so only the operand is tested for NaN.
template <Field T>
std::tuple<Matrix<T>, Verdict> cholesky_of(const Matrix<T>& a) {
  const Matrix<T> own = with_extents(cholesky_in_place(a), a.extents());
  const Matrix<T> l = lower_part(offering_matrix(Routine::potrf, own, [&] { return by_library::cholesky(a); }));
  const Acc<bool> is_lost =
      !(real_part(diagonal_of(l)) > std::sqrt(2 * epsilon<T>) * sqrt(abs(real_part(diagonal_of(a)))));
  const Matrix<T> factor = with_adjoint(a, l, [&](const Matrix<T>& cotangent) {
    const auto over_adjoint = [&](const Matrix<T>& m) {
      return solve_upper(adjoint(l), m, Diagonal::given, Order::columns);
    };
    const Matrix<T> whole =
        over_adjoint(adjoint(over_adjoint(lower_half<T>(matmul(adjoint(l), lower_part(cotangent))))));
    return lower_half<T>(whole + adjoint(whole));
  });
  return {factor, min(finiteness(lower_part(a)), first_where(is_lost))};
}

}  // namespace weft::inline WEFT_ABI::detail::matrices
