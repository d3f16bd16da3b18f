// Large matrices, which go to LAPACK or to cuSOLVER.
#include "linalg/checks.hpp"

namespace {

using Square = Acc<double, Dims<2>>;

constexpr i64 side = 34;

bool has_library() {
  const DeviceKind kind = default_device().kind();
  return kind == DeviceKind::cpu || kind == DeviceKind::cuda;
}

/// How often a plan calls a routine.
int calls_of(std::string_view routine, const auto&... arrays) {
  const std::string plan = explain(default_device(), arrays...).text;
  int count = 0;
  for (std::size_t at = 0; (at = plan.find(routine, at)) != std::string::npos; ++at) ++count;
  return count;
}

Square regular(unsigned seed) { return on_device<double>(with_values<double>(side, side, falling(side, 10), seed)); }
Square definite() { return on_device<double>(with_values<double>(side, side, falling(side, 10), 1, 1)); }

/// The mean difference from what `reference` gives, which has no library, over the largest element.
double off_reference(const auto& program) {
  const std::vector<double> got = run(flatten(program)).to_vector();
  const std::vector<double> wanted = run(device("reference"), flatten(program)).to_vector();
  REQUIRE(got.size() == wanted.size());
  double off = 0, largest = 0;
  for (std::size_t k = 0; k != got.size(); ++k) {
    off += std::abs(got[k] - wanted[k]) / static_cast<double>(got.size());
    largest = std::max(largest, std::abs(wanted[k]));
  }
  return off / largest;
}

}  // namespace

TEMPLATE_TEST_CASE("a library's factorisations leave small residuals", "[solvers]", double, std::complex<float>) {
  using T = TestType;
  if (!has_library()) return;
  const double huge = is_complex<T> ? 1e30 : 1e290;
  for (const auto& [scale, condition] : {std::pair(1.0, 0.01 / roundoff<T>), {huge, 100.0}, {1 / huge, 100.0}}) {
    CAPTURE(scale, condition);
    const auto values = falling(side, condition);
    check_solves<T>(with_values<T>(side, side, values).scaled(scale));
    check_cholesky<T>(with_values<T>(side, side, values, 1, 1).scaled(scale));
    check_eigenvalues<T>(with_values<T>(side, side, values, 1, 1).scaled(scale));
    check_rectangle<T>(with_values<T>(side + 5, side, values).scaled(scale));
  }
  const auto deficient = [](i64 k) { return k < 2 ? 3.0 : 0.0; };
  check_rectangle<T>(with_values<T>(side + 5, side, deficient));
  check_eigenvalues<T>(with_values<T>(side, side, deficient, 1, 1));
}

TEST_CASE("each large factorisation is one call, and a gradient takes the same factors", "[solvers]") {
  if (!has_library()) return;
  const Square a = regular(1);
  const Acc<double> b = slice(a, 0);
  CHECK(calls_of(" dpotrf", linalg::cholesky(a)) == 1);
  const auto both = linalg::eigh(a);
  CHECK(calls_of(" dsyevd", get<0>(both), get<1>(both)) == 1);
  CHECK(calls_of(" dgesvd", linalg::svdvals(a)) == 1);
  CHECK(calls_of(" dorgqr", get<0>(linalg::qr(a))) == 1);
  const auto slope = grad(a, [&](const Square& m) { return sum(sin(linalg::solve(m, b))); });
  CHECK(calls_of(" dgetrf", slope) == 1);
  CHECK(calls_of(" dtrsm", slope) == 4);
  CHECK(calls_of("repeat", slope) == 0);
  CHECK(off_reference(slope) < 1e-12);
  CHECK(calls_of(" dgetrf", linalg::inv(stack({a, regular(3)}))) == 1);
  CHECK(off_reference(linalg::inv(stack({a, regular(3)}))) < 1e-12);
  CHECK(calls_of(" dgetrf", linalg::inv(slice(a, range(0, 16), range(0, 16)))) == 0);
}

TEST_CASE("a library leaves its operands as they were, and finds values without their vectors", "[solvers]") {
  if (!has_library()) return;
  const auto held = synchronize(launch(definite()));
  const Square a = use(held);
  CHECK(off_reference(get<0>(linalg::eigh(definite()))) < 1e-13);
  CHECK(run(maximum(abs(reverse(linalg::svdvals(a)) - get<0>(linalg::eigh(a))))).value() < 1e-13);
  run(linalg::solve_triangular(a, a, linalg::Triangle::lower));
  CHECK(run(a).to_vector() == run(definite()).to_vector());
}

TEST_CASE("a library's failures are the same faults", "[solvers]") {
  if (!has_library()) return;
  const Square good = definite(), spoilt = update(good, 20, 3, std::nan(""));
  CHECK_ERROR(ArithmeticError, "matrix [1] of the batch is not positive definite: its pivot in column 7",
              run(linalg::cholesky(stack({good, Square(update(good, 7, 7, -1))}))));
  CHECK_ERROR(ArithmeticError, "is singular: its pivot in column 9", run(linalg::inv(update(good, all, 9, 0))));
  CHECK_ERROR(ArithmeticError, "meets a NaN", run(linalg::inv(spoilt)));
  CHECK_ERROR(ArithmeticError, "meets a NaN", run(get<0>(linalg::eigh(spoilt))));
  CHECK_ERROR(ArithmeticError, "meets a NaN", run(linalg::svdvals(spoilt)));
  CHECK_ERROR(IndexError, "outside extents", run(linalg::cholesky(take(good, iota(side) + 1, axis<0>))));
}

TEST_CASE("a library serves inside compile, iterate and vmap, and under second derivatives") {
  if (default_device().kind() != DeviceKind::cpu) return;
  const auto program = compile(default_device(), [](const Square& m) { return get<0>(linalg::eigh(m)); });
  const Profiler profiler;
  CHECK(download(synchronize(program(run(definite())))).to_vector() ==
        run(get<0>(linalg::eigh(definite()))).to_vector());
  CHECK(fmt::format("{}", profiler).find("LAPACK dsyevd") != std::string::npos);

  const Square a = definite();
  const auto powers = iterate(3, Acc<double>(slice(a, 0)), [&](const Acc<double>& x) { return linalg::solve(a, x); });
  CHECK(calls_of(" dgetrf", powers) == 1);
  CHECK(off_reference(powers) < 1e-12);
  // The rows share the factors, which are not copied for each.
  const auto by_rows = vmap(regular(2), [&](const Acc<double>& right) { return linalg::solve(a, right); });
  CHECK(explain(default_device(), by_rows).temporary_bytes < 20 * side * side * sizeof(double));
  CHECK(off_reference(by_rows) < 1e-12);

  // Each column of this matrix has pivots of equal size.
  const Square tied =
      generate(extents(18, 18), [](auto i, auto j) { return cond(i == j, 0.3, cond(i > j, -0.3, 0.1)); });
  const auto cost = [](const Square& m) { return sum(sin(linalg::solve(m, slice(m * m, all, 0)))); };
  CHECK(off_reference(grad(tied, [&](const Square& m) { return sum(sin(grad(m, cost))); })) < 1e-8);
}
