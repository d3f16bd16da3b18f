// The derivatives of each operation on arrays.
#include <weft/fft.hpp>

#include "derivatives/check.hpp"

namespace {

/// Composes maps `x -> a x + b`.
constexpr auto then = [](auto f, auto g) {
  return std::tuple(get<0>(f) * get<0>(g), get<1>(f) * get<0>(g) + get<1>(g));
};
constexpr auto either = [](auto a, auto b) { return a + b - a * b; };

template <class E>
Vector both_parts(const Acc<std::tuple<double, double>, E>& pairs) {
  const auto [first, second] = unzip(pairs);
  return concat(flatten(first), flatten(second));
}

}  // namespace

TEST_CASE("layouts have derivatives") {
  CHECK_DERIVATIVES(12, transpose(as_matrix(x, 3)) * reverse(as_matrix(x, 4), axis<0>));
  CHECK_DERIVATIVES(12, concat(slice(x, range(1, 12, 3)), slice(as_matrix(x, 3), 1, all)) * x(2));
  CHECK_DERIVATIVES(12, as_matrix(x, 3) * slice(x, range(0, 4)) + slice(as_matrix(x, 3), all, 0, newaxis) * sum(x));
  CHECK_DERIVATIVES(6, roll(x, 2) * slice(pad(x, 2, 1, boundary::mirror), range(0, 6)) +
                           slice(pad(x, 1, 1, boundary::constant(x(0))), range(2, 8)));
  CHECK_DERIVATIVES(6, stack({x, x * x}, axis<1>) * broadcast_to(slice(x, range(3, 4)), extents(6, 2)));
  CHECK_DERIVATIVES(6, broadcast_to(filter(x, [=](auto y) { return y == the(maximum(x)); }), extents(2, 3)));
  CHECK_DERIVATIVES(9, backpermute(as_matrix(x, 3), 3, [](auto i) { return index(i, i); }) * generate(3, [=](auto i) {
                         return as_matrix(x, 3)(i, use({2, 0, 0})(i));
                       }));
  CHECK_DERIVATIVES(6, concat(gather(x, use({2, 2, 0, 5})), flatten(take(as_matrix(x, 3), use({1, 1}), axis<0>))));
  CHECK_DERIVATIVES(11,
                    generate(extents(5, 3), [=](auto i, auto j) { return x(2 * i + j) * x(10 - i - j) * x(i / 2); }));
  CHECK_DERIVATIVES(5, generate(extents(5, 3), [=](auto i, auto j) { return x(i + j - j) * x(j + i * 2 - (i + i)); }));
  CHECK_DERIVATIVES(3, linspace(x(0), x(1), 4));
}

TEST_CASE("stencils have derivatives at every boundary") {
  const auto check = [](const auto& edge) {
    const auto taps = [](auto s) { return s(0, 0) * s(-1, 2) + sin(s(3, -1)) + s(0, 1); };
    for (const i64 rows : {1, 2, 6}) CHECK_DERIVATIVES(12, stencil(as_matrix(x, rows), edge, taps));
  };
  check(boundary::clamp);
  check(boundary::mirror);
  check(boundary::wrap);
  check(boundary::constant(2));
  check(boundary::by_axis(boundary::constant(1), boundary::mirror));
  CHECK_DERIVATIVES(30, stencil(x, boundary::mirror, [](auto s) { return s(20) * s(-1); }));
}

TEST_CASE("folds have derivatives under any operator") {
  CHECK_DERIVATIVES(12, sum(as_matrix(x, 3), axis<0>) * maximum(as_matrix(x, 3), axis<0>) + minimum(x) * variance(x) +
                            product(x + 1));
  CHECK_DERIVATIVES(12, fold(as_matrix(x, 3), x(0), std::plus{}) * fold(as_matrix(x, 3), x(1), ops::max) +
                            fold(as_matrix(x, 3), x(2), either));
  CHECK_DERIVATIVES(8, both_parts(fold1(zip(as_matrix(x, 2), as_matrix(reverse(x), 2)), then)));
  CHECK_DERIVATIVES(5, fold1(x, [=](auto a, auto b) { return a + b + x(0) * a * b; }));
  CHECK_DERIVATIVES(2, fold(slice(x, range(0, 0)), x(1), std::multiplies{}));
}

