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
  CHECK(end_of(get<1>(reduce_by_key(fill(30'000, 7), ones, [](auto a, auto b) { return a + b; }))) == total);
  CHECK(end_of(scatter(ones, fill(30'000, 4999), fill(5000, T(0)), std::plus{})) == total);
  const auto sum_and_last = [](auto a, auto b) { return std::tuple(get<0>(a) + get<0>(b), get<1>(b)); };
  CHECK(end_of(fold1(zip(ones, cast<T>(iota(30'000) % 7)), sum_and_last)) == std::tuple(total, T(4)));
}

TEMPLATE_TEST_CASE("a float rounds to the nearest in 16 bits, on either side of a tie and on it", "", half, bfloat16) {
  using T = TestType;
  std::vector<float> near_ties{INFINITY, NAN, 1e30F, 1e-30F, 1e-40F, 65'536};
  const auto at = [](int bits) -> float { return T::from_bits(static_cast<u16>(bits)); };
  // Both ends of each binade, and a few values of either parity between them.
  for (int bits = 0; bits != Limits<T>::infinity().bits(); ++bits) {
    if ((bits + 2) % Limits<T>::min().bits() > 3 && bits % 101 != 0) continue;
    const float low = at(bits);
    const float tie = low + (bits == Limits<T>::max().bits() ? low - at(bits - 1) : at(bits + 1) - low) / 2;
    near_ties.insert(near_ties.end(), {low, std::nextafter(tie, 0.F), tie, std::nextafter(tie, INFINITY)});
  }
  const auto halves = cast<T>(concat(use(near_ties), -use(near_ties)));
  check_against_reference(halves);
  check_against_reference(cast<float>(halves));
}

TEMPLATE_TEST_CASE("16-bit arithmetic rounds after each operation", "", half, bfloat16) {
  using T = TestType;
  std::vector<T> some{0, -0.F, 1, -1, inf_f, -inf_f, nan_f, Limits<T>::max(), Limits<T>::denorm_min()};
  for (const u16 bits : random_values<u16>(55, 0, 0xffff)) some.push_back(T::from_bits(bits));
  const auto pairs = zip(replicate(use(some), 64, all), replicate(use(some), all, 64));
  check_against_reference(map(pairs, [](auto pair) {
    const auto [x, y] = pair;
    const auto in_float = cast<T>(cast<float>(x) * 0.1F + cast<float>(y));
    return std::tuple(x + y, x - y, x * y, (x * 0.3F - y) * lit<3> + x * x, lit<1> - x, min(x, y), max(x, y), in_float);
  }));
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
