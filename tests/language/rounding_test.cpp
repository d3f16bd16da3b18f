// Results that an inner step could spoil. tests/accuracy has the sweeps, and the sums that take long.
#include <complex>

#include "support/test.hpp"

TEMPLATE_TEST_CASE("16-bit sums accumulate as float, and round once for each result", "", half, bfloat16) {
  using T = TestType;
  const T total = 30'000;
  const auto ones = fill(30'000, T(1));
  const auto end_of = [](const auto& xs) { return values(xs).back(); };
  CHECK(end_of(scanl1(ones, std::plus{})) == total);
  CHECK(values(scanr(ones, 0, [](auto a, auto b) { return b + a; })).front() == total);
  CHECK(end_of(scanl1(reshape(ones, extents(1, 30'000)), std::plus{})) == total);
  CHECK(end_of(fold(ones, 0, std::plus{})) == total);
  CHECK(end_of(fold_seg(ones, use({30'000}), 0, std::plus{})) == total);
  CHECK(end_of(scanl1_seg(ones, use({30'000}), std::plus{})) == total);
  CHECK(end_of(get<1>(reduce_by_key(fill(30'000, 7), ones))) == total);
  CHECK(end_of(scatter(ones, fill(30'000, 4999), fill(5000, T(0)), std::plus{})) == total);
  const auto sum_and_last = [](auto a, auto b) { return std::tuple(get<0>(a) + get<0>(b), get<1>(b)); };
  CHECK(end_of(fold1(zip(ones, cast<T>(iota(30'000) % 7)), sum_and_last)) == std::tuple(total, T(4)));
}

TEST_CASE("a float rounds to the nearest half, on either side of a tie and on it") {
  std::vector<float> near_ties{INFINITY, NAN, 1e30F, 1e-30F, 1e-40F, 65'536};
  // Both ends of each binade, and a few halves of either parity between them.
  for (int bits = 0; bits != 0x7c00; ++bits) {
    if ((bits + 2) % 1024 > 3 && bits % 101 != 0) continue;
    const float low = half::from_bits(static_cast<u16>(bits));
    const float high = bits == 0x7bff ? 65'536.F : float{half::from_bits(static_cast<u16>(bits + 1))};
    const float tie = (low + high) / 2;
    near_ties.insert(near_ties.end(), {low, std::nextafter(tie, 0.F), tie, std::nextafter(tie, INFINITY)});
  }
  const auto halves = cast<half>(concat(use(near_ties), -use(near_ties)));
  check_against_reference(halves);
  check_against_reference(cast<float>(halves));
}

TEST_CASE("a scattered total keeps growing past the last place of a float") {
  CHECK(run(scatter(fill(100, 1.F), fill(100, 1), fill(2, 0x1p24F), std::plus{})).to_vector() ==
        std::vector{0x1p24F, 0x1p24F + 100});
  CHECK(values(scatter(fill(100, 1.F), fill(100, 59'999), fill(60'000, 0x1p24F), std::plus{})).back() == 0x1p24F + 100);
}

TEST_CASE("a function of 16-bit floats rounds once") {
  CHECK(text(floor_div(use({half(2080)}), 3)) == "[693]");
  CHECK(text(lerp(use({half(-60'000)}), 60'000, 0.75)) == "[30000]");
  CHECK(text(log_base(use({half(10)}), 1000)) == "[3]");
  // Each product is a tie, which only the tiny addend breaks.
  CHECK(values(fma(use({half(33)}), 63, 0x1p-24)).front() == 2080);
  CHECK(values(fma(use({bfloat16(7)}), 37, -1e-30)).front() == 258);
  constexpr i64 just_past_a_tie = (i64{257} << 52) + 1;
  CHECK(values(cast<bfloat16>(use({just_past_a_tie}))).front() == 258 * 0x1p52F);
  CHECK(bfloat16(-just_past_a_tie) == -258 * 0x1p52F);
}

TEST_CASE("an inner step does not overflow, underflow or cancel") {
  using Z = std::complex<float>;
  const auto at = [](float real, float imaginary) { return use({Z(real, imaginary)}); };
  const auto is_near = [](const auto& got, Z wanted) {
    const Z z = values(got).front();
    return std::abs(z.real() - wanted.real()) <= 1e-5F * std::abs(wanted.real()) &&
           std::abs(z.imag() - wanted.imag()) <= 1e-5F * std::abs(wanted.imag());
  };
  CHECK(text(sin(at(0, 95))) == "[(0, inf)]");
  CHECK(is_near(exp(at(89, 0.8F)), {3.127943e38F, 3.220651e38F}));
  CHECK(is_near(log(at(1, 1e-4F)), {5e-9F, 1e-4F}));
  CHECK(is_near(sqrt(at(3e38F, 3e38F)), {1.902977e19F, 7.882388e18F}));
  CHECK(is_near(at(1e38F, 2e38F) / at(3e38F, 3e38F), {0.5F, 1 / 6.F}));
  CHECK(text(at(1, 1) / at(inf_f, inf_f)) == "[(0, 0)]");
  CHECK(text(sqrt(at(-5, -0.F) + 1)) == "[(0, -2)]");
  CHECK(text(cast<float>(cast<int>(use({-0.25F})))) == "[0]");
  CHECK(text(lerp(use({-3e38F}), 3e38F, 0.5F)) == "[0]");
  CHECK(text(floor_div(use({1.F, -1.F}), use({0.1F, inf_f}))) == "[9, -1]");
}

TEST_CASE("a shifted host number keeps its width") {
  CHECK(values(map(use({40}), [](auto n) { return u64{1} << n; })) == std::vector{u64{1} << 40});
  CHECK(values(1U << use({31})) == std::vector{1U << 31});
  CHECK(values(1 << use({u8{20}})) == std::vector{1 << 20});
  CHECK(values(1 << use({i64{40}})) == std::vector{i64{1} << 40});
  CHECK(values(u8{1} << use({10})) == std::vector{1 << 10});
  CHECK(values(0x8000'0000U >> use({i8{4}})) == std::vector{0x0800'0000U});
  CHECK(values(rotl(u8{0x81}, use({1}))) == std::vector{u8{3}});
}

TEST_CASE("an Exp keeps its value when it is moved from") {
  Exp<int> first = 7;
  const Exp<int> second = std::move(first);
  CHECK(text(unit(first + second)) == "14");  // NOLINT(bugprone-use-after-move)
}
