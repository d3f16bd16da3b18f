// Dense linear algebra, by the residuals of its results.
#include "linalg/checks.hpp"

namespace {

using Matrix = Acc<double, Dims<2>>;

}  // namespace

TEMPLATE_TEST_CASE("factorisations leave small residuals", "", double, std::complex<float>) {
  using T = TestType;
  // A device that compiles takes one case of each kind of program.
  const bool is_thorough = !runs_kernels();
  if (!is_thorough && is_complex<T>) return check_solves<T>(random_matrix<T>(5, 5, 1));
  const double huge = is_complex<T> ? 1e30 : 1e290;
  for (const i64 n : is_thorough ? std::vector<i64>{0, 1, 2, 7, 19} : std::vector<i64>{19}) {
    for (const double scale : is_thorough&& n < 19 ? std::vector{1.0, huge, 1 / huge} : std::vector{1.0}) {
      for (const double condition : is_thorough ? std::vector{1.0, 100.0, 0.01 / roundoff<T>} : std::vector{100.0}) {
        CAPTURE(n, scale, condition);
        check_solves<T>(with_values<T>(n, n, falling(n, condition)).scaled(condition > 100 && scale < 1 ? 1 : scale));
        check_cholesky<T>(
            with_values<T>(n, n, falling(n, condition), 1, 1).scaled(condition > 100 && scale < 1 ? 1 : scale));
        const i64 side = std::min<i64>(n, is_thorough ? 12 : 5);
        const auto signed_values = [&](i64 k) { return falling(side, condition)(k) * (k % 3 == 0 ? -1 : 1); };
        check_eigenvalues<T>(with_values<T>(side, side, signed_values, 1, 1).scaled(scale));
        check_rectangle<T>(with_values<T>(side + 3, side, falling(side, condition)).scaled(scale));
      }
    }
  }
  if (!is_thorough) return;
  const auto deficient = [](i64 k) { return k < 2 ? 3.0 : 0.0; };
  for (const Plain& a :
       {with_values<T>(4, 7, deficient), with_values<T>(6, 6, deficient), Plain{5, 3}, Plain{0, 3}, Plain::identity(3)})
    check_rectangle<T>(a);
  for (const Plain& a : {with_values<T>(6, 6, deficient, 1, 1), Plain{3, 3}}) check_eigenvalues<T>(a);
}

TEST_CASE("a matrix of several wide panels is factored") {
  if (default_device().kind() != DeviceKind::cpu) return;
  const Plain a = random_matrix<double>(150, 150, 3);
  check_solves<double>(a);
  check_cholesky<double>(a * a.adjoint());
}

TEST_CASE("small results are those of NumPy") {
  const Matrix a = use({2.0, 1.0, 4.0, 3.0}, extents(2, 2)), flat = use({1.0, 2.0, 2.0, 4.0}, extents(2, 2));
  const auto rounded = [](const auto& x) { return text(round(x * 1e6) / 1e6 + 0.0); };
  CHECK(rounded(linalg::inv(a)) == "[[1.5, -0.5], [-2, 1]]");
  CHECK(rounded(linalg::solve_triangular(a, use({4.0, 3.0}), linalg::Triangle::upper)) == "[1.5, 1]");
  CHECK(rounded(linalg::det(stack({a, flat, Matrix(reverse(a))}))) == "[2, 0, -2]");
  const auto [sign, size] = linalg::slogdet(stack({Matrix(reverse(a) * 1e200), flat}));
  CHECK(text(sign) == "[-1, 0]");
  CHECK(rounded(size) == "[921.727184, -inf]");
  if (runs_kernels()) return;
  CHECK(rounded(get<1>(linalg::qr(a))) == "[[-4.472136, -3.130495], [0, 0.447214]]");
  CHECK(rounded(linalg::lstsq(flat, use({1.0, 3.0}))) == "[0.28, 0.56]");
  CHECK(rounded(linalg::lstsq(Matrix(use({1.0, 1.0, 1.0, 2.0, 1.0, 3.0}, extents(3, 2))), use({1.0, 2.0, 2.0}))) ==
        "[0.666667, 0.5]");
  CHECK(text(linalg::diagonal(concat(a, flat), 1)) == "[1, 2]");
  CHECK(text(linalg::diagonal(a, -5)) == "[]");
  CHECK(text(linalg::tril(a, -1) + linalg::triu(flat) + linalg::eye<double>(2)) == "[[2, 2], [4, 5]]");
  CHECK(text(linalg::det(Matrix(fill(extents(0, 0), 0.0)))) == "1");
}