TEST_CASE("scans and sweeps have derivatives") {
  CHECK_DERIVATIVES(12,
                    cumsum(as_matrix(x, 3), axis<0>) * cumsum(as_matrix(x, 3)) + as_matrix(scanr1(x, std::plus{}), 3));
  CHECK_DERIVATIVES(7, scanl(x, x(3), either) * scanr(x, x(1), ops::max));
  CHECK_DERIVATIVES(12, concat(both_parts(scanr1(zip(x, x * x), then)),
                               both_parts(scanl1(zip(as_matrix(x, 4), as_matrix(-x, 4)), then, axis<0>))));
  CHECK_DERIVATIVES(12,
                    sweepl(as_matrix(x, 3), slice(x, range(0, 3)), [=](auto s, auto y) { return sin(s) * y + x(0); }));
  CHECK_DERIVATIVES(
      12, both_parts(sweepr(
              as_matrix(x, 3), std::tuple(0.5, 0.0),
              [](auto s, auto y) { return std::tuple(get<0>(s) * y + get<1>(s), cos(get<0>(s))); }, axis<0>)));
}

TEST_CASE("segments have derivatives") {
  const auto lengths = use({2, 0, 4, 1});
  CHECK_DERIVATIVES(
      14, fold_seg(as_matrix(x, 2), lengths, x(0), std::plus{}) * fold_seg(as_matrix(x, 2), lengths, x(1), either));
  CHECK_DERIVATIVES(7, scanl1_seg(x, lengths, std::plus{}) * scanr1_seg(x, lengths, ops::min));
  CHECK_DERIVATIVES(7, concat(scanl_seg(x, lengths, x(2), std::multiplies{}),
                              std::get<1>(reduce_by_key(use({1, 1, 2, 3, 3, 3, 1}), x, ops::max))));
}

TEST_CASE("permutes and updates have derivatives") {
  const auto targets = use({2, 0, 2, 2, 3, 0});
  const auto defaults = [](const Vector& x) { return slice(x * x, range(0, 5)); };
  CHECK_DERIVATIVES(6, scatter(x, targets, defaults(x), std::plus{}) * scatter(x, targets, defaults(x), ops::max));
  CHECK_DERIVATIVES(
      6, scatter(x, targets, defaults(x), either) + scatter(slice(x, range(0, 2)), use({4, 1}), defaults(x)));
  CHECK_DERIVATIVES(12,
                    update(as_matrix(x, 3), range(1, 3), range(0, 4, 2), as_matrix(slice(x, range(0, 4)) * x(7), 2)));
  // Whichever element wins a collision gets the derivative.
  const auto [won, gradient] =
      value_and_grad(use({1.0, 2.0, 3.0}), [](Vector x) { return sum(scatter(x, fill(3, 0), fill(1, 0.0))); });
  const auto [value, by_element] = run(won, gradient);
  CHECK(by_element(static_cast<i64>(value.value()) - 1) == 1);
  CHECK(std::accumulate(by_element.begin(), by_element.end(), 0.0) == 1);
  // Two floats that an operator mixes travel as one word.
  const auto times = [](auto a, auto b) {
    return std::tuple(get<0>(a) * get<0>(b), get<0>(a) * get<1>(b) + get<1>(a) * get<0>(b));
  };
  CHECK(GRADIENT_OF_SUM(use({2.F, 3.F}), std::get<1>(unzip(scatter(zip(x, x), fill(2, 0), fill(1, std::tuple(1.F, 0.F)),
                                                                   times)))) == "[6, 4]");
}

