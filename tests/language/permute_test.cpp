#include "support/test.hpp"

TEST_CASE("many elements are combined into more targets than a cache holds") {
  const i64 count = is_fast() ? 3'000'000 : 3000;
  const i64 targets = count / 75;
  const std::vector<i64> keys = random_values<i64>(count, 0, targets - 1);
  std::vector<i64> wanted(static_cast<std::size_t>(targets), 7);
  for (const i64 key : keys) wanted[static_cast<std::size_t>(key)] += key % 5;
  CHECK(first_difference(run(scatter(use(keys) % 5, use(keys), fill(targets, i64{7}), std::plus{})), wanted) == -1);
}

TEST_CASE("targets fill all shared memory, or several slices of it") {
  const auto keys_among = [](i64 count, i64 targets) { return use(random_values<int>(count, 0, targets - 1)); };
  check_against_reference(histogram(keys_among(20'100, 5010) - 5, 5001));
  check_against_reference(scatter(cast<float>(iota(9000) % 7), keys_among(9000, 2050), fill(2050, 1.F), std::plus{}));
  check_against_reference(scatter(iota(9000), keys_among(9000, 2050), fill(2050, i64{7}),
                                  [](auto a, auto b) { return cond(a < b, b, a); }));
  // Wide targets fill it with few elements.
  using Wide = std::array<i64, 16>;
  const auto wide = map(iota(4000), [](auto i) {
    Exp<Wide> element = Wide{1, 2, 3};
    return element[15] = i, element;
  });
  const auto add = [](auto a, auto b) {
    for (std::size_t k = 0; k != a.size(); ++k) a[k] += b[k];
    return a;
  };
  check_against_reference(scatter(wide, keys_among(4000, 1900), fill(1900, Wide{}), add));
}

namespace {

/// Few targets are combined privately, and many in place.
template <class T, class F>
void check_combiner(const std::vector<T>& data, const T& initial, F combine) {
  for (const i64 targets : {7, 300'000}) {
    CAPTURE(targets);
    check_against_reference(scatter(use(data),
                                    use(random_values<int>(std::ssize(data), 0, std::min<i64>(targets, 500) - 1)),
                                    fill(targets, initial), combine));
  }
}

constexpr auto larger = [](auto a, auto b) { return cond(a < b, b, a); };

}  // namespace

TEST_CASE("permute sends, combines and drops") {
  const auto xs = use({1, 2, 3, 4});
  CHECK(text(permute(
            xs, fill(extents(2, 2), 10), [](auto i) { return when(i != 1, index(i % 2, 0)); }, std::plus{})) ==
        "[[14, 10], [14, 10]]");
  CHECK(text(permute(
            reshape(xs, extents(2, 2)), fill(4, 0), [](auto i, auto j) { return 2 * j + i; }, ops::overwrite)) ==
        "[1, 3, 2, 4]");
  CHECK(text(permute(
            xs, fill(1, 0), [&](auto i) { return when(i < 2, xs(i + 2) / 9); }, ops::max)) == "[2]");
  CHECK(text(scatter(use(std::vector<int>{}), iota(0), xs)) == "[1, 2, 3, 4]");
}

TEST_CASE("chained scatters leave their sources alone") {
  const auto d = compute(use({8, 8, 8}) + 1);
  const auto p = scatter(use({4}), use({2}), d);
  const auto q = scatter(use({4}), use({0}), p);
  CHECK(text(q) == "[4, 9, 4]");
  CHECK(fmt::format("{}", run(q, p, d)) == "([4, 9, 4], [9, 9, 4], [9, 9, 9])");
  CHECK(text(scatter(d, use({1, 2, 0}), d, std::plus{})) == "[18, 18, 18]");
}

TEST_CASE("bad targets are errors that give the values") {
  CHECK_ERROR(ShapeError, "[3] and [2]", run(scatter(use({7, 8, 9}), use({2, 1}), fill(3, 0))));
  CHECK_ERROR(IndexError, "index [3] is outside extents [3] (at " __FILE__,
              run(scatter(use({7, 8}), use({3, 1}), fill(3, 0))));
  CHECK_ERROR(IndexError, "index [-1]", run(scatter(use({7}), use({-1}), fill(0, 0))));
}

TEST_CASE("native atomics agree with the reference") {
  check_combiner(random_values<i64>(3001, -99, 99), i64{5}, std::plus{});
  check_combiner(random_values<float>(3001, -99, 99), 5.F, std::plus{});
  check_combiner(random_values<i32>(3001, -99, 99), 5, ops::min);
  check_combiner(random_values<u64>(3001, 0, 999), u64{5}, std::bit_xor{});
  CHECK(run(scatter(use({1e-42F}), use({0}), use({1e-42F}), std::plus{}))(0) == 1e-42F + 1e-42F);
}

TEST_CASE("compare-and-swap agrees with the reference") {
  check_combiner(random_values<u8>(3001, 0, 255), u8{5}, std::plus{});
  check_combiner(random_values<double>(3001, -99, 99), 5.0, ops::max);
  check_combiner(random_values<i16>(601, 0, 99), i16{5}, [](auto a, auto b) { return a + b + a * b; });
  const auto products =
      values(scatter(use({nan_f, 3.F, 4.F, 5.F}), use({0, 0, 0, 1}), use({2.F, 2.F}), std::multiplies{}));
  CHECK(std::isnan(products[0]));
  CHECK(products[1] == 10);
}

TEST_CASE("updates under a lock finish, and agree with the reference") {
  std::vector<std::tuple<u32, u64>> wide;
  for (const auto& [first, second] : random_affines(601)) wide.emplace_back(first % 5, second);
  check_combiner(wide, {}, larger);
  const auto pairs = zip(fill(4096, i64{1}), iota(4096));
  const auto add = [](auto a, auto b) { return std::tuple(get<0>(a) + get<0>(b), get<1>(a) + get<1>(b)); };
  CHECK(text(permute(
            pairs, fill(1, std::tuple<i64, i64>()), [](auto) { return 0; }, add)) == "[(4096, 8386560)]");
}

TEST_CASE("a record that fits one word is updated whole, and its operator is traced once") {
  check_combiner(random_affines(601), Affine{0, 0}, larger);
  std::vector<std::tuple<bool, i8, half, float>> mixed;
  for (const int n : random_values<int>(601, -99, 99)) mixed.emplace_back(n % 2 == 0, n % 7, n % 3, n);
  check_combiner(mixed, {false, -128, -1, 0}, larger);

  int calls = 0;
  const auto table = use({2, 0, 1});
  const auto later_in_table = [&](auto a, auto b) {
    ++calls;
    const auto rank = [&](auto x) { return for_loop(2, get<0>(x), [&](auto, auto at) { return table(at); }); };
    return cond(rank(a) < rank(b), b, a);
  };
  const auto winners = scatter(zip(use({1, 0, 2, 0}), use({5.F, 6.F, 7.F, 6.F})), use({0, 0, 1, 1}),
                               fill(2, std::tuple(2, 7.F)), later_in_table);
  CHECK(text(winners) == "[(1, 5), (0, 6)]");
  CHECK(calls == 1);
}

TEST_CASE("each element reaches a hot target exactly once, however the lanes of a warp share targets") {
  const auto add = [](auto a, auto b) { return a + b + 0 * a; };  // no instruction does this
  const auto add_mixing = [](auto a, auto b) {
    return std::tuple(get<0>(a) + get<0>(b), get<1>(a) + get<1>(b) + get<0>(a) * get<0>(b));
  };
  const auto n = iota(3001);
  for (const i64 targets : {40, 300'000}) {
    for (const auto& hit : {n * 0, n % 3, n * n % 37}) {
      CAPTURE(targets);
      check_against_reference(scatter(cast<u8>(n), hit, fill(targets, u8{1}), add));
      check_against_reference(scatter(zip(n, n * n), hit, fill(targets, std::tuple<i64, i64>(1, 2)), add_mixing));
    }
  }
}

TEST_CASE("every bit pattern can be a scattered total") {
  check_against_reference(scatter(cast<u8>(iota(512)), iota(512) % 256, fill(256, u8{0}), larger));
  check_against_reference(scatter(iota(8) == 1, iota(8) / 2, fill(5, true), [](auto a, auto b) { return !(a != b); }));
}

TEST_CASE("one whole element wins a collision") {
  const auto winners = scatter(zip(iota(5000), -iota(5000)), iota(5000) % 3, fill(4, std::tuple<i64, i64>(7, -7)));
  const auto [first, second] = unzip(winners);
  CHECK(text(first + second) == "[0, 0, 0, 0]");
  CHECK(text(first % 3) == "[0, 1, 2, 1]");
}

TEST_CASE("histogram counts the keys in range") {
  CHECK(text(histogram(use({1, -1, 1, 2, 3, 9}, extents(2, 3)), 3)) == "[0, 2, 1]");
  for (const int bins : {1, 256, 50'000}) {
    const auto keys = random_values<int>(30'001, 0, bins - 1);
    std::vector<i64> counts(static_cast<std::size_t>(bins));
    for (const int key : keys) ++counts[static_cast<std::size_t>(key)];
    CHECK(first_difference(run(histogram(use(keys), bins)), counts) == -1);
  }
}

TEST_CASE("scatters by one key share a kernel, if their targets are equally many") {
  const auto keys = use(random_values<int>(999, 0, 6));
  const auto xs = use(random_values<int>(999, -9, 9));
  const auto totals = [&](int most) {
    return std::tuple(scatter(xs, keys, fill(7, 0), std::plus{}), scatter(xs * 2, keys, fill(most, 1), ops::max));
  };
  CHECK(explain(totals(7)).kernels + 1 == explain(totals(8)).kernels);
  for (const int most : {7, 8}) CHECK(run(totals(most)) == run(device("reference"), totals(most)));
  CHECK_ERROR(IndexError, "outside extents [6]", run(totals(6)));
}

TEST_CASE("a key that several scatters share is computed in their kernel") {
  const auto keys = use(random_values<int>(999, 0, 6));
  const auto xs = use(random_values<int>(999, -9, 9));
  const auto totals = [&](const Acc<int>& key) {
    return std::tuple(scatter(xs, key, fill(7, 0), std::plus{}), scatter(xs * xs, key, fill(7, 0), std::plus{}),
                      scatter(xs + 1, key, fill(7, 0), ops::max));
  };
  const auto costly = totals((keys * keys + xs * xs) % 7);
  CHECK(explain(costly).kernels == explain(totals(keys)).kernels);
  CHECK(run(costly) == run(device("reference"), costly));
}
