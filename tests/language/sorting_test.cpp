#include "support/test.hpp"

namespace {

template <class T, class F>
std::vector<i64> stable_order(const std::vector<T>& keys, F before) {
  std::vector<i64> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](i64 a, i64 b) { return before(keys.begin()[a], keys.begin()[b]); });
  return order;
}

}  // namespace

TEST_CASE("a radix sort is stable at awkward sizes") {
  for (const i64 n : {i64{0}, i64{1}, i64{33}, i64{4096}, is_fast() ? i64{1'000'003} : i64{9001}}) {
    CAPTURE(n);
    std::vector<int> keys = random_values<int>(n, -300, 300);
    for (int& key : keys) key *= 7'000'001;
    CHECK(first_difference(run(argsort(use(keys))), stable_order(keys, std::less{})) == -1);
  }
}

TEST_CASE("rows sort stably on chip and off it, also where their length is a Program's to find") {
  auto order_of = compile([](Acc<int, Extents<dyn, dyn>> keys) { return argsort(keys); });
  for (const auto& [rows, columns] : {std::pair<i64, i64>(70, 1), {70, 9}, {3, 300}, {2, 8192}, {2, 8193}}) {
    CAPTURE(rows, columns);
    std::vector<int> keys = random_values<int>(rows * columns, -300, 300);
    for (int& key : keys) key *= 7'000'001;
    std::vector<i64> wanted;
    for (auto row = keys.begin(); row != keys.end(); row += columns)
      for (const i64 column : stable_order(std::vector(row, row + columns), std::less{})) wanted.push_back(column);
    const auto matrix = use(keys, extents(rows, columns));
    CHECK(first_difference(run(flatten(argsort(matrix))), wanted) == -1);
    CHECK(first_difference(run(flatten(use(order_of(matrix)))), wanted) == -1);
  }
}

TEST_CASE("every kind of key sorts, in both directions") {
  CHECK(text(sort(use({2.F, nan_f, 0.F, -inf_f, -0.F, -nan_f, -3.F, 0.F}))) == "[-inf, -3, 0, -0, 0, 2, nan, -nan]");
  CHECK(text(sort(use<half>({1, nan_f, -2, 3}), std::greater{})) == "[3, 1, -2, nan]");
  CHECK(text(sort(use({Limits<u64>::max(), u64{1} << 40, u64{3}}))) == "[3, 1099511627776, 18446744073709551615]");
  CHECK(text(sort(zip(use({true, false, true, false}), use<i8>({1, 5, -1, -128})))) ==
        "[(false, -128), (false, 5), (true, -1), (true, 1)]");

  const auto [keys, values] = sort_by_key(use<u8>({2, 1, 2}), zip(iota(3), use({0.5, 1.5, 2.5})), std::greater<u8>{});
  CHECK(fmt::format("{}", run(keys, values)) == "([2, 2, 1], [(0, 0.5), (2, 2.5), (1, 1.5)])");
  CHECK_ERROR(ShapeError, "[3] and [2]", run(sort_by_key(iota(3), iota(2))));
}

TEST_CASE("a merge sort is stable under any comparator") {
  const auto by_tens = [](auto a, auto b) { return a / 10 > b / 10; };
  for (const i64 n : {i64{0}, i64{1}, i64{2}, i64{17}, i64{64}, is_fast() ? i64{100'003} : i64{1025}}) {
    CAPTURE(n);
    const std::vector<int> keys = random_values<int>(n, 0, 999);
    CHECK(first_difference(run(argsort(use(keys), by_tens)), stable_order(keys, by_tens)) == -1);
  }
}

TEST_CASE("a comparator sees only real elements, and a senseless one reads nothing outside") {
  const auto table = use({30, 10, 20});
  CHECK(text(sort(use({7, 8, 9}), [&](auto a, auto b) { return table(a - 7) < table(b - 7); })) == "[8, 9, 7]");
  const auto shuffled = values(sort(iota(300), [](auto a, auto b) { return ((a * 7 + b * 13) & 4) == 0; }));
  CHECK(std::all_of(shuffled.begin(), shuffled.end(), [](i64 x) { return x >= 0 && x < 300; }));
}

TEST_CASE("searchsorted agrees with the standard's bounds") {
  std::vector<int> sorted = random_values<int>(777, 0, 99);
  std::sort(sorted.begin(), sorted.end());
  const auto queries = cast<int>(iota(104)) - 2;
  const auto [left, right] = run(searchsorted(use(sorted), queries), searchsorted(use(sorted), queries, Side::right));
  for (int k = 0; k != 104; ++k) {
    const auto [low, high] = std::equal_range(sorted.begin(), sorted.end(), k - 2);
    REQUIRE(std::pair(left(k), right(k)) == std::pair(low - sorted.begin(), high - sorted.begin()));
  }
  CHECK(text(searchsorted(use({1.F, inf_f, nan_f}), use({nan_f, inf_f}, extents(1, 2)))) == "[[2, 1]]");
  CHECK(text(searchsorted(use(std::vector<int>{}), use({5}), Side::left, std::greater{})) == "[0]");
}

TEST_CASE("reduce_by_key folds each run in order") {
  for (const i64 n : {0, 1, 9001}) {
    const std::vector<int> keys = random_values<int>(n, 0, 1);
    const std::vector<Affine> maps = random_affines(n);
    std::vector<std::tuple<int, Affine>> wanted;
    for (std::size_t k = 0; k != keys.size(); ++k) {
      if (k == 0 || keys[k] != keys[k - 1]) wanted.emplace_back(keys[k], Affine(1, 0));
      get<1>(wanted.back()) = compose(get<1>(wanted.back()), maps[k]);
    }
    const auto [heads, totals] = reduce_by_key(use(keys), use(maps), compose);
    CHECK(first_difference(run(zip(heads, totals)), wanted) == -1);
  }
  CHECK_ERROR(ShapeError, "[3] and [2]", run(reduce_by_key(iota(3), iota(2))));
}

TEST_CASE("records too wide for shared memory sort, as keys and as values") {
  const std::vector<int> keys = random_values<int>(700, -9, 9);
  const std::vector<i64> order = stable_order(keys, std::less{});
  const auto widened = [](auto key, auto position) {
    return [&]<std::size_t... K>(std::index_sequence<K...>) { return std::tuple(key, (position * i64{K + 1})...); }
    (std::make_index_sequence<40>());
  };
  const auto last = [](auto record) { return get<40>(record) / 40; };
  const auto records = zip_with(use(keys), iota(700), widened);
  CHECK(first_difference(run(map(compute(get<1>(sort_by_key(use(keys), records))), last)), order) == -1);

  const auto ties = fill(700, 0.0);
  const auto wide_keys = zip(ties, ties, ties, ties, ties, ties, ties, use(keys));
  CHECK(first_difference(run(argsort(wide_keys)), order) == -1);
}

TEST_CASE("a sort gives a permutation under any comparison") {
  for (const i64 count : {3, 70, 1500}) {
    const auto numbers = use(random_values<float>(count, 0, 50));
    const Acc<float> xs = count == 3 ? use({2.F, nan_f, 1.F}) : Acc<float>(cond(numbers < 9, nan_f, numbers));
    const auto is_permutation = [&](const Acc<i64>& order) {
      std::vector<i64> positions = values(order);
      std::sort(positions.begin(), positions.end());
      return positions == values(iota(count));
    };
    CHECK(is_permutation(argsort(xs, [](auto a, auto b) { return a < b; })));
    CHECK(is_permutation(argsort(xs, [](auto a, auto b) { return cast<int>(a * 7 + b) % 2 == 0; })));
  }
}
