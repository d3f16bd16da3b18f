#include "support/test.hpp"

TEST_CASE("the six scans have their lengths and seeds") {
  const auto xs = use({1, 2, 3});
  CHECK(text(scanl(xs, 10, std::plus{})) == "[10, 11, 13, 16]");
  CHECK(text(scanl1(xs, std::plus{})) == "[1, 3, 6]");
  CHECK(text(scanr(xs, 10, std::plus{})) == "[16, 15, 13, 10]");
  CHECK(text(scanr1(xs, std::plus{})) == "[6, 5, 3]");
  CHECK(fmt::format("{}", run(scanl_total(xs, 10, std::plus{}))) == "([10, 11, 13], 16)");
  CHECK(fmt::format("{}", run(scanr_total(xs, 10, std::plus{}))) == "([15, 13, 10], 16)");
  CHECK(fmt::format("{}", run(scanl_total(use(std::vector<int>{}), 10, std::plus{}))) == "([], 10)");
}

TEST_CASE("scans of rows keep operands in order, at every rank") {
  const Affine seed{3, 4};
  const auto check = [&](const auto& shape) {
    const auto length = static_cast<std::size_t>(shape.extent(shape.rank() - 1));
    const std::size_t rows = shape.rank() == 1 ? 1 : static_cast<std::size_t>(shape.extent(0));
    CAPTURE(rows, length);
    const std::vector<Affine> maps = random_affines(shape.size());
    std::vector<Affine> left;
    std::vector<Affine> left1;
    std::vector<Affine> right(rows * (length + 1), seed);
    std::vector<Affine> right1 = maps;
    for (std::size_t row = 0; row != rows; ++row) {
      left.push_back(seed);
      for (std::size_t k = 0; k != length; ++k) {
        const std::size_t back = row * length + length - 1 - k;
        left.push_back(compose(left.back(), maps[row * length + k]));
        left1.push_back(k == 0 ? maps[row * length] : compose(left1.back(), maps[row * length + k]));
        right[back + row] = compose(maps[back], right[back + row + 1]);
        if (k != 0) right1[back] = compose(maps[back], right1[back + 1]);
      }
    }
    const auto xs = use(maps, shape);
    CHECK(first_difference(run(scanl(xs, seed, compose)), left) == -1);
    CHECK(first_difference(run(scanl1(xs, compose)), left1) == -1);
    CHECK(first_difference(run(scanr(xs, seed, compose)), right) == -1);
    CHECK(first_difference(run(scanr1(xs, compose)), right1) == -1);
  };
  for (const i64 n : awkward_sizes) check(extents(n));
  for (const auto& shape : {extents(0, 3), extents(3, 0), extents(1000, 3), extents(3, 5001)}) check(shape);
  CHECK(fmt::format("{}", run(scanr_total(use({1, 2, 3, 4}, extents(2, 1, 2)), 0, std::plus{}))) ==
        "([[[2, 0]], [[4, 0]]], [[3], [7]])");
}

TEST_CASE("scans down columns keep operands in order, however wide or long the columns are") {
  for (const auto& shape :
       {extents(0, 2, 3), extents(2, 1, 70), extents(3, 40, 5), extents(1, 700, 33), extents(1, 9000, 2)}) {
    CAPTURE(shape.values());
    const std::vector<Affine> maps = random_affines(shape.size());
    std::vector<Affine> down = maps;
    const auto width = static_cast<std::size_t>(shape.extent(2));
    for (std::size_t k = 0; k != down.size(); ++k) {
      if (static_cast<i64>(k / width) % shape.extent(1) != 0) down[k] = compose(down[k - width], maps[k]);
    }
    CHECK(first_difference(run(scanl1(use(maps, shape), compose, axis<1>)), down) == -1);
    const auto numbers = use(random_values<float>(shape.size(), -9, 9), shape);
    check_against_reference(scanr(numbers, 5, std::plus{}, axis<1>) * 2);
    check_against_reference(
        scanl1(reshape(numbers, extents(shape.extent(2), shape.extent(0) * shape.extent(1))), ops::max));
  }
  CHECK(cost(sqrt(cumsum(fill(extents(9, 9), 1.F) * 2, axis<0>))) == one_pass);
}

TEMPLATE_TEST_CASE("scans agree with the reference for each width", "", u8, i16, float, double) {
  for (const i64 n : {1000, 20'011})
    check_against_reference(scanl1(use(random_values<TestType>(n, 0, 9)) * 2, std::plus{}) + 1);
}

TEST_CASE("a scan's operator sees only real elements") {
  const auto table = iota(9000);
  const auto larger = [&](auto a, auto b) { return cond(table(a - 1) < table(b - 1), b, a); };
  for (const i64 n : {33, 9000}) CHECK(values(scanl1(iota(n) + 1, larger)) == values(iota(n) + 1));
  const auto rising = reshape(iota(i64{70} * 33) + 1, extents(70, 33));
  CHECK(values(scanl1(rising, larger)) == values(rising));
  CHECK(values(scanl1(rising, larger, axis<0>)) == values(rising));
}

TEST_CASE("a long scan passes its prefix from group to group") {
  // An operator with a loop gets one element a thread, so this is more than a group's 256 tiles on a GPU.
  const i64 n = 2 * 256 * 256 + 77;
  const auto add = [](auto a, auto b) { return for_loop(1, a, [&](auto, auto total) { return total + b; }); };
  CHECK(first_difference(run(scanl1(fill(n, i64{1}), add)), run(iota(n) + 1)) == -1);
}

TEST_CASE("a float scan gives the same bits every run") {
  const auto sums = scanl1(1 / cast<float>(iota(is_fast() ? 1 << 22 : 50'000) + 1), std::plus{});
  const auto first = run(sums);
  for (int round = 0; round != (is_fast() ? 20 : 3); ++round) CHECK(first_difference(run(sums), first) == -1);
}
