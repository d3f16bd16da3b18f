#include "support/test.hpp"

TEST_CASE("acond runs only the chosen side") {
  const auto safe_minimum = [](const Acc<int>& xs) { return text(acond(xs.size() > 0, minimum(xs), unit(-1))); };
  CHECK(safe_minimum(use({4, 2})) == "2");
  CHECK(safe_minimum(use(std::vector<int>{})) == "-1");
  const auto xs = use({1, 0});
  CHECK(text(acond(all_of(xs != 0), 6 / xs, use({7, 8, 9}))) == "[7, 8, 9]");
  CHECK(fmt::format("{}", run(acond(true, std::tuple(xs, sum(xs)), std::tuple(xs + use({1}), sum(xs))))) ==
        "([1, 0], 1)");
}

TEST_CASE("an array that two aconds share is still guarded") {
  const auto inverse = compute(6 / use({1, 0}));
  const auto both = [&](bool first, bool second) {
    return acond(first, inverse, use({1, 1})) + acond(second, inverse * 2, use({2, 2}));
  };
  CHECK(text(both(false, false)) == "[3, 3]");
  CHECK_ERROR(ArithmeticError, "6 / 0", run(both(false, true)));
}

TEST_CASE("iterate passes the round and a tuple of arrays") {
  CHECK(text(iterate(3, use({1, 2}), [](auto xs) { return xs * 2; })) == "[8, 16]");
  CHECK(text(iterate(0, use({1, 2}), [](auto xs) { return xs * 2; })) == "[1, 2]");
  CHECK(text(iterate(4, unit(i64{0}), [](auto i, auto total) { return total + sum(iota(i + 1)); })) == "10");
  const auto fibonacci = iterate(10, std::tuple(use({0}), use({1})), [](auto state) {
    auto [a, b] = state;
    return std::tuple(b, a + b);
  });
  CHECK(fmt::format("{}", run(fibonacci)) == "([55], [89])");
}

TEST_CASE("a loop's extents may change each round") {
  const auto grown = iterate(3, use(std::array{1}), [](auto xs) { return concat(xs, xs + 1); });
  STATIC_REQUIRE(std::is_same_v<decltype(grown), const Acc<int>>);
  CHECK(text(grown) == "[1, 2, 2, 3, 2, 3, 3, 4]");
  const auto sieve = awhile(
      std::tuple(iota(28) + 2, iota(0)), [](auto state) { return get<0>(state).size() > 0; },
      [](auto state) {
        const Acc<i64> rest = get<0>(state);
        return std::tuple(filter(rest, [&](auto x) { return x % rest(0) != 0; }),
                          concat(get<1>(state), slice(rest, range(0, 1))));
      });
  CHECK(text(get<1>(sieve)) == "[2, 3, 5, 7, 11, 13, 17, 19, 23, 29]");
}

TEST_CASE("loops nest, and share arrays with their tests and surroundings") {
  const auto steps = compute(use({1, 2}) * 2);
  const auto nested = iterate(3, use({0, 0}), [&](auto i, auto outer) {
    const auto inner = awhile(
        outer, [&](auto xs) { return sum(xs + steps) < 12 * (i + 1); }, [&](auto xs) { return xs + steps; });
    return acond(i == 1, inner + outer, inner);
  });
  CHECK(text(nested + steps) == "[12, 24]");
}

TEST_CASE("what a loop does not change is computed once") {
  const auto total = sum(use({1, 2, 3}));
  const auto program = iterate(5, unit(i64{0}), [&](auto x) { return x + total; });
  const u64 before = default_device().statistics().kernels_launched;
  CHECK(text(program) == "30");
  if (is_one_device()) CHECK(default_device().statistics().kernels_launched - before <= 7);
}

TEST_CASE("a loop that makes no round runs nothing of its step") {
  const auto none = use(std::vector<int>{});
  const auto start = use({5, 6});
  const auto add_greatest = [&](auto xs) { return xs + maximum(none); };
  CHECK(text(iterate(none.size(), start, add_greatest)) == "[5, 6]");
  CHECK(text(iterate(the(sum(none)), start, [&](auto xs) { return xs + gather(start, use({0, 9})); })) == "[5, 6]");
  CHECK(text(awhile(
            start, [](auto xs) { return sum(xs) < 0; }, [&](auto xs) { return xs + (start + none); })) == "[5, 6]");
  CHECK(text(iterate(2, start, [&](auto xs) { return iterate(-1, xs + 1, add_greatest); })) == "[7, 8]");
  const auto rounds = compile([&](Exp<int> count) { return iterate(count, start, add_greatest); });
  CHECK(download(synchronize(rounds(0))).to_vector() == std::vector{5, 6});
  CHECK_ERROR(ShapeError, "empty axis", synchronize(rounds(1)));
}

TEST_CASE("what a loop of unknown length does not change is computed once, and released") {
  const Device on = default_device();
  const auto rounds = compile([](Exp<int> count, Acc<i64> xs) {
    const auto sums = scanl1(xs, std::plus{});
    return iterate(count, xs, [&](auto now) { return now + sums; });
  });
  const DeviceStatistics before = on.statistics();
  CHECK(download(synchronize(rounds(6, std::vector<i64>{1, 2}))).to_vector() == std::vector<i64>{7, 20});
  if (is_one_device()) CHECK(on.statistics().kernels_launched - before.kernels_launched == (runs_kernels() ? 7 : 0));
  CHECK(on.statistics().bytes_in_use <= before.bytes_in_use + 8192);  // A stream's counters are made at its first use.
}

TEST_CASE("a loop's step may use the arrays that its test has computed") {
  const auto running = [](auto xs) { return scanl1(xs, std::plus{}); };
  const auto grown = awhile(
      iota(4), [&](auto xs) { return maximum(running(xs)) < 30; },
      [&](auto xs) { return reverse(running(xs)) + maximum(running(xs)); });
  CHECK(text(grown) == "[12, 9, 7, 6]");
}

TEST_CASE("a profiler leaves the result of a loop whose extents change as it is") {
  const Profiler profiler(default_device());
  CHECK(text(iterate(3, iota(5), [](auto xs) { return slice(xs, range(1, xs.size())) * 2; }) + 1) == "[25, 33]");
}
