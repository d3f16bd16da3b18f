// Derivatives of functions whose rows go different ways, and of functions with hundreds of parts.
#include "derivatives/check.hpp"

namespace {

/// Holds the gradients of a vmap, and a vmap of gradients, against the gradient of each row.
void check_by_rows(const Matrix& rows, i64 count, const Function& f) {
  const auto gradient = [&](const Vector& row) { return grad(row, [&](const Vector& x) { return sum(sin(f(x))); }); };
  std::vector<double> wanted;
  for (i64 row = 0; row != count; ++row) {
    for (const double slope : run(device("reference"), gradient(slice(rows, row, all)))) wanted.push_back(slope);
  }
  const auto of_rows = [&](const Matrix& m) { return grad(m, [&](const Matrix& x) { return sum(sin(vmap(x, f))); }); };
  std::vector<Vector> nestings{flatten(vmap(rows, gradient)), flatten(of_rows(rows))};
  if (!runs_kernels()) nestings.emplace_back(flatten(vmap(slice(rows, all, newaxis, all), of_rows)));
  for (const Vector& nesting : nestings) {
    const std::vector<double> got = values(nesting);
    CAPTURE(&nesting - nestings.data(), got, wanted);
    CHECK(std::ranges::equal(got, wanted, [](double a, double b) { return is_near(a, b, 1e-12); }));
  }
}

/// The first element of each row is about 0, 1, 2 and 5.
Matrix steering_rows() {
  return as_matrix(generic(16, 1, 0.1, 0.9), 4) +
         slice(use({0.0, 1.0, 2.0, 5.0}), all, newaxis) * cast<double>(iota(4) == 0);
}

Exp<i64> first_of(const Vector& row) { return cast<i64>(row(0)); }

}  // namespace

TEST_CASE("a stencil of a window that differs by row has a gradient") {
  const auto check = [](const auto& edge) {
    check_by_rows(steering_rows(), 4, [=](Vector row) {
      const Exp<i64> r = first_of(row) % 3;
      return stencil(slice(row, range(r, r + 2)), edge, [](auto s) { return s(-1) * s(1) + s(0); });
    });
  };
  check(boundary::clamp);
  check(boundary::constant(2));
}

TEST_CASE("the rows of a gradient may make different numbers of rounds") {
  const Matrix rows = steering_rows();
  check_by_rows(rows, 4, [](Vector row) {
    return awhile(
        row, [](Vector y) { return sum(y * y) < 20; }, [=](Vector y) { return y * 1.2 + sin(y) * row / 9; });
  });
  // The extents within a round follow its number, and what only the rounds need would fail for the row that makes none.
  check_by_rows(rows, 4, [](Vector row) {
    const Vector invariant = exp(row * slice(row, (first_of(row) + 3) / 4 - 1));
    return iterate(first_of(row), row,
                   [=](auto i, Vector y) { return sin(y / invariant) * sum(slice(y, range(0, min(i + 1, 4)))); });
  });
  const Function looped = [](Vector row) {
    return map(row,
               [=](auto a) { return for_loop(first_of(row) * 15, a, [=](auto, auto y) { return sin(y) + a / 9; }); });
  };
  check_by_rows(rows, 4, looped);
  if (!runs_kernels())
    check_by_rows(rows, 4, [&](Vector row) { return grad(row, [&](Vector x) { return sum(looped(x)); }); });
  check_by_rows(rows, 4, [](Vector row) { return acond(row(0) > 1, row * row, cumsum(row)); });
}

TEST_CASE("short rows, which the planner gives a scalar loop each, may make different numbers of rounds") {
  const auto rounds = [](Vector row) {
    return iterate(first_of(row), row, [](Vector y) -> Vector { return sin(y) + roll(y, 1) / 9; });
  };
  const Vector starts = generate(60, [](auto i) { return cond(i == 6, 9.5, cast<double>(i % 3) + 0.5); });
  check_first_order(starts, [&](Vector x) -> Vector { return flatten(vmap(as_matrix(x, 30), rounds)); });
}

TEST_CASE("a function of hundreds of parts has derivatives if it runs") {
  const auto check = [](const Function& f) {
    const Vector at = use({0.5, 0.25});
    const auto total = [&](const Vector& x) { return sum(f(x)); };
    const double differences = run(device("reference"), total(at + 1e-6) - total(at - 1e-6)).value() / 2e-6;
    // A plan for a GPU shows the limits, at a small part of what compiling it would take.
    for (const Number& slope : {Number(sum(grad(at, total))), Number(get<1>(jvp(at, Vector(at * 0 + 1), total)))}) {
      CHECK(explain(slope).kernels != 0);
      const bool is_quick = default_device().kind() == DeviceKind::simulator;
      CHECK(is_near(run(is_quick ? default_device() : device("reference"), slope).value(), differences, 1e-6));
    }
  };
  check([](Vector x) {
    std::vector<Vector> pieces;
    for (int k = 0; k != 600; ++k) pieces.emplace_back(x * k);
    return flatten(stack(pieces));
  });
  const auto fold_steps = [](const Vector& first, const std::function<Vector(Vector, int)>& step) {
    Vector total = first;
    for (int k = 0; k != 300; ++k) total = step(total, k);
    return total;
  };
  check([&](Vector x) {
    const Vector shared = sin(x), captured = cos(generic(2));
    return fold_steps(shared + captured, [&](Vector total, int k) -> Vector {
      return total + acond(x.size() > k % 4, shared * k * shared * captured, x * k);
    });
  });
  check([&](Vector x) {
    const Vector shared = sin(x);
    return fold_steps(x, [&](Vector y, int k) { return acond(x.size() > k % 4, y * shared, y + shared); });
  });
  check([&](Vector x) {
    const Vector shared = sin(x);
    return fold_steps(shared, [&](Vector total, int k) -> Vector {
      return total + iterate(cast<i64>(shared(0) + k % 2), x, [=](Vector y) { return y * shared; });
    });
  });
  check([](Vector x) {
    return generate(2, [=](auto i) {
      const Exp<double> shared = x(i);
      Exp<double> total = shared;
      for (int k = 0; k != 300; ++k) total += cond(i < k, sin(shared * k), 0);
      return total;
    });
  });
}
