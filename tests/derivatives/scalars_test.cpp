// The derivatives of scalar functions: each primitive, the special points, guards and loops.
#include <complex>

#include "derivatives/check.hpp"

TEST_CASE("each primitive of floats has the derivatives that differences give") {
  using detail::Primitive, detail::PrimitiveRow;
  std::vector<std::function<Vector(Vector)>> functions;
  for (std::size_t number = 0; number != std::size(detail::primitive_rows); ++number) {
    const PrimitiveRow& row = detail::primitive_rows[number];
    if (!row.accepts(detail::ScalarType::f64) || row.result_for(detail::ScalarType::f64) != detail::ScalarType::f64)
      continue;
    const auto primitive = static_cast<Primitive>(number);
    const auto applied = [&row, primitive](const Vector& x) {
      const Vector first = primitive == Primitive::acosh ? 1 + x : x;
      return zip_with(first, reverse(x) / 3, roll(x, 1), [&](auto a, auto b, auto c) {
        detail::NodeList operands = detail::lower(std::tuple(a, b, c));
        operands.truncate(row.arity);
        if (primitive == Primitive::ldexp) operands.back() = detail::make_constant(detail::ScalarType::i32, 3);
        return detail::wrap<double>({detail::make_primitive(primitive, operands)});
      });
    };
    // Where kernels are compiled, all share a few.
    INFO(row.name);
    if (runs_kernels()) {
      functions.emplace_back(applied);
    } else {
      check_derivatives(generic(6, 1, 0.1, 0.9), applied);
    }
  }
  if (functions.empty()) return;
  check_first_order(generic(6, 1, 0.1, 0.9), [&](const Vector& x) {
    Vector total = x;
    for (const Function& function : functions) total = total + function(x);
    return total;
  });
}

TEST_CASE("functions that are spelled out have derivatives on both sides of zero") {
  CHECK_DERIVATIVES(
      7, lgamma(3 * x) + tgamma(2 * x) / 10 + abs(x) + copysign(x, -x) + pow(x, 3) + pow(2 + x, -2) + pow(2 + x, 0.5));
  CHECK_DERIVATIVES(7, sinpi(3 * x) + cospi(3 * x) + rsqrt(2 + x) + clamp(x, -0.5, 0.5) + signum(x) +
                           floor_mod(x, 0.3 + x * x) + lerp(x, x * x, reverse(x)) + log_base(3 + x, 2 - x) +
                           nextafter(x, 1.0) + floor_div(x, 0.37));
}

TEST_CASE("a formula's special points have the plain derivative") {
  const Vector special = use({0.0, 1.0, 0.5, -1.0});
  check_derivatives(special, [](const Vector& x) { return sinpi(x) + cospi(x) + lerp(x * x, 3 * x, x); });
  // Each number lies on an axis.
  const Function complex_functions = [](const Vector& x) {
    const auto z = complex(slice(x, range(0, 3)), slice(x, range(3, 6)));
    const auto all =
        exp(z) + sin(z) + cos(z) * sinh(z) + cosh(z) / z + sqrt(z) + log(z) + pow(z, z) + polar(real(z), imag(z));
    return concat(real(all), imag(all) + abs(z) + arg(z));
  };
  check_derivatives(use({1.0, 0.0, 0.7, 0.0, 0.5, 0.0}), complex_functions);
}

TEST_CASE("kinks have the stated derivatives") {
  const Vector at = use({0.0, 2.0, 2.0, -1.0});
  CHECK(GRADIENT_OF_SUM(at, abs(x)) == "[0, 1, 1, -1]");
  CHECK(GRADIENT_OF_SUM(at, hypot(x, 0) + signum(x) + floor(x)) == "[0, 1, 1, -1]");
  CHECK(GRADIENT_OF_SUM(at, flatten(product(x))) == "[-4, 0, 0, 0]");
  CHECK(GRADIENT_OF_SUM(use({0.0, 0.0}), pow(x, use({0.0, 2.0}))) == "[0, 0]");
}

TEST_CASE("what is not taken poisons nothing") {
  const Vector at = use({-1.0, 0.0, 4.0});
  const auto root = [](auto x) { return cond(x > 0, sqrt(x), 0); };
  CHECK(GRADIENT_OF_SUM(at, root(x)) == "[0, 0, 0.25]");
  CHECK(GRADIENT_OF_SUM(at, map(x, root)) == "[0, 0, 0.25]");
  CHECK(GRADIENT_OF_SUM(at, root(compute(x)) + cond(x > 0, compute(log(x) / x), 0) * 0) == "[0, 0, 0.25]");
  CHECK(GRADIENT_OF_SUM(at, slice(sqrt(x), range(2, 3))) == "[0, 0, 0.25]");
  CHECK(GRADIENT_OF_SUM(at, filter(sqrt(x), [](auto y) { return y > 0; })) == "[0, 0, 0.25]");
  CHECK(text(std::get<1>(jvp(at, fill(3, 1.0), root)) + 0) == "[0, 0, 0.25]");
  CHECK(GRADIENT_OF_SUM(at, grad(x, [&](Vector y) { return sum(root(y)); })) == "[0, 0, -0.03125]");
  // A zero cotangent still has a derivative.
  CHECK(GRADIENT_OF_SUM(use({0.0}), grad(x, [](Vector y) { return sum(sin(y) * sin(y)); })) == "[2]");

  const auto divisors = use({0, 0, 2});
  const auto guarded = [&](Vector x) {
    return zip_with(x, divisors, [=](auto a, auto k) { return cond(k != 0, a * x(4 / k), a); });
  };
  CHECK(GRADIENT_OF_SUM(at, guarded(x)) == "[1, 1, 8]");
  CHECK(GRADIENT_OF_SUM(at, acond(x.size() > 5, slice(x, range(0, 6)), 2 * x)) == "[2, 2, 2]");
  CHECK(GRADIENT_OF_SUM(at, iterate(0, x, [=](Vector y) { return y * the(sum(slice(x, range(0, 6)))); })) ==
        "[1, 1, 1]");
}

