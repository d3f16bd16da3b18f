// The functions of autodiff.hpp as users call them, and what gradients cost.
#include "../../benchmarks/objectives.hpp"
#include "derivatives/check.hpp"

namespace {

bool has_atomics(const Report& report) {
  return report.text.find("permute") != std::string::npos ||
         report.cuda_source.find("atomicAdd((f") != std::string::npos;
}

}  // namespace

TEST_CASE("a gradient has the form of its argument") {
  const std::tuple at(std::vector<Vector>{use({1.0}), use({2.0, 3.0})}, unit(4.F), use({5}));
  const auto [value, gradient] =
      value_and_grad(at, [](auto x) { return sum(get<0>(x)[1] * get<0>(x)[1]) * cast<double>(get<1>(x)); });
  CHECK(text(value) == "52");
  CHECK(text(get<0>(gradient)[0]) == "[0]");
  CHECK(text(get<0>(gradient)[1]) == "[16, 24]");
  CHECK(text(get<1>(gradient)) == "13");
  CHECK(text(get<2>(gradient)) == "[0]");

  const Vector x = use({1.0, 2.0});
  const auto two = [](Vector y) { return std::tuple(y * y, sum(y)); };
  CHECK(text(get<1>(vjp(x, std::tuple(x, unit(10.0)), two))) == "[12, 18]");
  CHECK(text(get<1>(get<1>(jvp(x, x, two)))) == "3");
  CHECK(text(grad(use(std::vector<double>{}), [](Vector y) { return sum(y); })) == "[]");
}

TEST_CASE("what a function captures is constant, at each order") {
  const Vector at = use({3.0});
  CHECK(GRADIENT_OF_SUM(at, x * at) == "[3]");
  CHECK(GRADIENT_OF_SUM(at, x * grad(x, [=](Vector y) { return sum(x + y); })) == "[1]");
  CHECK(GRADIENT_OF_SUM(at, grad(x, [](Vector y) { return sum(grad(y, [](Vector z) { return sum(pow(z, 4)); })); })) ==
        "[72]");
  CHECK(GRADIENT_OF_SUM(at, x * stop_gradient(x * x)) == "[9]");
  CHECK(GRADIENT_OF_SUM(at, map(x, [](auto a) { return a * stop_gradient(a + 1); })) == "[4]");
  CHECK(GRADIENT_OF_SUM(at, vmap(x, [](Number a) { return a * stop_gradient(a); })) == "[3]");
}

TEST_CASE("gradients work inside iterate and compile") {
  const auto distance = [](Vector x) {
    return sum(iterate(2, x - 3, [](Vector y) { return y * abs(y); }) * 0 + (x - 3) * (x - 3));
  };
  CHECK(text(iterate(2, use({1.0, 7.0}), [&](Vector x) { return x - grad(x, distance) / 4; })) == "[2.5, 4]");
  const auto powers = [](Vector x) {
    return grad(x, [](Vector y) { return sum(iterate(3, y, [=](Vector z) { return y * z; })); });
  };
  const auto program = compile(powers);
  CHECK(download(synchronize(program(use({2.0})))).to_vector() == std::vector{32.0});
  CHECK(download(synchronize(program(use({1.0, 3.0})))).to_vector() == std::vector{4.0, 108.0});
}

TEST_CASE("with_gradient gives a function its adjoint") {
  const auto clipped = [](Vector x) {
    return with_gradient(
        x, [](Vector y) { return y * y; }, [](Vector y, Vector cotangent) { return cotangent * min(2 * y, 5); });
  };
  const Vector at = use({1.0, 4.0});
  CHECK(text(clipped(at)) == "[1, 16]");
  CHECK(cost(clipped(at + 1) + 1) == one_pass);
  CHECK(GRADIENT_OF_SUM(at, 10 * clipped(x)) == "[20, 50]");
  CHECK(text(get<1>(jvp(at, at, clipped))) == "[2, 20]");
  CHECK(GRADIENT_OF_SUM(at, grad(x, [&](Vector y) { return sum(clipped(y)); })) == "[2, 0]");
  CHECK(GRADIENT_OF_SUM(at, vmap(as_matrix(x, 2), clipped)) == "[2, 5]");
  CHECK(GRADIENT_OF_SUM(at, iterate(2, x, clipped)) == "[4, 25]");
  // What the function captures is differentiated as usual.
  CHECK(GRADIENT_OF_SUM(at, with_gradient(
                                x, [=](Vector y) { return y * x; },
                                [=](Vector, Vector cotangent) { return cotangent * x; })) == "[2, 8]");
  const auto ill_fitting = [](Vector x) {
    return sum(with_gradient(x, std::identity{}, [](Vector, Vector) { return generic(3); }));
  };
  CHECK_ERROR(ShapeError, "[2] and [3]", run(grad(at, ill_fitting)));
}

