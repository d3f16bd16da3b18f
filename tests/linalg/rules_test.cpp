// The derivatives of linear algebra, against differences.
#include <weft/linalg.hpp>
#include <weft/sparse.hpp>

#include "derivatives/check.hpp"

namespace {

using ComplexMatrix = Acc<std::complex<double>, Dims<2>>;

/// Checks `f` of a matrix that is far from singular, and has no two equal eigenvalues.
template <class F>
void check_rule(i64 rows, i64 columns, F f) {
  const Matrix shift =
      generate(extents(rows, columns), [](auto i, auto j) { return cond(i == j, 3 + 2 * cast<double>(i), 0); });
  const auto parts = [](const auto& z) -> Vector { return concat(flatten(real(z)), flatten(imag(z))); };
  check_derivatives(generic(2 * rows * columns), [&](const Vector& x) {
    const auto both = reshape(x, extents(2, rows, columns));
    return parts(cast<std::complex<double>>(f(ComplexMatrix(complex(slice(both, 0) + shift, slice(both, 1))))));
  });
}

}  // namespace

TEST_CASE("the adjoint of a solve is a solve") {
  if (runs_kernels())
    return check_first_order(generic(9),
                             [](const Vector& x) { return linalg::solve(as_matrix(x, 3), slice(x, range(0, 3))); });
  check_rule(3, 3, [](const ComplexMatrix& a) { return linalg::solve(reverse(a, axis<0>), a * a); });
  check_rule(3, 3, [](const ComplexMatrix& a) { return linalg::solve_triangular(a, a * a, linalg::Triangle::upper); });
  check_first_order(generic(18), [](const Vector& x) { return flatten(linalg::inv(reshape(x, extents(2, 3, 3)))); });
}

TEST_CASE("factorisations have derivatives") {
  if (runs_kernels()) return;
  check_rule(3, 3, [](const ComplexMatrix& a) { return linalg::cholesky(a); });
  check_rule(3, 3,
             [](const ComplexMatrix& a) { return get<0>(linalg::lu(roll(a, 1, axis<0>))) * linalg::det(a) / 50; });
  for (const auto& [rows, columns] : {std::pair(3, 2), std::pair(2, 3)}) {
    check_rule(rows, columns, [](const ComplexMatrix& a) {
      return concat(flatten(get<0>(linalg::qr(a))), flatten(get<1>(linalg::qr(a))));
    });
    check_rule(rows, columns, [](const ComplexMatrix& a) {
      const auto [u, s, vh] = linalg::svd(a);
      return matmul(u * sin(s), vh);
    });
    check_rule(rows, columns, [](const ComplexMatrix& a) { return linalg::lstsq(a, a * a); });
  }
  check_rule(3, 3, [](const ComplexMatrix& a) {
    const auto [w, v] = linalg::eigh(a);
    return matmul(v * sin(w), conj(transpose(v)));
  });
  const auto squares = [](const Matrix& a) { return sum(pow(get<0>(linalg::eigh(a)), 2)); };
  CHECK(text(grad(Matrix(linalg::eye<double>(2)), squares)) == "[[2, 0], [0, 2]]");
  const auto slope = [](const auto& f) { return [f](const Matrix& a) { return sum(sin(grad(a, f))); }; };
  CHECK_THROWS_AS(run(slope(slope(slope(squares)))(as_matrix(generic(4), 2))), Error);
  const auto singular = [](const Matrix& a) { return sum(pow(linalg::svdvals(a), 3)); };
  CHECK_THROWS_AS(run(slope(slope(slope(singular)))(as_matrix(generic(4), 2))), Error);
  const auto fitted = [](const Matrix& a) { return sum(linalg::lstsq(a, use({1.0, 2.0}))); };
  CHECK_THROWS_AS(run(slope(slope(slope(fitted)))(as_matrix(generic(4), 2))), Error);
}

TEST_CASE("an iterative solution has a gradient by what its function captures, and no wrong one of a higher order") {
  if (runs_kernels()) return;
  const auto matrix = [](const Vector& x) -> Matrix { return as_matrix(x, 3) + 4 * linalg::eye<double>(3); };
  const auto by_gmres = [&](const Vector& x) {
    return sum(sin(sparse::gmres([&](const Vector& y) { return matmul(matrix(x), y); }, Vector(slice(x, range(0, 3))),
                                 {.tolerance = 1e-13})));
  };
  const auto directly = [&](const Vector& x) { return sum(sin(linalg::solve(matrix(x), slice(x, range(0, 3))))); };
  CHECK(run(maximum(abs(grad(generic(9), by_gmres) - grad(generic(9), directly)))).value() < 1e-10);
  const auto by_cg = [](const Vector& x) {
    return sum(sparse::cg([&](const Vector& y) { return x * y; }, Vector(fill(2, 1.0)), {.tolerance = 1e-13}));
  };
  CHECK(run(maximum(abs(grad(Vector(use({1.0, 2.0})), by_cg) + use({1.0, 0.25})))).value() < 1e-10);
  CHECK_THROWS_AS(run(get<1>(jvp(generic(2), generic(2), by_cg))), Error);
  CHECK_THROWS_AS(run(grad(generic(2), [&](const Vector& x) { return sum(grad(x, by_cg)); })), Error);
}
