#include "support/test.hpp"

TEST_CASE("the dot product is one kernel with no temporary") {
  std::vector<i64> sizes{0, 1, 31, 1025, 100'003};
  if (is_fast()) sizes.push_back(100'000'000);
  for (const i64 n : sizes) {
    CAPTURE(n);
    std::vector<float> xs(static_cast<std::size_t>(n));
    std::vector<float> ys(xs.size());
    double wanted = 0;
    for (std::size_t i = 0; i != xs.size(); ++i)
      wanted += (xs[i] = static_cast<float>(i % 7)) * (ys[i] = static_cast<float>(i % 11));
    const auto dot =
        fold(zip_with(use(std::move(xs)), use(std::move(ys)), [](auto x, auto y) { return x * y; }), 0.F, std::plus{});
    CHECK(explain(dot).kernels == 1);
    CHECK(explain(dot).temporary_bytes == 0);
    const u64 launched = default_device().statistics().kernels_launched;
    CHECK(std::abs(run(dot).value() - wanted) <= (n < 1'000'000 ? 0 : 1e-6 * wanted));
    if (is_one_device()) CHECK(default_device().statistics().kernels_launched - launched == (runs_kernels() ? 1 : 0));
  }
}

TEST_CASE("the standard operators work with their type spelled out") {
  CHECK(text(fold(use({2.F, 3.F}), 1.F, std::multiplies<float>{})) ==
        "6");                                                       // NOLINT(modernize-use-transparent-functors)
  CHECK(text(map(use({2, -3}), std::negate<int>{})) == "[-2, 3]");  // NOLINT(modernize-use-transparent-functors)
}

TEST_CASE("a partly filled block sums right") {
  const std::vector<int> threes(2100, 3);
  for (std::size_t n = 0; n <= threes.size(); ++n)
    REQUIRE(run(fold(borrow(std::span(threes).first(n)), 0, std::plus{})).value() == 3 * static_cast<int>(n));
}

TEST_CASE("a fold keeps the order of its operands") {
  CHECK(text(fold1(use({Affine{2, 1}, Affine{3, 0}, Affine{1, 5}}), compose)) == "(6, 8)");
  std::vector<Affine> spread(100'003, {1, 0});
  spread[17] = {2, 1}, spread[50'000] = {3, 0}, spread[100'001] = {1, 5};
  CHECK(text(fold1(use(spread), compose)) == "(6, 8)");
  for (const i64 n : awkward_sizes) {
    CAPTURE(n);
    const auto maps = random_affines(n);
    CHECK(run(fold(use(maps), std::tuple(3, 4), compose)).value() ==
          std::accumulate(maps.begin(), maps.end(), Affine{3, 4}, compose));
  }
}

TEST_CASE("folds along either axis agree with the reference in every layout") {
  for (const auto& [rows, columns] : {std::pair(1, 1),
                                      {300, 3},
                                      {70, 16},
                                      {70, 101},
                                      {9, 128},
                                      {9, 1028},
                                      {3, 20'001},
                                      {2, 40'000},
                                      {20'000, 2},
                                      {700, 40}}) {
    CAPTURE(rows, columns);
    const auto numbers = use(random_values<int>(i64{rows} * columns, -999, 999), extents(rows, columns));
    const auto maps = use(random_affines(i64{rows} * columns), extents(rows, columns));
    check_against_reference(fold(numbers, 5, std::plus{}));
    check_against_reference(fold(numbers, 5, std::plus{}, axis<0>));
    check_against_reference(fold1(maps, compose));
    check_against_reference(fold1(maps, compose, axis<0>));
  }
  const auto cube = use(random_affines(5 * 40 * 9), extents(5, 40, 9));
  check_against_reference(fold1(cube, compose, axis<1>));
  check_against_reference(sum(use(random_values<i32>(5 * 7 * 1100, -9, 9), extents(5, 7, 1100)), axis<1>));
  check_against_reference(fold_all(cube, std::tuple(3, 4), compose));
}

TEST_CASE("many short rows fit the grid") {
  const i64 rows = is_fast() ? 3'000'000 : 70'000;
  CHECK(text(all_of(compute(fold(compute(fill(extents(rows, 2), 1)), 0, std::plus{})) == 2)) == "true");
}

TEST_CASE("many short rows of an odd length sum right") {
  for (const int columns : {1, 3, 17, 63}) {
    CAPTURE(columns);
    check_against_reference(sum(use(random_values<int>(i64{4099} * columns, -99, 99), extents(4099, columns))));
  }
}

TEST_CASE("empty axes give the seed, or an error where there is none") {
  CHECK(text(fold(fill(extents(0, 4), 1), 9, std::plus{})) == "[]");
  CHECK(text(fold(fill(extents(3, 0), 1), 9, std::plus{})) == "[9, 9, 9]");
  CHECK(text(fold(fill(0, 1), 9, std::plus{})) == "9");
  CHECK_ERROR(ShapeError, "empty axis in extents [3, 0]", run(fold1(fill(extents(3, 0), 1), std::plus{})));
  CHECK_ERROR(ShapeError, "empty", run(minimum(iota(0))));
  CHECK_ERROR(ShapeError, "empty", run(argmax(iota(0))));
  CHECK_ERROR(ShapeError, "empty", run(mean(iota(0))));
}

TEST_CASE("the named reductions have NumPy's types and values") {
  const auto bytes = use(std::vector<u8>{200, 100, 250, 100}, extents(2, 2));
  CHECK(run(sum(bytes), product(bytes), mean(bytes), minimum(bytes), maximum(bytes), argmin(bytes), argmax(bytes),
            all_of(bytes > 100), any_of(bytes > 100),
            sum(bytes > 100)) == run(unit(u64{650}), unit(u64{500'000'000}), unit(162.5), unit(u8{100}), unit(u8{250}),
                                     unit(i64{1}), unit(i64{2}), unit(false), unit(true), unit(i64{2})));
  CHECK(text(sum(use({1, 2, 30, 40}, extents(2, 2)), axis<0>)) == "[31, 42]");
  CHECK(text(zip(mean(bytes, axis<1>), argmax(bytes, axis<1>))) == "[(150, 0), (175, 0)]");
  CHECK(run(sum(fill(5000, half(1)))).value() == 5000.F);
}

TEST_CASE("minimum and argmin find NaN wherever it is, and fmin skips it") {
  std::vector<float> xs{7, 6, 2, -nan_f, nan_f};
  for (int turn = 0; turn != 4; ++turn) {
    const auto all = use(xs);
    CHECK(text(zip(isnan(minimum(all)), isnan(maximum(all)), argmin(all), argmax(all), fold1(all, ops::fmin),
                   fold1(all, ops::fmax))) == fmt::format("(true, true, {0}, {0}, 2, 7)", 3 - turn));
    std::rotate(xs.begin(), xs.begin() + 1, xs.end());
  }
  CHECK(text(zip(minimum(use({0.F, -0.F})), argmin(use({0.F, -0.F})), maximum(use({-0.F, 0.F})))) == "(-0, 1, 0)");
}

TEMPLATE_TEST_CASE("NaN passes through every kind of extreme", "", half, float, double) {
  const Acc<TestType> xs = cast<TestType>(cond(iota(3000) == 1777, nan_f, -1.F));
  CHECK(text(zip(sum(isnan(max(xs, 0))), sum(isnan(clamp(xs, 0, 1))), sum(isnan(scanl1(xs, ops::min))),
                 sum(isnan(scatter(xs, iota(3000) % 7, fill(7, TestType(0)), ops::max))), sum(fmax(xs, 1)),
                 sum(saturate(xs)))) == "(1, 1, 1223, 1, 3000, 0)");
  CHECK(text(get<1>(top_k(xs, 3))) == "[1777, 0, 1]");
}

TEST_CASE("the first of many equal extremes is found, and other operators see the real positions") {
  for (const int columns : {9001, 9000, 700}) {
    const auto xs = use(random_values<float>(3 * columns, -300, 300), extents(3, columns));
    check_against_reference(zip(argmax(xs, axis<1>), argmin(xs, axis<1>)));
  }
  const auto placed = zip(use(random_values<int>(9000, 0, 999)), iota(9000));
  check_against_reference(fold1(placed, [](auto a, auto b) { return cond(get<0>(b) <= get<0>(a), b, a); }));
  check_against_reference(
      fold1(placed, [](auto a, auto b) { return cond(get<1>(a) % 1000 < get<1>(b) % 1000, b, a); }));
  check_against_reference(fold1(placed, [](auto a, auto b) { return std::tuple(get<0>(b), get<1>(a) + get<1>(b)); }));
}

TEST_CASE("a row too long for registers goes through several folds in one kernel") {
  const auto centred = [](const auto& xs) {
    const auto below = xs - maximum(xs, axis<1>, keepdims);
    return below * 3 - cast<int>(sum(below / 7, axis<1>, keepdims));
  };
  // These are vectors and single elements in shared memory, and then too many for it.
  for (const int columns : {16'388, 16'385, 58'200})
    check_against_reference(centred(use(random_values<int>(2 * columns, -999, 999), extents(2, columns))));
  const auto halves = use(random_values<half>(2 * 16'392, -99, 99), extents(2, 16'392));
  check_against_reference(sum(halves - minimum(halves, axis<1>, keepdims), axis<1>));
  CHECK(cost(centred(use(std::vector<int>(40 * 16'385), extents(40, 16'385)))) == one_pass);
}

TEST_CASE("a fold's operator sees only real elements") {
  const auto table = iota(9000);
  const auto larger = [&](auto a, auto b) { return cond(table(a - 1) < table(b - 1), b, a); };
  for (const i64 n : {1, 33, 8999}) CHECK(run(fold1(iota(n) + 1, larger)).value() == n);
}

TEST_CASE("a float fold gives the same bits every run") {
  const auto total = sum(1 / cast<float>(iota(60'000) + 1));
  const float first = run(total).value();
  for (int round = 0; round != 5; ++round) CHECK(run(total).value() == first);
}

TEST_CASE("sizes are 64-bit", "[.large]") {
  for (const i64 n : {(i64{1} << 31) + 5, (i64{1} << 32) + 5}) {
    CHECK(run(sum(fill(n, i64{1}))).value() == n);
    CHECK(text(slice(scanl1(fill(n, u8{1}), std::plus{}), n - 1)) == "5");
  }
}