TEST_CASE("what has no derivative is an error that names it") {
  const auto twice = kernel("twice", [](Out<double> xs) { xs(global_idx_x()) *= 2; });
  const Function doubled = [&](Vector x) { return call_kernel(Launch1D<2, 2>{}, twice, x); };
  const Function by_bits = [](Vector x) { return bit_cast<double>(compute(bit_cast<u64>(x)) + 1); };
  const Vector at = use({1.0, 4.0});
  CHECK_ERROR(Error, "\"twice\" has no derivative; wrap its call_kernel in with_gradient", vjp(at, at, doubled));
  CHECK_ERROR(Error, "\"twice\" has no derivative", jvp(at, at, doubled));
  CHECK_ERROR(Error, "bit_cast has no derivative", vjp(at, at, by_bits));
  CHECK_ERROR(Error, "bit_cast has no derivative", jvp(at, at, by_bits));

  const Function constant = [&](Vector x) {
    return x * stop_gradient(doubled(x)) + doubled(at) + cond(by_bits(x) > 0, x, 0);
  };
  CHECK(GRADIENT_OF_SUM(at, constant(x)) == "[3, 9]");
  CHECK(text(get<1>(jvp(at, fill(2, 1.0), constant))) == "[3, 9]");
  const Function ruled = [&](Vector x) {
    return with_gradient(x, doubled, [&](Vector, Vector cotangent) { return doubled(cotangent); });
  };
  CHECK(GRADIENT_OF_SUM(at, ruled(x) * x) == "[4, 16]");
  CHECK_ERROR(Error, "use vjp", jvp(at, at, ruled));
}

TEST_CASE("the adjoints of regular programs have no atomics") {
  using Image = Acc<float, Dims<2>>;
  const Image at = use(std::vector<float>(64 * 64), extents(64, 64));
  const auto is_regular = [&](const std::function<Image(Image)>& f) {
    return !has_atomics(explain(grad(at, [&](Image x) { return sum(sin(f(x))); })));
  };
  const auto cross = [](auto s) { return s(0, 0) * s(-1, 0) + s(1, -2); };
  CHECK(is_regular(
      [](Image x) { return transpose(x) * slice(x, 3, all) + roll(reverse(x), 5) / maximum(x, axis<1>, keepdims); }));
  CHECK(is_regular([](Image x) { return concat(slice(x, all, range(1, 64, 3)), x) * x(0, 1); }));
  CHECK(is_regular([&](Image x) {
    return stencil(x, boundary::clamp, cross) + stencil(x, boundary::mirror, cross) + stencil(x, boundary::wrap, cross);
  }));
  CHECK(is_regular([&](Image x) {
    return iterate(9, x, [&](Image y) { return matmul(stencil(y, boundary::constant(0), cross), x); });
  }));
  CHECK(is_regular([](Image x) {
    return generate(extents(62, 64), [=](auto i, auto j) {
      return for_loop(3, 0.F, [=](auto k, auto total) { return total + x(i + k, j) * x(0, k); });
    });
  }));
  CHECK(!is_regular([](Image x) { return take(x, use({1, 1})); }));
  CHECK(cost(grad(at, [](Image x) { return sum(exp(x) * x); })) == one_pass);
}

TEST_CASE("the gradient of a long loop holds about the square root of its states") {
  constexpr i64 cells = 256, state_bytes = cells * sizeof(double);
  const i64 rounds = is_fast() ? 10'000 : 100;
  const auto peak_states = [&](const auto& step) {
    default_device().trim();
    const auto gradient = run(grad(generic(cells), [&](Vector x) { return sum(iterate(rounds, x, step)); }));
    CHECK(std::isfinite(gradient(0)));
    return static_cast<double>(default_device().statistics().peak_bytes_in_use) / state_bytes;
  };
  const auto diffuse = [](Vector u) { return stencil(u, boundary::wrap, [](auto s) { return (s(-1) + s(1)) / 2; }); };
  if (runs_kernels()) CHECK(peak_states([&](Vector u) { return sin(diffuse(u)); }) < 3 * std::sqrt(rounds) + 16);
  if (runs_kernels()) CHECK(peak_states(diffuse) < 16);
}

// The case and its figures are from microsoft/ADBench (MIT licence): data/gmm/test.txt, and what its unit tests expect.
TEST_CASE("the Gaussian mixture has ADBench's objective and gradient") {
  const std::tuple at(
      use({-0.649014, 1.181166, -0.758453}),
      use({0.092339, 0.186260, 0.345561, 0.396767, 0.538817, 0.419195}, extents(3, 2)),
      use({0.586443, -0.851887, 0.800321, -1.509405, 0.875874, -0.242790, 0.166813, -1.965419, -1.270071},
          extents(3, 3)));
  const auto [value, gradient] = value_and_grad(at, [](auto x) {
    return objectives::gaussian_mixture<double>(use({1.175171, 2.029160}, extents(1, 2)), get<0>(x), get<1>(x),
                                                get<2>(x), {1, 0});
  });
  CHECK(is_near(run(value).value(), 8.07380408005, 1e-10));
  const std::vector<double> got =
      values(concat({get<0>(gradient), flatten(get<1>(gradient)), flatten(get<2>(gradient))}));
  const std::vector published{0.108662855509,   -0.741270039524, 0.632607184015,  1.11692576533,    0.163333013551,
                              -0.0219989824071, 0.227778292254,  1.20963025613,   -0.0606375920734, 2.58529994051,
                              0.112632694524,   0.385744309850,  0.0735180573182, 5.41836362716,    -0.321494409677,
                              1.71892309775,    0.860091090791,  -0.994640930466};
  REQUIRE(got.size() == published.size());
  for (std::size_t k = 0; k != got.size(); ++k) CHECK(is_near(got[k], published[k], 1e-10));
}
