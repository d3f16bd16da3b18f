// Totals and host numbers at the ends of their types' ranges.
#include "support/test.hpp"

TEST_CASE("totals by key and matrix products widen as sums do") {
  CHECK(text(get<1>(reduce_by_key(use({1, 1}), use<u8>({200, 100})))) == "[300]");
  CHECK(text(get<1>(reduce_by_key(use({1, 1}), use({true, true})))) == "[2]");
  CHECK(text(get<1>(reduce_by_key(use({1, 1}), fill(2, half(60000))))) == "[120000]");
  const auto bytes = fill(extents(1, 2), i8{100});
  CHECK(text(matmul(bytes, transpose(bytes))) == "[[20000]]");
  CHECK(text(matmul(fill(2, u16{60'000}), fill(2, u16{60'000}))) == "7200000000");
  CHECK(text(matmul(fill(2, 100'000), fill(2, -100'000))) == "-20000000000");
}

TEST_CASE("a wider seed widens the elements") {
  const Acc<int> large = fill(2, 2'000'000'000);
  const Acc<int> one_segment = use({2});
  CHECK(text(fold(large, i64{0}, std::plus{})) == "4000000000");
  CHECK(text(fold_all(large, i64{0}, std::plus{})) == "4000000000");
  CHECK(text(fold_seg(large, one_segment, i64{0}, std::plus{})) == "[4000000000]");
  CHECK(text(scanl(large, i64{0}, std::plus{})) == "[0, 2000000000, 4000000000]");
  CHECK(text(get<1>(scanr_total(large, i64{0}, std::plus{}))) == "4000000000");
  CHECK(text(scanr_seg(large, one_segment, i64{0}, std::plus{})) == "[4000000000, 2000000000, 0]");
  CHECK(text(fold(fill(2, u8{200}), 0, std::plus{})) == "400");
  CHECK(text(fold(use({16777216.F, 1.F}), 0.0, std::plus{})) == "16777217");
  const auto add_both = [](auto a, auto b) { return tuple(get<0>(a) + get<0>(b), get<1>(a) + get<1>(b)); };
  CHECK(text(fold(zip(large, fill(2, 1)), std::tuple(i64{0}, 0), add_both)) == "(4000000000, 2)");
  STATIC_REQUIRE(std::same_as<ElementOf<decltype(fold(fill(2, u8{200}), lit<0>, std::plus{}))>, u8>);
}

TEST_CASE("a host number does not become 0 or infinite") {
  const Acc<half> halves = fill(1, half(60000));
  const Acc<float> floats = fill(1, 1e30F);
  CHECK_ERROR(ArithmeticError, "100000 would be infinite", halves / 100000);
  CHECK_ERROR(ArithmeticError, "1e-08 would be 0", halves * 1e-8);
  CHECK_ERROR(ArithmeticError, fmt::format("extremes_test.cpp:{})", __LINE__), floats * 1e-50);
  CHECK_ERROR(ArithmeticError, "would be infinite", update(floats, 0, -1e50));
  CHECK_ERROR(ArithmeticError, "would be infinite", linspace(Exp<float>(0), 1e50, 3));
  CHECK_ERROR(ArithmeticError, "would be 0", compile([](Exp<float> x) { return unit(x); })(1e-50));
  CHECK(text(min(halves * 0.0, Limits<double>::infinity())) == "[0]");
  CHECK(text(floats * 1e-45 > 0) == "[true]");
}

TEST_CASE("the variance of 64-bit integers sees their last digits") {
  constexpr i64 large = 1'700'000'000'000'000'000;
  CHECK(text(variance(use({large, large + 1}))) == "0.25");
  CHECK(text(stddev(use({-large, large + 1, -large - 4, large + 3}, extents(2, 2)), axis<0>)) == "[2, 1]");
  CHECK(text(variance(use({Limits<u64>::max(), Limits<u64>::max() - 2}))) == "1");
  CHECK(run(stddev(use({Limits<i64>::min(), Limits<i64>::max()}))).value() == 0x1p63);
}

TEST_CASE("interpolation reaches the ends of the range") {
  CHECK(text(quantile(use({-inf_f, 2.F}), 0.99999999)) == "-inf");
  CHECK(text(quantile(use({-inf_f, 2.F}), 1)) == "2");
  CHECK(text(quantile(use({2.F, inf_f}), 1e-60)) == "inf");
  CHECK(text(quantile(use({2.F, inf_f}), 0)) == "2");
  CHECK(text(median(use({-3e38F, 3e38F}))) == "0");
  CHECK(values(linspace(-1e308, 1e308, 3)) == std::vector{-1e308, 0.0, 1e308});
  CHECK(values(linspace(0x1.8p1023, -0x1.8p1023, 4)) == std::vector{0x1.8p1023, 0x1p1022, -0x1p1022, -0x1.8p1023});
}

TEST_CASE("statistics and products leave the range only if their results do") {
  CHECK(run(mean(use({3e38F, 3e38F}))).value() == 3e38F);
  CHECK(values(mean(use({1e308, 1e-310, 1e308, 1e-310}, extents(2, 2)), axis<0>)) == std::vector{1e308, 1e-310});
  CHECK(text(mean(use({std::complex(3e38F, 1.F), std::complex(3e38F, 2.F)}))) == "(3e+38, 1.5)");
  CHECK(text(mean(use({3e38F, 3e38F, -inf_f}))) == "-inf");
  const auto pairs = use({1e20F, -1e20F, 0x1p-100F, -0x1p-100F, 3e38F, -3e38F, 0.F, 0.F}, extents(4, 2));
  CHECK(values(stddev(pairs, axis<1>)) == std::vector{1e20F, 0x1p-100F, 3e38F, 0.F});
  CHECK(run(variance(use({0x1p511, -0x1p511, 0x1p511, -0x1p511}))).value() == 0x1p1022);
  CHECK(std::isnan(run(stddev(use({1.F, inf_f}))).value()));
  CHECK(text(product(cast<float>(iota(100)))) == "0");
  const auto factors = use({0x1p100F, 0x1p100F, 0x1p-140F, -3.F, 0x1p-100F, 0x1p-100F, 0x1p100F, 0x1p100F, 0.F, inf_f,
                            1.F, 1.F, 1e30F, 1e30F, 1.F, -1.F},
                           extents(4, 4));
  CHECK(first_difference(values(product(factors, axis<1>)), std::vector{-0x3p60F, 1.F, nan_f, -inf_f}) == -1);
  CHECK(text(product(use({std::complex(0., 0x1p900), {0, 0x1p900}, {0x1p-900, 0}, {0x1p-900, 0}}))) == "(-1, 0)");
}

TEMPLATE_TEST_CASE("running sums of weights never fall, and stay where a weight is 0", "", float, double) {
  const i64 count = is_fast() ? 1 << 22 : 24 * 1024;
  std::vector<TestType> weights = random_values<TestType>(count, 0, 1 << 24);
  for (std::size_t k = 0; k != weights.size(); ++k) {
    const bool is_idle = static_cast<i64>(weights[k]) % 2 == 0 || k / 1000 % 3 == 1;
    weights[k] = is_idle ? 0 : std::pow(weights[k] / (1 << 24), TestType{9});
  }
  const auto count_steps = [&](const std::vector<TestType>& sums, std::size_t line, std::size_t stride) {
    int wrong = 0;
    for (std::size_t k = stride; k != sums.size(); ++k)
      wrong += k % line != 0 && (weights[k] == 0 ? sums[k] != sums[k - stride] : sums[k] < sums[k - stride]);
    return wrong;
  };
  const auto xs = use(weights);
  CHECK(count_steps(values(cumsum(xs)), weights.size(), 1) == 0);
  for (const i64 other : {2, 64}) {
    const auto line = static_cast<std::size_t>(count / other);
    CHECK(count_steps(values(cumsum(reshape(xs, extents(other, count / other)))), line, 1) == 0);
    CHECK(count_steps(values(cumsum(reshape(xs, extents(count / other, other)), axis<0>)), weights.size(),
                      static_cast<std::size_t>(other)) == 0);
  }
}

TEMPLATE_TEST_CASE("a running sum does not feel later terms", "", float, double) {
  for (const TestType last : {TestType(nan_f), TestType(inf_f), TestType(-1e30F), TestType(0)}) {
    std::vector<TestType> terms = random_values<TestType>(9003, -1, 5);
    std::fill_n(terms.begin(), 6, TestType(-0.0));
    terms[6] = 0;
    terms.back() = last;
    std::vector<TestType> wanted(terms.size());
    std::partial_sum(terms.begin(), terms.end(), wanted.begin());
    CHECK(first_difference(values(cumsum(use(terms))), wanted) == -1);
    CHECK(first_difference(values(cumsum(use(terms, extents(1, 9003)))), wanted) == -1);
  }
}
