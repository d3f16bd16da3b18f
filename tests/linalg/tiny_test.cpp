// Many tiny matrices, each of which has a lane or a thread.
#include "linalg/residuals.hpp"

namespace {

using Stack = Acc<double, Dims<3>>;

constexpr i64 many = 1024 + 37;

/// The largest element of each column is in any row.
Stack shuffled(i64 count, i64 n, unsigned seed) {
  std::vector<double> cells = random_values<double>(count * n * n, -50, 50, seed);
  for (i64 k = 0; k != count * n; ++k) cells.begin()[k * n + (k % n + k / n) % n] += 100.0 * static_cast<double>(n);
  return use(std::move(cells), extents(count, n, n));
}

void check_in_kernels(std::size_t most, const auto& program) {
  CHECK(explain(default_device(), program).kernels <= most);
  const std::vector<double> got = run(flatten(program)).to_vector();
  const std::vector<double> wanted = run(device("reference"), flatten(program)).to_vector();
  CHECK(
      std::ranges::equal(got, wanted, [](double a, double b) { return std::abs(a - b) <= 1e-11 * (1 + std::abs(b)); }));
}

}  // namespace

TEST_CASE("a batch of tiny factorisations is one kernel, with the maps around it") {
  if (!runs_kernels()) return;
  for (const i64 n : {1, 3, 5}) check_in_kernels(1, 2 * linalg::solve(shuffled(many, n, 1) + 1, shuffled(many, n, 2)));
  const Stack a = shuffled(many, 3, 3);
  check_in_kernels(1, linalg::det(a));
  check_in_kernels(1, linalg::cholesky(einsum<"pik,pjk->pij">(a, a)));
  check_in_kernels(1, get<0>(linalg::eigh(a)));
  check_in_kernels(1, get<1>(linalg::qr(a)));
  check_in_kernels(4, grad(a, [](const Stack& m) { return sum(sin(100 * linalg::inv(m))); }));
  check_in_kernels(2, vmap(a, [](const Acc<double, Dims<2>>& m) {
                     return iterate(9, fill(3, 1.0), [&](const Acc<double>& x) { return x + linalg::solve(m, x * x); });
                   }));
  CHECK(explain(linalg::solve(shuffled(many, 16, 1), use(std::vector(16, 1.0)))).kernels == 1);
}

TEST_CASE("a tiny matrix that fails among many is named") {
  const Stack a = shuffled(many, 3, 1) + 1, b = shuffled(many, 3, 2);
  CHECK_ERROR(ArithmeticError, "matrix [1059] of the batch is singular: its pivot in column 1",
              run(2 * linalg::solve(Stack(update(a, many - 2, all, 1, 0)), b)));
  CHECK_ERROR(ArithmeticError, "matrix [7] of the batch meets a NaN",
              run(2 * linalg::solve(Stack(update(a, 7, 0, 2, std::nan(""))), b)));
}
