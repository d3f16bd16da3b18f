#include "support/test.hpp"

namespace {

std::vector<std::vector<int>> awkward_lengths() {
  std::vector<int> power_law = random_values<int>(400, 1, 3000);
  for (int& length : power_law) length = 6000 / length - 2;
  return {{},
          {0, 0},
          {30'000},
          {2048, 0, 2048, 4096, 0, 1},
          {0, 9000, 0, 0, 17'000, 0},
          std::vector<int>(5000, 1),
          random_values<int>(4000, 0, 5),
          power_law};
}

}  // namespace

TEST_CASE("segmented folds and scans have their shapes and seeds") {
  const auto xs = use({1, 2, 3, 4});
  const auto lengths = use({1, 0, 3});
  CHECK(text(fold_seg(xs, lengths, 10, std::plus{})) == "[11, 10, 19]");
  CHECK(text(fold1_seg(xs, offsets(use<u8>({0, 1, 4})), std::plus{})) == "[1, 9]");
  CHECK(text(scanl1_seg(xs, lengths, std::plus{})) == "[1, 2, 5, 9]");
  CHECK(text(scanr1_seg(xs, lengths, std::plus{})) == "[1, 9, 7, 4]");
  CHECK(text(scanl_seg(xs, lengths, 10, std::plus{})) == "[10, 11, 10, 10, 12, 15, 19]");
  CHECK(text(scanr_seg(xs, lengths, 10, std::plus{})) == "[11, 10, 10, 19, 17, 14, 10]");
  const auto rows = use({1, 2, 3, 4, 5, 6, 7, 8}, extents(2, 4));
  CHECK(text(fold_seg(rows, lengths, 0, std::plus{})) == "[[1, 0, 9], [5, 0, 21]]");
  CHECK(text(scanl1_seg(rows, lengths, std::plus{})) == "[[1, 2, 5, 9], [5, 6, 13, 21]]");
}

TEST_CASE("segments of any lengths agree with a host loop") {
  for (const std::vector<int>& lengths : awkward_lengths()) {
    const std::vector<Affine> maps = random_affines(std::accumulate(lengths.begin(), lengths.end(), 0));
    CAPTURE(lengths.size(), maps.size());
    std::vector<Affine> totals;
    std::vector<Affine> prefixes;
    auto next = maps.begin();
    for (const int length : lengths) {
      totals.push_back(std::accumulate(next, next + length, Affine{3, 4}, compose));
      std::partial_sum(next, next + length, std::back_inserter(prefixes), compose);
      next += length;
    }
    CHECK(first_difference(run(fold_seg(use(maps), use(lengths), std::tuple(3, 4), compose)), totals) == -1);
    CHECK(first_difference(run(scanl1_seg(use(maps), use(lengths), compose)), prefixes) == -1);
    check_against_reference(
        fold_seg(use(random_values<float>(std::ssize(maps), -9, 9)) * 2, use(lengths), 1, std::plus{}) / 2);
  }
}

TEST_CASE("bad segments are errors that give the values") {
  const auto xs = use({1, 2, 3, 4});
  const auto sums = [&](const auto& segments) { return run(fold_seg(xs, segments, 0, std::plus{})); };
  CHECK_ERROR(ShapeError, "segment 1 has length -1", sums(use({2, -1, 3})));
  CHECK_ERROR(ShapeError, "sum to 5, but the extent is 4 (at " __FILE__, sums(use({2, 3})));
  CHECK_ERROR(ShapeError, "sum to 0, but the extent is 4", sums(use(std::vector<int>{})));
  CHECK_ERROR(ShapeError, "segment 1 runs from 3 to 2", sums(offsets(use({0, 3, 2, 4}))));
  CHECK_ERROR(ShapeError, "segment 0 runs from 1 to 4", sums(offsets(use({1, 4}))));
  CHECK_ERROR(ShapeError, "runs from 0 to 1000000", sums(offsets(use({0, 1'000'000}))));
  CHECK_ERROR(ShapeError, "at least one entry", sums(offsets(use(std::vector<int>{}))));
  CHECK_ERROR(ShapeError, "empty segment 1", run(fold1_seg(xs, use({4, 0}), std::plus{})));
  CHECK_ERROR(ShapeError, "sum to 3", run(scanl1_seg(xs, use({3}), std::plus{})));
  for (const bool fuse : {true, false}) {
    const auto refuses = [&](const auto& segments, const char* why) {
      CHECK_ERROR(ShapeError, why, run(Options{.fuse = fuse}, scanl_seg(xs, segments, 0, std::plus{})));
      CHECK_ERROR(ShapeError, why, run(Options{.fuse = fuse}, scanr_seg(xs, segments, 0, std::plus{})));
    };
    refuses(use({4, 4, 4}), "sum to 12");
    refuses(offsets(use({0, -9, 4})), "-9");
    refuses(filter(xs, [](auto x) { return x > 9; }), "sum to 0");
  }
  CHECK(sums(use({4}))(0) == 10);
}

TEST_CASE("filter, partition and unique are stable") {
  for (const i64 n : awkward_sizes) {
    CAPTURE(n);
    std::vector<int> xs = random_values<int>(n, 0, 5);
    const auto odd = [](auto x) { return x % 2 == 1; };
    const auto [kept, rest] = run(partition(use(xs), odd));
    const auto distinct = run(unique(use(xs)));
    std::vector<int> unique_on_host;
    std::unique_copy(xs.begin(), xs.end(), std::back_inserter(unique_on_host));
    const auto middle = std::stable_partition(xs.begin(), xs.end(), odd);
    CHECK(first_difference(kept, std::vector(xs.begin(), middle)) == -1);
    CHECK(first_difference(rest, std::vector(middle, xs.end())) == -1);
    CHECK(first_difference(distinct, unique_on_host) == -1);
  }
  const auto pairs = filter(zip(iota(5), use({0.5, -1.0, 2.0, -3.0, 4.0})), [](auto x) { return get<1>(x) > 0; });
  CHECK(text(pairs) == "[(0, 0.5), (2, 2), (4, 4)]");
  CHECK(text(fill(pairs.size(), 7)) == "[7, 7, 7]");
}

TEST_CASE("expand gives each element its count of results") {
  const auto repeated = [](const std::vector<int>& counts) {
    return expand(
        use(counts), [](auto x) { return x; }, [](auto x, auto k) { return 10 * cast<i64>(x) + k; });
  };
  CHECK(text(repeated({2, 0, 0, 3, 0})) == "[20, 21, 30, 31, 32]");
  CHECK(text(repeated({})) == "[]");
  std::vector<i64> wanted;
  const std::vector<int> counts = awkward_lengths().back();
  for (const int count : counts) {
    for (int k = 0; k != count; ++k) wanted.push_back(10 * count + k);
  }
  CHECK(first_difference(run(repeated(counts)), wanted) == -1);
  CHECK_ERROR(ShapeError, "element 1 expands to -2 results", run(repeated({1, -2})));
}

TEST_CASE("segments of the widest elements fit the least shared memory") {
  const auto widened = [](auto x) {
    return [&]<std::size_t... K>(std::index_sequence<K...>) { return std::tuple((x + i64{K})...); }
    (std::make_index_sequence<64>());
  };
  const auto first = [](auto a, auto) { return a; };
  const auto heads = fold1_seg(map(iota(300), widened), use({100, 1, 199}), first);
  CHECK(text(map(compute(heads), [](auto head) { return get<63>(head); })) == "[63, 163, 164]");
}
