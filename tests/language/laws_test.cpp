// Operators that break the laws of a fold, a scan or a scatter are errors, and those that keep them are not.
#include "support/test.hpp"

namespace {

constexpr auto add_square = [](auto total, auto x) { return total + x * x; };

/// Whether the kernels of a program check its operator.
template <class T, class E>
bool is_checked(const Acc<T, E>& program) {
  return explain(program).source.find("weft_fault") != std::string::npos;
}

template <class T, class F>
void check_scan(const std::vector<T>& xs, F op, std::type_identity_t<std::function<T(T, T)>> plain) {
  std::vector<T> wanted(xs.size());
  std::partial_sum(xs.begin(), xs.end(), wanted.begin(), plain);
  CHECK(first_difference(values(scanl1(use(xs), op)), wanted) == -1);
}

}  // namespace

TEST_CASE("an operator that is not associative is an error in every collective") {
  const Acc<float> twos = fill(100, 2.F);
  CHECK_ERROR(ArithmeticError, fmt::format("laws_test.cpp:{})", __LINE__), run(fold(twos, 0.F, add_square)));
  CHECK_ERROR(ArithmeticError, "with map first, or take them in order with sweepl", run(fold1(twos, add_square)));
  const auto matrix = reshape(twos, extents(10, 10));
  const auto halves = use({50, 50});
  CHECK_ERROR(ArithmeticError, "not associative", run(fold1(matrix, add_square, axis<0>)));
  CHECK_ERROR(ArithmeticError, "not associative", run(scanr1(matrix, add_square)));
  CHECK_ERROR(ArithmeticError, "not associative", run(scanl(matrix, 0.F, add_square, axis<0>)));
  CHECK_ERROR(ArithmeticError, "not associative", run(scanr1_seg(twos, halves, add_square)));
  CHECK_ERROR(ArithmeticError, "not associative", run(get<1>(reduce_by_key(fill(100, 0), twos, add_square))));
  CHECK_ERROR(ArithmeticError, "not associative",
              run(vmap(matrix, [](auto row) { return fold(row, 0.F, add_square); })));
  CHECK_ERROR(ArithmeticError, "for a = 5, b = 2 and c = 1, op(op(a, b), c) is 2 but op(a, op(b, c)) is 4",
              run(fold1(use({5, 2, 1}), std::minus{})));
  CHECK_ERROR(ArithmeticError, "not associative",
              run(scanl1(linspace(0., 1., 50), [](auto mean, auto x) { return 0.9 * mean + 0.1 * x; })));
  CHECK_ERROR(ArithmeticError, "not associative", run(fold(fill(9, half(2)), lit<0>, add_square)));
  CHECK_ERROR(ArithmeticError, "not associative", run(fold(fill(100, 1e-5F), 0.F, add_square)));
  CHECK_ERROR(
      ArithmeticError, "in scalar 1",
      run(fold1(zip(twos, iota(100)), [](auto a, auto b) { return tuple(get<0>(a) + get<0>(b), get<1>(a) + 1); })));
}

TEST_CASE("a breach is found where one element shows it, or only the totals do") {
  std::vector<int> rare(5000);
  rare[3777] = 7;
  CHECK_ERROR(ArithmeticError, "sweepl",
              run(fold(use(rare), 0, [](auto n, auto x) { return n + cast<int>(x * x == 49); })));
  CHECK_ERROR(ArithmeticError, "sweepl",
              run(scanl1(use(random_values<int>(3000, -1, 3)), [](auto a, auto x) { return min(a + x, 2000); })));
  CHECK_ERROR(ArithmeticError, "sweepl",
              run(fold(use({1.F, nan_f, 2.F, 3.F}), 0.F, [](auto a, auto x) { return cond(isnan(x), a, a + x); })));
}

