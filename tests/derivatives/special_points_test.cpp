// Where the chain rule meets zeros, infinities and ties, or the ends of a type's range.
#include <complex>
#include <weft/fft.hpp>

#include "derivatives/check.hpp"

namespace {

using Numbers = std::vector<double>;
constexpr double not_a_number = Limits<double>::quiet_NaN();

template <class T>
double slope_at(T at, const std::function<Acc<T>(Acc<T>)>& f) {
  const Acc<T> x = use({at});
  const auto [backward, forward] =
      run(std::get<1>(vjp(x, Acc<T>(use({T(1)})), f)), std::get<1>(jvp(x, Acc<T>(use({T(1)})), f)));
  const auto slope = static_cast<double>(backward(0));
  CHECK(std::abs(static_cast<double>(forward(0)) - slope) <= 1e-5 * std::abs(slope));
  return slope;
}

#define CHECK_FLOAT_SLOPE(at, wanted, ...) \
  CHECK(is_near(slope_at<float>(at, [](Acc<float> x) -> Acc<float> { return __VA_ARGS__; }) / (wanted), 1, 1e-5))

Vector gradient_of_sum(const Vector& at, const Function& f) {
  return grad(at, [&](const Vector& x) { return sum(f(x)); });
}

}  // namespace

TEST_CASE("a zero that was computed absorbs nothing") {
  const Vector zeros = use({0.0, 0.0, 0.0, 0.0});
  const std::vector<Function> singular{
      [](Vector x) { return cos(sqrt(x)); },
      [](Vector x) { return -cos(compute(-sqrt(x))); },
      [](Vector x) { return cbrt(x * x * x); },
      [](Vector x) { return flatten(pow(sqrt(sum(x * x)), 2)); },
      [](Vector x) { return cos(cumsum(sqrt(x))); },
      [](Vector x) { return flatten(product(sqrt(x))); },
      [](Vector x) {
        return cos(gather(sqrt(x), use({0, 0})));
      },
      [](Vector x) { return flatten(cos(matmul(as_matrix(sqrt(x), 2), fill(extents(2, 2), -1.0)))); },
      [](Vector x) { return cos(real(fft(sqrt(x)))); },
      [](Vector x) { return iterate(2, sqrt(x), [](Vector y) { return cos(y); }); },
      [](Vector x) { return cast<double>(cos(cast<half>(sqrt(x)))); },
      [](Vector x) {
        return with_gradient(
            sqrt(x), [](Vector y) { return cos(y); }, [](Vector y, Vector c) { return -c * sin(y); });
      },
  };
  for (const Function& f : singular) {
    INFO(&f - singular.data());
    CHECK(!all_finite(gradient_of_sum(zeros, f)));
    CHECK(!all_finite(std::get<1>(jvp(zeros, Vector(zeros + 1), f))));
  }
  const auto hessian = [&](const Function& f) {
    return gradient_of_sum(zeros, [&](Vector x) { return gradient_of_sum(x, f); });
  };
  CHECK(!all_finite(hessian(singular[3])));
  CHECK(!all_finite(hessian([](Vector x) { return pow(hypot(x, reverse(x)), 2); })));
}

TEST_CASE("an absent derivative stays absent through every operation") {
  // Each takes the square roots, of which the first row is NaN, and then only the second row is used.
  const std::vector<std::function<Matrix(Matrix)>> operations{
      [](Matrix m) { return 1 - m / -exp(m); },
      [](Matrix m) { return cast<double>(-cast<bfloat16>(m)); },
      [](Matrix m) { return m - maximum(m, axis<1>, keepdims) * sum(m, axis<1>, keepdims); },
      [](Matrix m) { return cumsum(m) * scanl1(m, std::multiplies{}) * scanr1(m, ops::max); },
      [](Matrix m) { return sweepl(m, 1.0, [](auto s, auto y) { return sin(s) * y; }); },
      [](Matrix m) { return stencil(m, boundary::mirror, [](auto s) { return s(0, -1) * s(0, 1); }); },
      [](Matrix m) {
        return sort(take(m, use({1, 1, 0}), axis<1>));
      },
      [](Matrix m) { return matmul(m, as_matrix(generic(4), 2)); },
      [](Matrix m) { return imag(fft(m)); },
      [](Matrix m) { return iterate(3, m, [](Matrix y) { return acond(y.size() > 0, -sin(y), y); }); },
      [](Matrix m) { return map(m, [](auto a) { return for_loop(2, a, [](auto, auto y) { return -y * y; }); }); },
      [](Matrix m) {
        return with_gradient(
            m, [](Matrix y) { return log(y); }, [](Matrix y, Matrix c) { return c / y; });
      },
  };
  const Vector at = use({-1.0, 0.0, 4.0, 9.0});
  for (const auto& operation : operations) {
    INFO(&operation - operations.data());
    const Function f = [&](Vector x) { return slice(operation(as_matrix(sqrt(x), 2)), 1, all); };
    const Numbers gradient = values(gradient_of_sum(at, f));
    CHECK((identical(gradient[0], 0.0) && identical(gradient[1], 0.0) && std::isfinite(gradient[2] + gradient[3])));
    // In forward mode it is the constant first row whose infinite slope must not count.
    CHECK(all_finite(std::get<1>(jvp(at, at, [&](Vector x) {
      const Matrix y = operation(as_matrix(cond(x > 0, x, 1), 2));
      return slice(sqrt(y - stop_gradient(y)), 0, all);
    }))));
    if (!runs_kernels()) CHECK(all_finite(gradient_of_sum(at, [&](Vector x) { return sin(gradient_of_sum(x, f)); })));
  }
}

