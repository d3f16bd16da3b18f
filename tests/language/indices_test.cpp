// Index arithmetic and scalar loops, which a launch simplifies by what its numbers prove.
#include "support/test.hpp"

TEST_CASE("reads that are linear in pieces agree with a host loop") {
  const auto wrapped = [](i64 a, i64 n) { return (a % n + n) % n; };
  for (const i64 n : {17, 64, 203}) {
    const auto xs = compute(iota(n) * 3);
    for (const i64 scale : {1, -1, 2}) {
      for (const i64 shift : {-70, -1, 0, 5}) {
        CAPTURE(n, scale, shift);
        const auto program = generate(extents(2, n), [&](auto row, auto i) {
          const auto at = i * scale + shift + row;
          return tuple(xs(floor_mod(at, n)), xs(min(max(at, 0), n - 1)), cond(at >= 0 && at < n, xs(at), -1),
                       at % 40 + at / 40 * 100, xs(cond(at == 3, 0, i)));
        });
        std::vector<std::tuple<i64, i64, i64, i64, i64>> wanted;
        for (i64 k = 0; k != 2 * n; ++k) {
          const i64 at = k % n * scale + shift + k / n;
          wanted.emplace_back(3 * wrapped(at, n), 3 * std::clamp<i64>(at, 0, n - 1), at >= 0 && at < n ? 3 * at : -1,
                              at % 40 + at / 40 * 100, at == 3 ? 0 : 3 * (k % n));
        }
        REQUIRE(first_difference(values(program), wanted) == -1);
      }
    }
  }
}

TEST_CASE("indices that are divided by small numbers agree with reference") {
  const auto xs = compute(iota(300) * 3);
  for (const i64 divisor : {2, 3, 4, 5, -2}) {
    for (const i64 shift : {-9, 0, 1}) {
      CAPTURE(divisor, shift);
      check_against_reference(generate(101, [&](auto i) {
        const auto at = i + shift;
        return tuple(xs(at / divisor + 99), xs(at % divisor + 9), xs(floor_div(at, divisor) + 99),
                     xs(floor_mod(at, divisor) + 9));
      }));
    }
  }
  check_against_reference(
      generate(101, [&](auto i) { return xs((i - 3 + 8) >> 1) + xs(i & 3) + xs(cast<int>(i) / 2); }));
}

TEST_CASE("every byte divides by every kind of divisor as reference has it") {
  const auto check_type = []<class T>(T /*type*/) {
    const auto bytes = compute(cast<T>(iota(256)));
    for (const int divisor : {1, 3, 64, 127, 128, 200, 255}) {
      CAPTURE(divisor);
      const auto d = static_cast<T>(divisor);
      check_against_reference(zip(bytes / d, bytes % d, floor_div(bytes, d), floor_mod(bytes, d)));
    }
  };
  check_type(u8{});
  check_type(i8{});
}

TEST_CASE("a read that leaves its array in the middle of a piece is reported") {
  const auto xs = compute(iota(100));
  CHECK_ERROR(IndexError, "index [100] is outside extents [100]",
              run(generate(61, [&](auto i) { return xs(floor_mod(i + 40, 200)); })));
}

TEST_CASE("a loop between bounds from memory adds in order, and reports a read past the end") {
  const std::vector<float> data = random_values<float>(200, -999, 999);
  const auto sums = [xs = use(data)](i64 count) {
    const auto ends = compute(iota(count) * 3);
    return generate(count, [&](auto i) {
      return for_loop(i, ends(i), 0.F,
                      [&](auto k, auto total) { return total + cond(xs(k) > 0, xs(k) / 7, xs(k) / 3); });
    });
  };
  std::vector<float> wanted(67);
  for (std::size_t i = 0; i != wanted.size(); ++i) {
    for (std::size_t k = i; k != 3 * i; ++k) wanted[i] += data[k] > 0 ? data[k] / 7 : data[k] / 3;
  }
  CHECK(first_difference(values(sums(67)), wanted) == -1);
  CHECK_ERROR(IndexError, "index [200] is outside extents [200]", run(sums(68)));
}

TEST_CASE("small powers are multiplied out, and keep the special values of pow") {
  const std::vector<float> bases{0.F, -0.F, 1.5F, -3.F, 1e-30F, 1e20F, inf_f, -inf_f, nan_f};
  for (const float power : {-3.F, -2.F, -1.F, 0.F, 0.5F, 1.F, 2.F, 3.F, 7.F}) {
    const std::vector<float> got = values(pow(use(bases), power));
    for (std::size_t k = 0; k != bases.size(); ++k) {
      const float wanted = std::pow(bases[k], power);
      CAPTURE(power, bases[k], got[k], wanted);
      CHECK((identical(got[k], wanted) || std::abs(got[k] / wanted - 1) < 4e-7F));
    }
  }
  CHECK(explain(pow(use(bases), 2)).cuda_source.find("pow") == std::string::npos);
}

TEST_CASE("a long concatenation is one copy of each piece") {
  Acc<i64, Dims<2>> whole = replicate(iota(1), 2, all);
  for (i64 k = 0; k != 40; ++k)
    whole = k % 3 == 0 ? concat(replicate(iota(k), 2, all), whole) : concat(whole, replicate(iota(k) + k, 2, all));
  check_against_reference(whole);
  CHECK(cost(whole) == std::pair<std::size_t, std::size_t>(41, 0));
  CHECK_ERROR(ShapeError, "cannot concatenate", run(concat(concat(whole, replicate(iota(1), 3, all)), whole)));
}

TEST_CASE("a running total over the steps of a host loop keeps few arrays") {
  Acc<i64> u = iota(1000);
  Acc<i64> total = u;
  for (int k = 0; k != 40; ++k)
    total += u = stencil(u, boundary::wrap, [](auto s) { return (s(1) + s(0) + s(-1)) / 3; });
  check_against_reference(total);
  CHECK(cost(total).second <= 6 * 8000);
}

TEST_CASE("the steps of a host loop of slices share their kernels") {
  Acc<float> u = use(random_values<float>(77, 0, 9));
  for (int k = 0; k != 16; ++k) {
    const auto n = u.size();
    u = (concat(slice(u, range(1, n)), slice(u, range(0, 1))) +
         concat(slice(u, range(n - 1, n)), slice(u, range(0, n - 1)))) /
        2;
  }
  const auto before = default_device().statistics().kernels_compiled;
  check_against_reference(u);
  if (is_one_device()) CHECK(default_device().statistics().kernels_compiled - before <= 3);
}

TEST_CASE("indices are right on both sides of each size at which they stop fitting 32 bits") {
  const auto xs = use(random_values<int>(9, -9, 9));
  const auto turned = flatten(transpose(generate(extents(70'001, 99'991), [](auto i, auto j) { return i * 3 + j; })));
  for (const int power : {29, 30, 31, 32}) {
    for (const i64 before : {60, 40, 20, 0}) {
      const i64 first = (i64{1} << power) - before;
      CAPTURE(first);
      const auto read = generate(40, [&](auto i) { return xs(max(min(i + first, first + 8), 3) - first); });
      CHECK(values(read) == values(gather(xs, min(iota(40), 8))));
      if (!runs_kernels() || !is_one_device()) continue;  // The others would store the whole transpose.
      std::vector<i64> wanted;
      for (i64 k = first; k != first + 40; ++k) wanted.push_back(k % 70'001 * 3 + k / 70'001);
      CHECK(values(slice(turned, range(first, first + 40))) == wanted);
    }
  }
}