TEST_CASE("selections and sorts have derivatives") {
  CHECK_DERIVATIVES(9, concat(filter(x * x, [](auto y) { return y > 0.2; }),
                              expand(
                                  x, [](auto y) { return cast<int>(y > 0) + 1; },
                                  [](auto y, auto k) { return y * cast<double>(k + 1); })));
  CHECK_DERIVATIVES(12, sort(x) * flatten(sort(as_matrix(x, 3), axis<0>)) + median(x));
  CHECK_DERIVATIVES(6, concat(sort(x, [](auto a, auto b) { return abs(a) < abs(b); }), std::get<0>(top_k(x, 2))));
}

TEST_CASE("products and transforms have derivatives") {
  CHECK_DERIVATIVES(12, matmul(as_matrix(x, 3), as_matrix(x * x, 4)) + matmul(as_matrix(x, 3), slice(x, range(0, 4))));
  CHECK_DERIVATIVES(24, einsum<"bij,bkj,k->bki">(reshape(x, extents(2, 3, 4)), reshape(sin(x), extents(2, 3, 4)),
                                                 slice(x, range(0, 3))));
  const auto parts = [](const auto& z) { return concat(flatten(real(z)), flatten(imag(z))); };
  CHECK_DERIVATIVES(12, parts(fft(as_matrix(x, 3), axis<0>) * ifft(complex(as_matrix(x * x, 3), as_matrix(x, 3)))));
  for (const i64 size : {5, 6}) {
    CHECK_DERIVATIVES(
        size, concat(parts(rfft(x)), concat(irfft(complex(x, x * x), size), irfft(complex(x, x * x), 2 * size + 3))));
  }
}

TEST_CASE("branches and loops have derivatives") {
  CHECK_DERIVATIVES(5, acond(x(0) > 0, x * x, sin(x)) * acond(x(0) < 0, x, reverse(x) * sum(x)));
  for (const i64 rounds : {0, 1, 11}) {
    CHECK_DERIVATIVES(5, iterate(rounds, x, [=](auto i, Vector y) { return sin(y * x(i % 5)) + roll(y, 1) * cos(x); }));
  }
  CHECK_DERIVATIVES(4, awhile(
                           x, [](Vector y) { return sum(y * y) < 50; }, [=](Vector y) { return y * (1.5 + x * x); }));
  CHECK_DERIVATIVES(12, std::get<1>(unfold(3, slice(x, range(0, 4)), [=](auto i, Vector h) {
                      const Vector next = tanh(h * slice(as_matrix(x, 3), i, all));
                      return std::tuple(next, next * h);
                    })));
  CHECK_DERIVATIVES(3, iterate(3, x, [=](auto i, Vector y) {
                      return acond(i == 1, y * y, iterate(i + 1, y, [=](Vector z) { return sin(z) * y + x; }));
                    }));
  // The count carries the checks of a reshape.
  CHECK_DERIVATIVES(6, iterate(as_matrix(x, 3).extent(0), x, [=](Vector y) { return sin(y) * x; }));
  // The extents change from round to round.
  CHECK_DERIVATIVES(
      8, iterate(3, x, [](Vector y) { return slice(y, range(0, y.size(), 2)) * slice(y, range(1, y.size(), 2)); }));
}

TEST_CASE("vmap and derivatives nest both ways") {
  const auto grown = [](Vector row) {
    return awhile(
        row, [](Vector y) { return sum(y * y) < 9; }, [](Vector y) { return y * 2 + sin(y); });
  };
  CHECK_DERIVATIVES(6, vmap(as_matrix(x, 3), [=](Vector row) { return sort(grown(row)) * x(0); }));
  const auto loss = [](Vector row) { return sum(iterate(3, row, [=](Vector y) { return sin(y) * maximum(row); })); };
  const Matrix rows = as_matrix(generic(6), 2);
  const auto [together, apart] =
      run(vmap(rows, [&](Vector row) { return grad(row, loss); }), grad(slice(rows, 1, all), loss));
  for (i64 k = 0; k != 3; ++k) CHECK(is_near(together(1, k), apart(k), 1e-14));
}
