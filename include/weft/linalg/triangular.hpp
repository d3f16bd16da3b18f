// Substitution with a triangular matrix. Nothing here reads the other triangle, or checks the diagonal.
#pragma once

#include "weft/linalg/routines.hpp"

namespace weft::inline WEFT_ABI::linalg {

enum class Triangle : std::uint8_t { lower, upper };

}  // namespace weft::inline WEFT_ABI::linalg

namespace weft::inline WEFT_ABI::detail::matrices {

enum class Diagonal : std::uint8_t { given, ones };

/// How a triangle is likely to lie in memory. A library then takes it with no copy.
enum class Order : std::uint8_t { rows, columns };

template <Field T>
Matrix<T> substituted(const Matrix<T>& triangle, const Matrix<T>& right, Diagonal diagonal) {
  const auto whole = [diagonal](const Matrix<T>& t, const Matrix<T>& b) -> Matrix<T> {
    return with_extents(
        iterate(t.extent(0), b,
                [&](Index k, const Matrix<T>& x) -> Matrix<T> {
                  const Acc<T> row =
                      diagonal == Diagonal::ones ? Acc<T>(slice(x, k)) : Acc<T>(slice(x, k) / slice(t, k, k));
                  return generate(x.extents(), [&](Index i, Index j) {
                    return cond(i < k, x(i, j), cond(i == k, row(j), less_product<T>(x(i, j), t(i, k), row(j))));
                  });
                }),
        b.extents());
  };
  const auto in_panels = [](std::int64_t width, const auto& inner, const Matrix<T>& t, const Matrix<T>& b) {
    return with_extents(
        for_each_panel(t.extent(0), width, b,
                       [&](const Matrix<T>& x, Index first, Index end) {
                         const auto own = range(first, end), done = range(0, first);
                         return update(
                             x, own,
                             inner(slice(t, own, own), slice(x, own) - matmul(slice(t, own, done), slice(x, done))));
                       }),
        b.extents());
  };
  return by_panels(triangle.extent(0), whole, in_panels, triangle, right);
}

template <Field T>
Matrix<T> solve_with(linalg::Triangle part, const Matrix<T>& triangle, const Matrix<T>& right, Diagonal diagonal,
                     Order order) {
  const bool is_lower = part == linalg::Triangle::lower, is_by_rows = order == Order::rows;
  // An upper triangle is a lower one with both axes reversed.
  const Matrix<T> own =
      is_lower
          ? substituted(triangle, right, diagonal)
          : reverse(substituted<T>(reverse(reverse(triangle), axis<0>), reverse(right, axis<0>), diagonal), axis<0>);
  const int flags = (is_lower == is_by_rows ? triangle_is_upper : 0) | (is_by_rows ? 0 : triangle_is_transposed) |
                    (diagonal == Diagonal::ones ? triangle_has_unit_diagonal : 0);
  return offering_matrix(Routine::trsm, with_extents(own, right.extents()), [&] {
    return by_library::substitution(is_by_rows ? in_memory(triangle) : by_columns(triangle), flags, right);
  });
}

template <Field T>
Matrix<T> solve_lower(const Matrix<T>& triangle, const Matrix<T>& right, Diagonal diagonal = Diagonal::given,
                      Order order = Order::rows) {
  return solve_with(linalg::Triangle::lower, triangle, right, diagonal, order);
}

template <Field T>
Matrix<T> solve_upper(const Matrix<T>& triangle, const Matrix<T>& right, Diagonal diagonal = Diagonal::given,
                      Order order = Order::rows) {
  return solve_with(linalg::Triangle::upper, triangle, right, diagonal, order);
}

/// The solution `x` of a system, with its adjoint: a solve with the adjoint matrix. `part_of` picks what the system has
/// read of its matrix.
template <Field T>
Matrix<T> as_solution(const Matrix<T>& a, const Matrix<T>& b, const Matrix<T>& x,
                      FunctionRef<Matrix<T>(const Matrix<T>&)> solve_adjoint,
                      FunctionRef<Matrix<T>(const Matrix<T>&)> part_of) {
  return with_adjoint(std::tuple(a, b), x, [&](const Matrix<T>& cotangent) {
    const Matrix<T> by_right = solve_adjoint(cotangent);
    return std::tuple(part_of(-matmul(by_right, adjoint(x))), by_right);
  });
}

}  // namespace weft::inline WEFT_ABI::detail::matrices