TEST_CASE("an absent derivative stays absent through a rule that clips") {
  const auto clip = [](Vector, Vector c) { return clamp(c, -0.5, 0.5); };
  CHECK(GRADIENT_OF_SUM(use({-1.0, 4.0}), cond(x > 0, with_gradient(sqrt(x), std::identity{}, clip), 0)) ==
        "[0, 0.125]");
}

TEST_CASE("a masked row or column of a matrix product poisons nothing") {
  const Matrix data = use({1.0, 2.0, not_a_number, not_a_number, 3.0, 4.0}, extents(3, 2));
  const auto is_used = use({true, false, true});
  const auto masked = [&](const Matrix& y) { return cond(slice(is_used, all, newaxis), y * y, 0); };
  const Numbers weights{1, 0, 0, 1};
  CHECK(SLOPES(weights, masked(matmul(data, as_matrix(x, 2)))) == "20 28 28 40");
  CHECK(SLOPES(weights, masked(transpose(matmul(as_matrix(x, 2), transpose(data))))) == "20 28 28 40");
  CHECK(SLOPES(weights, masked(vmap(data, [=](Vector row) { return matmul(as_matrix(x, 2), row); }))) == "20 28 28 40");
  CHECK(SLOPES(weights, masked(iterate(2, data, [=](Matrix y) { return matmul(y, as_matrix(x, 2)); }))) ==
        "40 56 56 80");
  const Function layers = [&](Vector x) {
    return flatten(masked(matmul(tanh(matmul(data, as_matrix(x, 2))), as_matrix(x, 2))));
  };
  CHECK(all_finite(gradient_of_sum(use(weights), layers)));
  CHECK(all_finite(gradient_of_sum(use(weights), [&](Vector x) { return sin(gradient_of_sum(x, layers)); })));
  const auto in_halves = [&](Acc<half, Dims<2>> w) { return sum(masked(cast<double>(matmul(cast<half>(data), w)))); };
  CHECK(text(grad(cast<half>(as_matrix(use(weights), 2)), in_halves)) == "[[20, 28], [28, 40]]");
  // A row that is used keeps its NaN.
  CHECK(!all_finite(
      gradient_of_sum(use(weights), [&](Vector x) { return slice(matmul(data, as_matrix(x, 2)), 1, all); })));
}

TEST_CASE("all the winners of an extreme share its derivative evenly") {
  const Numbers two_zeros{0, 0};
  CHECK(SLOPES(two_zeros, max(x, 0) - x * use({0.0, 1.0}) + log1p(exp(-abs(x)))) == "0.5 -0.5");
  CHECK(SLOPES(two_zeros, min(0, x) + 10 * clamp(x, 0, 1) + 100 * fdim(x, 0)) == "55.5 55.5");
  const Numbers at{2, 2, -1, 2, 2};
  CHECK(SLOPES(at, maximum(x)) == "0.25 0.25 0 0.25 0.25");
  CHECK(SLOPES(at, cast<double>(minimum(cast<half>(-x)))) == "-0.25 -0.25 0 -0.25 -0.25");
  CHECK(SLOPES(at, fold(x, 2.0, ops::max)) == "0.2 0.2 0 0.2 0.2");
  CHECK(SLOPES(at, scatter(x, fill(5, 0), fill(1, 2.0), ops::max)) == "0.2 0.2 0 0.2 0.2");
  CHECK(SLOPES(at, slice(scanl1(x, ops::max), 4)) == "0.25 0.25 0 0.25 0.25");
  CHECK(SLOPES(at, slice(scanr(x, 2.0, ops::max), 0)) == "0.2 0.2 0 0.2 0.2");
  CHECK(SLOPES(at, fold1_seg(x, use({5}), ops::max)) == "0.25 0.25 0 0.25 0.25");
  CHECK(SLOPES(at, vmap(as_matrix(x, 1), [](Vector row) { return slice(scanl1(row, ops::max), 4); })) ==
        "0.25 0.25 0 0.25 0.25");
  // This operator keeps a maximum and a sum of exponentials, whose logarithm is smooth.
  const auto merge = [](auto a, auto b) {
    const auto top = max(get<0>(a), get<0>(b));
    return std::tuple(top, get<1>(a) * exp(get<0>(a) - top) + get<1>(b) * exp(get<0>(b) - top));
  };
  const auto merged = [&](Vector x) { return unzip(fold1(zip(x, fill(x.size(), 1.0)), merge)); };
  CHECK(SLOPES(at, get<0>(merged(x))) == "0.25 0.25 0 0.25 0.25");
  CHECK(SLOPES(at, get<0>(merged(x)) + log(get<1>(merged(x)))) == SLOPES(at, log(sum(exp(x)))));
}