TEST_CASE("the operator of a scatter must be associative and commute") {
  const auto keys = use({0, 1, 0, 0});
  CHECK_ERROR(ArithmeticError, "not associative",
              run(scatter(fill(4, 1), keys, fill(2, 0), [](auto count, auto) { return count + 1; })));
  CHECK_ERROR(ArithmeticError, "not commutative",
              run(scatter(use(random_affines(4)), keys, use(random_affines(2)), compose)));
  CHECK(text(scatter(use({4, 5, 4, 4}), keys, fill(2, 0), [](auto, auto later) { return later; })) == "[4, 5]");
  CHECK(text(scatter(use({4, 5, 6, 7}), keys, fill(2, 0), [](auto a, auto b) { return min(a + b, 12); })) == "[12, 5]");
}

TEST_CASE("an operator that is lawful for its elements alone is not refused") {
  check_scan(
      random_values<int>(3000, 0, 3), [](auto a, auto b) { return min(a + b, 2000); },
      [](int a, int b) { return std::min(a + b, 2000); });
  const auto euclid = [](auto a, auto b) {
    return get<0>(while_loop(
        tuple(a, b), [](auto s) { return get<1>(s) != 0; },
        [](auto s) { return tuple(get<1>(s), get<0>(s) % get<1>(s)); }));
  };
  check_scan(std::vector{720, 0, 360, 600, 84, 18, 27}, euclid, [](int a, int b) { return std::gcd(a, b); });

  // A range is its ends, and reading the table proves that it meets the next.
  const Acc<int> only_zero = use({0});
  const auto ranges = fold1(zip(iota(700), iota(700) + 1), [&](auto a, auto b) {
    return tuple(get<0>(a), get<1>(b) + cast<i64>(only_zero(get<0>(b) - get<1>(a))));
  });
  CHECK(text(ranges) == "(0, 700)");

  // The terms cancel, so the groupings differ by far more than an ulp of their results.
  const Acc<float> one = use({1.F});
  const auto cancelling = use({1e20F, 1.F, -1e20F, 3.F, 1e-30F, -3.F, 3e38F, -3e38F, 0.1F});
  const auto summed = scanl1(cancelling, [&](auto a, auto b) { return (a + b) * one(cast<int>(isnan(a))); });
  CHECK(is_checked(summed));
  CHECK(values(summed).front() == 1e20F);
}

TEST_CASE("a lawful operator costs no check, and a checked one no launch") {
  const auto xs = use(random_values<float>(100, -9, 9));
  CHECK_FALSE(is_checked(fold1(xs, [](auto a, auto b) { return sqrt(a * a + b * b); })));
  CHECK_FALSE(is_checked(fold1(xs, [](auto a, auto b) { return max(a, b) + log1p(exp(-abs(a - b))); })));
  CHECK_FALSE(is_checked(scanl1(xs, [](auto a, auto b) { return cond(b == 0, a, b); })));
  CHECK_FALSE(is_checked(scanl1(zip(xs, xs), compose)));
  CHECK_FALSE(is_checked(fold1(iota(9), [](auto a, auto b) { return a * b % 1'000'000'007; })));
  CHECK_FALSE(is_checked(fold1(zip(xs, iota(100)), [](auto a, auto b) { return cond(b < a, b, a); })));
  const auto chan = [](auto a, auto b) {
    const auto [na, ma, sa] = a;
    const auto [nb, mb, sb] = b;
    const Exp<float> share = nb / max(na + nb, 1);
    return tuple(na + nb, ma + (mb - ma) * share, sa + sb + (mb - ma) * (mb - ma) * na * share);
  };
  CHECK_FALSE(is_checked(fold(map(xs, [](auto x) { return tuple(1.F, x, 0.F); }), std::tuple(0.F, 0.F, 0.F), chan)));
  for (const float weight : {1.F, 1.F, 0.5F, 1.F})
    CHECK(is_checked(fold1(xs, [=](auto a, auto b) { return a + weight * b; })) == (weight != 1));

  if (!is_one_device()) return;
  CHECK(cost(scanl1(xs, add_square)) == one_pass);
  CHECK(cost(fold(xs * 2, 0.F, add_square)) == one_pass);
}