TEST_CASE("a norm overflows only if its result does") {
  for (const double scale : {1.0, 0x1p1020, 0x1p479, 0x1p-482, 0x1p-1070})
    CHECK(run(linalg::vector_norm(use({3.0, -4.0}) * scale)).value() == 5 * scale);
  CHECK(run(linalg::vector_norm(use({0x3p120F, 0x4p120F}))).value() == 0x5p120F);
  CHECK(std::isnan(run(linalg::vector_norm(use({1e300, std::nan("")}))).value()));
}

TEST_CASE("leading axes are batches, and static extents flow through") {
  const auto noise =
      reshape(flatten(on_device<double>(random_matrix<double>(18, 3, 4))), extents(2, 3, lit<3>, lit<3>));
  const auto a = noise + 4 * linalg::eye<double>(lit<3>);
  const auto x = linalg::solve(a, noise);
  static_assert(std::same_as<decltype(x), const Acc<double, Extents<dyn, dyn, 3, 3>>>);
  CHECK(run(maximum(abs(matmul(a, x) - noise))).value() < 1e-14);
  const Acc<double> b = use({1.0, 2.0, 3.0});
  const auto by_rows = vmap(slice(a, 1), [&](auto one) { return linalg::solve(one, b); });
  CHECK(run(maximum(abs(slice(linalg::solve(a, b), 1) - by_rows))).value() < 1e-14);
  const auto program =
      compile(default_device(), [](const Matrix& m, const Acc<double>& right) { return linalg::solve(m, right); });
  for (const i64 n : {3, 18}) {
    const Plain m = random_matrix<double>(n, n, 5), right = random_matrix<double>(n, 1, 6);
    const Plain found =
        on_host(download(synchronize(program(run(on_device<double>(m)), run(flatten(on_device<double>(right)))))));
    CHECK(is_small<double>(m * found - right, m.norm() * found.norm()));
  }
}

TEST_CASE("a matrix that an algorithm cannot take is a fault with its place") {
  const Matrix good = linalg::eye<double>(3),
               counted = use({1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0}, extents(3, 3));
  const Acc<double> b = use({1.0, 1.0, 1.0});
  const Matrix spoilt = update(good, 2, 0, std::nan(""));
  CHECK_ERROR(ArithmeticError, "matrix [1] of the batch is singular: its pivot in column 2",
              run(linalg::solve(stack({good, counted}), b)));
  CHECK_ERROR(ArithmeticError, "the matrix is not positive definite: its pivot in column 1",
              run(linalg::cholesky(counted)));
  CHECK_ERROR(ArithmeticError, "matrix [0] of the batch meets a NaN", run(linalg::solve(stack({spoilt, good}), b)));
  if (runs_kernels()) return;
  const auto invert = [](const auto& matrices) { return linalg::inv(matrices); };
  CHECK_ERROR(ArithmeticError, "matrix [1] of the batch meets a NaN", run(vmap(stack({good, spoilt}), invert)));
  CHECK_ERROR(ArithmeticError, "matrix [1, 0] of the batch is singular",
              run(vmap(stack({stack({good, good}), stack({counted, good})}), invert)));
  CHECK_ERROR(ArithmeticError, "meets a NaN", run(linalg::det(update(spoilt, 0, 0, 0))));
  CHECK_ERROR(ArithmeticError, "meets a NaN", run(linalg::det(transpose(spoilt))));
  CHECK_ERROR(ArithmeticError, "meets a NaN", run(linalg::solve(good, b / 0.0)));
  CHECK_ERROR(ArithmeticError, "meets a NaN", run(linalg::cholesky(spoilt)));
  CHECK_ERROR(ArithmeticError, "meets a NaN", run(get<0>(linalg::eigh(spoilt))));
  CHECK_ERROR(ArithmeticError, "meets a NaN", run(linalg::svdvals(spoilt)));
  CHECK_ERROR(ArithmeticError, "meets a NaN", run(get<1>(linalg::qr(spoilt))));
  CHECK_ERROR(ArithmeticError, "meets a NaN", run(linalg::det(spoilt)));
  CHECK_ERROR(ArithmeticError, "is singular: its pivot in column 1",
              run(linalg::solve_triangular(update(good, 1, 1, 0), b, linalg::Triangle::lower)));
  CHECK_ERROR(ShapeError, "must be square, but the extents are [2, 3]", run(linalg::inv(slice(good, range(0, 2)))));
  CHECK_ERROR(ShapeError, "matrices [3, 3] do not fit the right-hand side [2]",
              run(linalg::solve(good, use({1.0, 2.0}))));
  CHECK(text(linalg::solve(good * use({1e-100, 1.0, 1e100}), b)) == "[1e+100, 1, 1e-100]");
}
