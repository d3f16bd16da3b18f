// Holds both modes against each other and against central differences.
#pragma once

#include <weft/autodiff.hpp>

#include "support/test.hpp"

using Vector = Acc<double>;
using Matrix = Acc<double, Dims<2>>;
using Number = Acc<double, Extents<>>;
using Function = std::function<Vector(Vector)>;

/// Numbers from `low` to `high` that are in no special relation, the same in every run.
inline Vector generic(i64 count, unsigned seed = 1, double low = -1, double high = 1) {
  std::vector<double> numbers = random_values<double>(count, 1, 1 << 30, seed);
  for (double& number : numbers) number = low + (high - low) * number / (1 << 30);
  return use(std::move(numbers));
}

inline Matrix as_matrix(const Vector& x, i64 rows) { return reshape(x, extents(rows, x.size() / rows)); }
inline Vector as_vector(const Number& x) { return flatten(x); }

inline double inner_product(const std::vector<double>& a, const std::vector<double>& b) {
  REQUIRE(a.size() == b.size());
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

inline bool is_near(double got, double wanted, double tolerance) {
  return std::abs(got - wanted) <= tolerance * (1 + std::abs(wanted));
}

inline void check_first_order(const Vector& x, const Function& f) {
  const auto on_reference = [](const Vector& program) { return run(device("reference"), program).to_vector(); };
  const std::vector<double> y = on_reference(f(x));
  const Vector v = generic(std::ssize(on_reference(x)), 2);
  const Vector w = generic(std::ssize(y), 3);
  const auto [pulled_value, pulled] = vjp(x, w, f);
  const auto [pushed_value, pushed] = jvp(x, v, f);
  const auto [first, backward, second, forward] = run(pulled_value, pulled, pushed_value, pushed);
  const std::vector<double> weights = on_reference(w);
  CHECK(is_near(inner_product(first.to_vector(), weights), inner_product(y, weights), 1e-10));
  CHECK(is_near(inner_product(second.to_vector(), weights), inner_product(y, weights), 1e-10));

  constexpr double step = 1e-6;
  const double by_differences = inner_product(on_reference((f(x + step * v) - f(x - step * v)) / (2 * step)), weights);
  const double by_reverse = inner_product(backward.to_vector(), on_reference(v));
  const double by_forward = inner_product(forward.to_vector(), weights);
  CAPTURE(by_differences, by_reverse, by_forward);
  CHECK(is_near(by_reverse, by_forward, 1e-10));
  CHECK(is_near(by_reverse, by_differences, 1e-6));
}

/// The second order, in all four combinations of the modes, is checked on `reference` alone: it is made of the same
/// operations as the first, and is many more kernels.
inline void check_derivatives(const Vector& x, const Function& f) {
  check_first_order(x, f);
  if (runs_kernels()) return;
  INFO("of the second order");
  check_first_order(x, [&](const Vector& at) { return grad(at, [&](const Vector& y) { return sum(sin(f(y))); }); });
  check_first_order(x, [&](const Vector& at) { return std::get<1>(jvp(at, cos(at), f)); });
}

/// Checks an expression in the vector `x`, which has `size` elements from -1 to 1.
#define CHECK_DERIVATIVES(size, ...)                                                            \
  do {                                                                                          \
    INFO(#__VA_ARGS__);                                                                         \
    check_derivatives(generic(size), [&](Vector x) -> Vector { return flatten(__VA_ARGS__); }); \
  } while (false)

/// The gradient of a sum over an expression in `x`, as it prints.
#define GRADIENT_OF_SUM(at, ...) text(grad(at, [&](auto x) { return sum(__VA_ARGS__); }))

/// The gradient of the sum of `f`, after checking that forward mode gives each of its elements too. NaN equals NaN.
inline std::vector<double> slopes(const std::vector<double>& at, const Function& f) {
  const Vector x = use(at);
  const auto total = [&](const Vector& y) { return sum(f(y)); };
  std::vector<double> backward = values(grad(x, total));
  const std::vector<double> direction = values(generic(std::ssize(at), 2, 1, 2));
  const double wanted = inner_product(backward, direction);
  const double forward = run(std::get<1>(jvp(x, Vector(use(direction)), total))).value();
  CAPTURE(wanted, forward);
  CHECK((std::isfinite(wanted) ? is_near(forward, wanted, 1e-6) : !std::isfinite(forward)));
  return backward;
}

/// Those slopes for an expression in the vector `x`, as they print to six digits.
#define SLOPES(at, ...) \
  fmt::format("{:.6g}", fmt::join(slopes(at, [&](Vector x) -> Vector { return flatten(__VA_ARGS__); }), " "))

inline bool all_finite(const Vector& numbers) {
  return std::ranges::all_of(values(numbers), [](double number) { return std::isfinite(number); });
}
