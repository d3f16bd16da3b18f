// Sparse matrices and iterative solvers, against the dense ones.
#include <weft/sparse.hpp>

#include "linalg/residuals.hpp"

namespace {

/// Diffusion along a line, with a drift that makes it unsymmetric.
sparse::Csr<double> diffusion(i64 n, double drift) {
  const Acc<i64> left = iota(n - 1), right = left + 1, all_rows = iota(n);
  const auto each = [](i64 count, double value) { return Acc<double>(fill(count, value)); };
  return sparse::from_triplets(concat({left, right, all_rows, all_rows}), concat({right, left, all_rows, all_rows}),
                               concat({each(n - 1, drift - 1), each(n - 1, -drift - 1), each(n, 2), each(n, 0.5)}),
                               extents(n, n));
}

}  // namespace

TEST_CASE("a sparse matrix adds its duplicates, and multiplies as its dense form does") {
  const auto a = sparse::from_triplets(use({2, 0, 2, 0}), use({1, 3, 1, 0}), use({1.0, 2.0, 4.0, 8.0}), extents(4, 5));
  CHECK(text(a.offsets) == "[0, 2, 2, 3, 3]");
  CHECK(text(sparse::to_dense(a)) == "[[8, 0, 0, 2, 0], [0, 0, 0, 0, 0], [0, 5, 0, 0, 0], [0, 0, 0, 0, 0]]");
  const auto x = cast<double>(reshape(iota(10), extents(5, 2)));
  CHECK(text(sparse::matmul(a, x)) == "[[12, 22], [0, 0], [10, 15], [0, 0]]");
  CHECK(text(sparse::matmul(sparse::transpose(a), use({1.0, 2.0, 3.0, 4.0}))) == "[8, 15, 0, 2, 0]");
  CHECK_ERROR(IndexError, "entry 1 of a sparse matrix is at [0, 5], which is outside extents [4, 5]",
              run(sparse::from_triplets(use({2, 0}), use({1, 5}), use({1.0, 2.0}), extents(4, 5)).values));
  const sparse::Csr stray(use({0, 1, 2}), use({0, 1 << 30}), use({1.0, 2.0}), extents(2, 5));
  CHECK_ERROR(IndexError, "index [1073741824] is outside extents [5]", run(sparse::matmul(stray, x)));
  if (runs_kernels()) return;
  CHECK_ERROR(IndexError, "has 1 entries, but no columns",
              run(sparse::matmul(sparse::Csr(use({0, 1}), use({0}), use({1.0}), extents(1, 0)), fill(0, 1.0))));
  CHECK_ERROR(ShapeError, "cannot multiply matrices [4, 5] and [2]", run(sparse::matmul(a, use({1.0, 2.0}))));
  const auto given = [](int last, i64 column) {
    return sparse::Csr(use({0, 1, last}), use<i64>({0, column}), use({1.0, 2.0}), extents(2, 2));
  };
  CHECK(text(sparse::to_dense(given(2, 1))) == "[[1, 0], [0, 2]]");
  CHECK_ERROR(ShapeError, "offsets must rise", run(sparse::to_dense(given(3, 1))));
  CHECK_ERROR(IndexError, "outside extents", run(sparse::matmul(given(2, i64{1} << 32), use({1.0, 2.0}))));
}

TEST_CASE("rows of any length are multiplied as by a plain loop") {
  const i64 rows = runs_kernels() && default_device().kind() != DeviceKind::cpu ? 60 : 3000;
  std::vector<i64> offsets{0};
  for (const int length : random_values<int>(rows, 0, 40, 1)) offsets.push_back(offsets.back() + length);
  const std::vector<int> columns = random_values<int>(offsets.back(), 0, 49, 2), x = random_values<int>(50, -9, 9, 3);
  const std::vector<int> values = random_values<int>(offsets.back(), -9, 9, 4);
  std::vector<int> wanted(offsets.size() - 1);
  for (std::size_t i = 0; i != wanted.size(); ++i) {
    for (i64 k = offsets[i]; k != offsets[i + 1]; ++k) wanted[i] += values.begin()[k] * x.begin()[columns.begin()[k]];
  }
  const sparse::Csr a(use(offsets), use(columns), use(values), extents(rows, 50));
  CHECK(run(sparse::matmul(a, use(x))).to_vector() == wanted);
}

TEST_CASE("iterative solvers meet their tolerance, or say that they do not") {
  const Acc<double> b = sin(cast<double>(iota(30))) * 1e200;
  const auto residual = [&](const auto& apply, const Acc<double>& x) {
    return run(linalg::vector_norm(apply(x) - b) / linalg::vector_norm(b)).value();
  };
  const auto symmetric = [a = diffusion(30, 0)](const Acc<double>& x) { return sparse::matmul(a, x); };
  const auto drifting = [a = diffusion(30, 0.4)](const Acc<double>& x) { return sparse::matmul(a, x); };
  CHECK(residual(symmetric, sparse::cg(symmetric, b, {.tolerance = 1e-10})) <= 1e-10);
  CHECK(residual(drifting, sparse::gmres(drifting, b, {.tolerance = 1e-10, .restart = 6})) <= 1e-10);
  CHECK_ERROR(ArithmeticError, "does not converge: after 3 iterations",
              run(sparse::cg(symmetric, b, {.max_iterations = 3})));
  if (runs_kernels()) return;
  const auto nothing = [](const Acc<double>& x) { return x * 0; };
  CHECK_ERROR(ArithmeticError, "does not converge", run(sparse::gmres(nothing, b)));
  CHECK_ERROR(ArithmeticError, "does not converge", run(sparse::cg(nothing, b)));
  CHECK_ERROR(ArithmeticError, "does not converge", run(sparse::cg(symmetric, b / 0.0)));
  CHECK(text(sparse::gmres(nothing, use({0.0, 0.0}))) == "[0, 0]");
  CHECK(text(sparse::gmres([](const Acc<double>& x) { return 2 * x; }, use({2.0, 0.0}))) == "[1, 0]");
}
