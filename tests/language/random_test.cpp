#include "support/test.hpp"

TEST_CASE("Philox gives the published vectors of Random123") {
  using Words = std::tuple<u32, u32, u32, u32>;
  const auto counters =
      use<Words>({{0, 0, 0, 0}, {~0U, ~0U, ~0U, ~0U}, {0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}});
  const auto keys = use<std::tuple<u32, u32>>({{0, 0}, {~0U, ~0U}, {0xa4093822, 0x299f31d0}});
  CHECK(values(zip_with(counters, keys, [](auto counter, auto key) { return philox4x32(counter, key); })) ==
        std::vector<Words>{{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8},
                           {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd},
                           {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}});
}

TEST_CASE("random arrays are the generator's words in order") {
  CHECK(values(random_bits(extents(2, 2), 0)) == std::vector<u32>{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
  CHECK(values(random_bits<u64>(2, 0)) == std::vector<u64>{0xe169c58d6627e8d5, 0x9b00dbd8bc57ac4c});
  CHECK(values(random_uniform(1, 0)) == std::vector{0x6627e8p-24F});
  if (default_device().kind() != DeviceKind::reference) {  // which would store all 2^40
    const auto far = slice(random_bits(i64{1} << 40, 0x200000001, 0x400000003), (i64{6} << 34) + 5 * 4 + 2);
    CHECK(run(far).value() ==
          get<2>(run(device("reference"), unit(philox4x32(std::tuple(5, 6, 3, 4), std::tuple(1, 2)))).value()));
  }
  check_against_reference(random_uniform<double>(1025, 7, 1));
  CHECK(run(maximum(random_uniform<half>(9000, 7))).value() < 1);
}

TEST_CASE("random numbers fuse, and have their moments") {
  const i64 n = is_fast() ? 4'000'000 : 20'000;
  const auto check = [&](const auto& numbers, double first, double second, double fourth) {
    const auto x = cast<double>(numbers);
    CHECK(cost(mean(x), mean(x * x)) == one_pass);
    const auto stored = compute(x);
    const auto neighbours = stencil(stored - first, boundary::wrap, [](auto s) { return s(0) * s(1); });
    const auto [m1, m2, m4, correlation] =
        run(mean(stored), mean(stored * stored), mean(stored * stored * stored * stored), mean(neighbours));
    const double error = 4 / std::sqrt(static_cast<double>(n));
    CHECK(std::abs(m1.value() - first) < error);
    CHECK(std::abs(m2.value() - second) < 1.5 * error);
    CHECK(std::abs(m4.value() - fourth) < 10 * error);
    CHECK(std::abs(correlation.value()) < error);
  };
  check(random_uniform(n, 1), 0.5, 1. / 3, 0.2);
  check(random_normal(n, 2), 0, 1, 3);
  check(random_normal<double>(n, 3), 0, 1, 3);
}