TEST_CASE("no step of a slope leaves the range of floats, or cancels") {
  CHECK_FLOAT_SLOPE(-50, 1, log(1 / (1 + exp(-x))));
  CHECK_FLOAT_SLOPE(-60, 1, log(1 / (1 + exp(-x))));
  CHECK_FLOAT_SLOPE(10, 8.244614e-9, tanh(x));
  CHECK_FLOAT_SLOPE(-30, 3.502604e-26, tanh(x));
  CHECK_FLOAT_SLOPE(1e10F, 1e-20, 1e10F * atan(1e10F * x));
  CHECK_FLOAT_SLOPE(1e-10F, -1.5e10, log(pow(1e30F * x, -1.5F)));
  CHECK_FLOAT_SLOPE(2e-29F, 5e18, 1e-10F * log(1e-10F * x));
  CHECK_FLOAT_SLOPE(1e-10F, 1.4272477e15, 1e-15F * ldexp(1e-15F * x, 150));
  const Numbers small{1e-12};
  CHECK(SLOPES(small, gradient_of_sum(x, [](Vector y) { return tanh(y); })) == "-2e-12");
}

TEST_CASE("a softplus and a logistic function have their slopes where the exponential overflows") {
  const Numbers far{800, -800};
  CHECK(values(gradient_of_sum(use(far), [](Vector x) { return log(1 + exp(x)); })) == Numbers{1, 0});
  CHECK(text(get<1>(jvp(use(far), fill(2, 1.0), [](Vector x) { return log1p(exp(x)); }))) == "[1, 0]");
  CHECK(SLOPES(far, map(x, [](auto a) { return a / (exp(-a) + 1); })) == "1 0");
  CHECK(slope_at<half>(half(-12), [](Acc<half> x) { return 1 / (1 + exp(-x)); }) == 0);
  CHECK(!all_finite(gradient_of_sum(use(far), [](Vector x) { return log(1 / (1 + exp(-x))); })));
}

TEST_CASE("the derivatives of 16-bit floats add up in float") {
  using Short = Acc<bfloat16>;
  const auto check = [](const std::function<Acc<float>(Short)>& f) {
    const Short at = use({bfloat16(0)});
    CHECK(text(grad(at, [&](Short w) { return sum(f(w)); })) == "[300]");
    CHECK(text(get<1>(jvp(at, Short(at + 1), f))) == "[300]");
  };
  const Acc<float> zero = use({0.F});
  check([&](Short w) { return iterate(300, zero, [=](Acc<float> total) { return total + cast<float>(w); }); });
  check(
      [&](Short w) { return cast<float>(iterate(300, cast<bfloat16>(zero), [=](Short total) { return total + w; })); });
  check([&](Short w) {
    return get<1>(iterate(300, std::tuple(w, zero), [](std::tuple<Short, Acc<float>> state) {
      return std::tuple(-(-get<0>(state)), get<1>(state) + cast<float>(get<0>(state)));
    }));
  });
  check([](Short w) {
    Short total = w;
    for (int k = 1; k != 300; ++k) total = total + w;
    return cast<float>(total);
  });
  check([](Short w) {
    return cast<float>(map(w, [](auto a) { return for_loop(299, a, [=](auto, auto y) { return -(-y) + a; }); }));
  });
  check([](Short w) { return flatten(sum(gather(w, fill(300, 0)))); });
}