TEST_CASE("a gradient has its function's faults") {
  const Vector at = generic(3);
  CHECK_ERROR(IndexError, "index [7]", run(grad(at, [](Vector x) { return sum(gather(x, use({1, 7}))); })));
  CHECK_ERROR(ShapeError, "[3] and [4]", run(grad(at, [](Vector x) { return sum(x + generic(4)); })));
  CHECK_ERROR(ShapeError, "[3] and [4]", run(std::get<1>(vjp(at, generic(4), [](Vector x) { return x; }))));
  CHECK_ERROR(ShapeError, "[3] and [4]", run(std::get<1>(jvp(at, generic(4), [](Vector x) { return x; }))));
}

TEST_CASE("after a fault, no derivative is stored where an unfinished loop would put it") {
  const auto numbers = use({1, 2});
  const auto one = for_loop(cast<i64>(numbers(0)), i64{1} << 40, [](auto, auto x) { return x >> 40; });
  const auto overwritten = [&](i64 stride) {
    const Vector weights = generate(2, [&](auto i) { return cast<double>(numbers(i * stride)); });
    return [=](Vector x) { return update(x, range(one, one + 2), weights * x(0)); };
  };
  const Vector at = use({1., 2., 3., 4.});
  const auto tangent = [&](i64 stride) { return std::get<1>(jvp(at, at, overwritten(stride))); };
  const auto gradient = [&](i64 stride) { return grad(at, [&](Vector x) { return sum(overwritten(stride)(x) * x); }); };
  CHECK(text(tangent(1)) == "[1, 1, 2, 4]");
  CHECK(text(gradient(1)) == "[10, 1, 2, 8]");
  CHECK_ERROR(IndexError, "index [100]", run(tangent(100)));
  CHECK_ERROR(IndexError, "index [100]", run(gradient(100)));
}

TEST_CASE("scalar loops that only sum have derivatives") {
  CHECK_DERIVATIVES(6, generate(4, [=](auto i) {
                      return for_loop(3, x(5), [=](auto k, auto total) { return total + x(i + k) * x(k); });
                    }));
  CHECK_DERIVATIVES(6, generate(6, [=](auto i) {
                      return for_loop(i / 2, i, 0.0, [=](auto k, auto total) {
                        return cond(x(k) > 0, total - sin(x(k) * x(i)), total);
                      });
                    }));
}

TEST_CASE("any other scalar loop has derivatives") {
  const auto horner = [](Vector x, auto at) {
    return for_loop(x.size(), 0.0, [=](auto k, auto total) { return total * at + x(k); });
  };
  CHECK_DERIVATIVES(70, map(slice(x, range(0, 2)), [=](auto a) { return horner(x, a); }));
  const auto newton = [](auto a) {
    return while_loop(
        a, [=](auto r) { return abs(r * r - a) > 1e-13; }, [=](auto r) { return (r + a / r) / 2; });
  };
  CHECK_DERIVATIVES(5, map(9 * x, [=](auto a) { return cond(a > 0, newton(a), a); }));
  CHECK_DERIVATIVES(3, generate(3, [=](auto i) {
                      return for_loop(i + 1, x(i), [=](auto j, auto outer) {
                        return for_loop(j + 1, outer, [=](auto k, auto inner) { return sin(inner) * x(k) + outer; });
                      });
                    }));
}

TEST_CASE("several scalar loops in one function have derivatives") {
  const auto damp = [](auto rounds, auto a) { return for_loop(rounds, a, [](auto, auto y) { return sin(y); }); };
  CHECK_DERIVATIVES(3, generate(3, [=](auto i) {
                      const auto first = damp(i, x(i));
                      const auto second = cond(first > 0, damp(2, first * x(0)), first);
                      const auto third = for_loop(2, second, [=](auto, auto y) { return y * first; });
                      return damp(0, third) + damp(cast<i64>(2 * abs(second)), first);
                    }));
}

TEST_CASE("a scalar loop in a seed or an operator has derivatives") {
  const auto damped = [](auto a) { return for_loop(2, a, [](auto, auto y) { return sin(y); }); };
  CHECK_DERIVATIVES(3, fold(x, damped(x(1)), std::multiplies{}));
  CHECK_DERIVATIVES(3, scanl(x, damped(x(2)), std::multiplies{}));
  CHECK_DERIVATIVES(3, fold1(x, [=](auto a, auto b) { return a + b + damped(x(0)) * a * b; }));
}

TEST_CASE("narrow floats, records and integers have gradients of their own types") {
  const auto square = [](auto x) { return sum(cast<float>(x * x)); };
  CHECK(text(grad(use({half(1.5), half(-2)}), square)) == "[3, -4]");
  CHECK(text(grad(use({bfloat16(1.5)}), square)) == "[3]");
  CHECK(GRADIENT_OF_SUM(use({1.5}), 2 * cast<half>(x)) == "[2]");
  const auto weighted = [](auto x) { return sum(map(x, [](auto p) { return get<0>(p) * cast<float>(get<1>(p)); })); };
  CHECK(text(grad(zip(use({1.F, 2.F}), use({3, 4})), weighted)) == "[(3, 0), (4, 0)]");
  CHECK(text(real(grad(use({std::complex(3.0, 4.0)}), [](auto z) { return sum(abs(z)); }))) == "[0.6]");
}