TEST_CASE("a complex power at zero and a quantile at an element have their slopes") {
  const Function cubic = [](Vector x) {
    const auto z = complex(slice(x, range(0, 1)), slice(x, range(1, 2)));
    const auto power = [&](double n) { return pow(z, complex(fill(1, n), fill(1, 0.0))); };
    return real(5 * power(0) + 3 * power(1) + 2 * power(2) + 7 * power(3) + power(9) + power(2.5));
  };
  const Numbers origin{0, 0};
  CHECK(SLOPES(origin, cubic(x)) == "3 0");
  if (!runs_kernels()) CHECK(SLOPES(origin, gradient_of_sum(x, cubic)) == "4 -4");
  CHECK(!all_finite(gradient_of_sum(use(origin), [](Vector x) { return real(pow(complex(x, x), 0.5)); })));
  const auto by_fraction = [](double q, const Vector& data) { return SLOPES(Numbers{q}, quantile(data, x(0))); };
  CHECK(by_fraction(0.5, use({0.0, 10.0, 20.0})) == "20");
  CHECK(by_fraction(0, use({0.0, 10.0, 40.0})) == "20");
  CHECK(by_fraction(0.5, use({0.0, 10.0, 40.0})) == "40");
  CHECK(by_fraction(1, use({0.0, 10.0, 40.0})) == "60");
}

TEST_CASE("forward mode takes only a rule that is linear") {
  using Rule = std::function<Vector(Vector, Vector)>;
  const Vector at = use({1.0, 2.0, 3.0, 4.0});
  const auto ruled = [](Rule rule) -> Function {
    return [=](Vector x) { return with_gradient(x, std::identity{}, rule); };
  };
  const std::vector<Rule> others{
      [](Vector, Vector c) { return clamp(c, -1, 1); },
      [](Vector, Vector c) { return c * c; },
      [](Vector x, Vector c) { return c + x; },
      [](Vector x, Vector) { return x; },
      [](Vector, Vector c) { return cond(c > 0, c, 0); },
      [](Vector, Vector c) { return c * stop_gradient(c); },
      [](Vector, Vector c) { return cast<double>(cast<int>(c)); },
      [](Vector, Vector c) { return sort(c); },
      [](Vector, Vector c) { return scanl1(c, std::multiplies{}); },
      [](Vector x, Vector c) { return iterate(2, x, [=](Vector y) { return y * c; }); },
  };
  for (const Rule& rule : others) {
    INFO(&rule - others.data());
    CHECK_ERROR(Error, "linear in the cotangent", jvp(at, at, ruled(rule)));
    CHECK_ERROR(Error, "special_points_test.cpp", jvp(at, at, ruled(rule)));
    CHECK(values(get<1>(vjp(at, at, ruled(rule)))) == values(rule(at, at)));
  }
  const std::vector<Rule> linear{
      [](Vector x, Vector c) { return cond(x > 2, c / x, 0) - cumsum(c) * mean(x) + gather(c, argsort(-x)); },
      [](Vector x, Vector c) {
        return scatter(c, use({1, 1, 0, 2}), fill(4, 0.0), std::plus{}) + real(complex(c, c) / complex(x, x + 1));
      },
      [](Vector x, Vector c) { return iterate(2, c, [=](Vector y) { return roll(y, 1) * x + c; }); },
      [](Vector x, Vector c) {
        return get<1>(vjp(x, c, [](Vector y) {
          return cond(y > 1, flatten(matmul(as_matrix(log(y), 2), as_matrix(y, 2))), maximum(y) * product(y));
        }));
      },
  };
  const Vector v = generic(4, 2), w = generic(4, 3);
  for (const Rule& rule : linear) {
    INFO(&rule - linear.data());
    const double wanted = inner_product(values(rule(at, w)), values(v));
    CHECK(is_near(inner_product(values(get<1>(jvp(at, v, ruled(rule)))), values(w)), wanted, 1e-12));
    CHECK(is_near(inner_product(values(get<1>(vjp(at, w, ruled(rule)))), values(v)), wanted, 1e-12));
  }
}

TEST_CASE("a point must have a float") {
  STATIC_REQUIRE(!detail::holds_float<std::tuple<Acc<int>, std::vector<Acc<std::tuple<bool, i64>>>>>);
  STATIC_REQUIRE(detail::holds_float<std::tuple<Acc<int>, std::vector<Acc<std::tuple<bool, std::complex<float>>>>>>);
}

TEST_CASE("the deviation of equal numbers has a slope of 0, and fmax passes NaN over") {
  const auto deviation = [](const Acc<double>& xs) { return stddev(xs); };
  CHECK(values(abs(grad(use({0.1, 0.1, 0.1}), deviation))) == std::vector{0.0, 0.0, 0.0});
  CHECK(values(grad(use({0x1p600, -0x1p600}), deviation)) == std::vector{0.5, -0.5});
  const auto greatest = [](const Acc<float>& xs) { return fold1(xs, ops::fmax); };
  CHECK(values(grad(use({2.F, nan_f, 2.F, 1.F}), greatest)) == std::vector{0.5F, 0.F, 0.5F, 0.F});
}
