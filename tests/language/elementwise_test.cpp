#include <list>
#include <sstream>

#include "support/test.hpp"

TEST_CASE("saxpy is right at awkward sizes") {
  for (const i64 n : awkward_sizes) {
    CAPTURE(n);
    const auto xs = random_values<float>(n, -100, 100);
    const auto ys = random_values<float>(n, -100, 100, 2);
    std::vector<float> wanted;
    std::transform(xs.begin(), xs.end(), ys.begin(), std::back_inserter(wanted),
                   [](float x, float y) { return 2.5F * x + y; });
    CHECK(first_difference(run(2.5F * use(xs) + use(ys)), wanted) == -1);
  }
}

TEST_CASE("arrays are made from expressions") {
  CHECK(text(unit(7)) == "7");
  CHECK(text(iota(4)) == "[0, 1, 2, 3]");
  CHECK(text(fill(extents(2, lit<2>), 1.5)) == "[[1.5, 1.5], [1.5, 1.5]]");
  CHECK(text(generate(extents(2, 3), [](auto i, auto j) { return 10 * i + j; })) == "[[0, 1, 2], [10, 11, 12]]");
  CHECK(text(generate(extents(2, 0), [](auto i, auto j) { return 10 * i + j; })) == "[[], []]");
  CHECK(text(iota(the(sum(use({1, 2}))))) == "[0, 1, 2]");
}

TEST_CASE("indices are right at rank 8") {
  const auto digits =
      generate(extents(2, 1, 3, 1, 2, 2, 1, 3), [](auto a, auto b, auto c, auto d, auto e, auto f, auto g, auto h) {
        return 36 * (a + b) + 12 * (c + d) + 6 * e + 3 * (f + g) + h;
      });
  CHECK(values(digits) == values(iota(72)));
  CHECK(text(unit(digits(1, 0, 2, 0, 1, 1, 0, 2))) == "71");
}

TEST_CASE("a long axis may be anywhere") {
  for (const auto& shape : {extents(70'000, 1, 1), extents(1, 70'000, 1), extents(1, 1, 70'000)}) {
    CHECK(first_difference(run(generate(shape, [](auto i, auto j, auto k) { return i + j + k; })), run(iota(70'000))) ==
          -1);
  }
}

TEST_CASE("zip_with takes any number of arrays, and zip and unzip undo each other") {
  const auto a = use({1, 2});
  const auto b = use({0.5, 1.5});
  CHECK(text(zip_with(a, b, a, [](auto x, auto y, Exp<int> z) { return cast<double>(x * z) + y; })) == "[1.5, 5.5]");
  CHECK(text(zip(a, b)) == "[(1, 0.5), (2, 1.5)]");
  const auto [first, second] = unzip(zip(a, b));
  CHECK(run(first, second) == run(a, b));
}

TEST_CASE("whole arrays broadcast host numbers, expressions and arrays of rank 0") {
  const auto xs = use({1.F, 3.F});
  CHECK(text(cond(xs > 2, xs / sum(xs), -the(maximum(xs)))) == "[-3, 0.75]");
  auto total = xs;
  total += xs;
  total /= 4;
  CHECK(text(total) == "[0.5, 1.5]");
}

TEST_CASE("host loops and assignments build expressions") {
  const auto horner = map(use({2, 3}), [](auto x) {
    Exp<int> total;
    for (const int coefficient : {1, 0, 5}) total = total * x + coefficient;
    x += total;
    x *= 2;
    return ++x;
  });
  CHECK(text(horner) == "[23, 35]");
}

TEST_CASE("use copies any range, and borrow copies nothing") {
  std::vector<int> data{1, 2};
  const auto copied = use(data);
  struct ForeignSpan {
    int* first;
    [[nodiscard]] int* begin() const { return first; }
    [[nodiscard]] int* end() const { return first + 2; }
  };
  const auto of_span = use(std::span(data));
  const auto of_foreign_span = use(ForeignSpan{data.data()});
  const Acc<int, Extents<2>> of_static_span = use(std::span<int, 2>(data));
  const auto borrowed = borrow(std::span(data));
  const auto column = borrow(data, extents(2, 1));
  data[0] = 9;
  CHECK(text(of_span) == "[1, 2]");
  CHECK(text(of_foreign_span) == "[1, 2]");
  CHECK(text(of_static_span) == "[1, 2]");
  CHECK(text(column) == "[[9], [2]]");
  CHECK(text(copied) == "[1, 2]");
  CHECK(text(borrowed) == "[9, 2]");
  CHECK(text(use(std::list<int>{3, 4})) == "[3, 4]");
  CHECK(text(use(std::vector<bool>{true, false})) == "[true, false]");
  CHECK(text(use(run(use({1, 2, 3, 4}, extents(2, 2))))) == "[[1, 2], [3, 4]]");
}

TEST_CASE("an expression outlives the vector that it was made from") {
  const auto make = [] {
    const std::vector<int> local{1, 2};
    return use(local) * use(local) + use(local);
  };
  CHECK(text(make()) == "[2, 6]");
}

TEST_CASE("static extents flow through operations") {
  const auto eight = use(std::array<int, 8>{});
  const auto grid = replicate(eight, lit<3>, all);
  STATIC_REQUIRE(std::is_same_v<decltype(eight + use({1})), Acc<int, Extents<8>>>);
  STATIC_REQUIRE(std::is_same_v<decltype(scanl(eight, 0, std::plus{})), Acc<int, Extents<9>>>);
  STATIC_REQUIRE(std::is_same_v<decltype(transpose(grid)), Acc<int, Extents<8, 3>>>);
  STATIC_REQUIRE(std::is_same_v<decltype(flatten(grid)), Acc<int, Extents<24>>>);
  STATIC_REQUIRE(std::is_same_v<decltype(concat(grid, grid, axis<0>)), Acc<int, Extents<6, 8>>>);
  STATIC_REQUIRE(std::is_same_v<decltype(slice(grid, 1, range(lit<1>, lit<8>, lit<2>))), Acc<int, Extents<4>>>);
  STATIC_REQUIRE(std::is_same_v<decltype(sum(grid, axis<0>)), Acc<i64, Extents<8>>>);
  STATIC_REQUIRE(std::is_convertible_v<Acc<int, Extents<8>>, Acc<int>>);
  STATIC_REQUIRE(!std::is_convertible_v<Acc<int>, Acc<int, Extents<8>>>);
  CHECK(text(Acc<int, Extents<2>>(use({1, 2}))) == "[1, 2]");
  CHECK_ERROR(ShapeError, "[2] and [3]", run(Acc<int, Extents<3>>(use({1, 2}))));
}

TEST_CASE("bad shapes are errors that give the values") {
  CHECK_ERROR(ShapeError, "[3] and [2]", run(use({1, 2, 3}) + use({1, 2})));
  CHECK_ERROR(ShapeError, "[2, 3] and [3, 2] (at " __FILE__,
              run(zip_with(fill(extents(2, 3), 1), fill(extents(3, 2), 1), std::plus{})));
  CHECK_ERROR(ShapeError, "[4] to [3, 2]", run(use({1, 2, 3, 4}, extents(3, 2))));
  CHECK_ERROR(ShapeError, "[-1]", run(iota(-1)));
  CHECK_ERROR(ShapeError, "[2, -3]", extents(2, -3));
  CHECK_ERROR(LimitError, "2^56", run(sum(replicate(unit(1), i64{1} << 40, i64{1} << 40))));
}

TEST_CASE("a host array is a value with checked indexing") {
  Array<int, Dims<2>> grid = run(use({1, 2, 3, 4, 5, 6}, extents(2, 3)));
  const auto copy = grid;
  grid(1, 2) = 0;
  CHECK(copy(1, 2) == 6);
  CHECK(copy.extent(1) == 3);
  CHECK(std::accumulate(grid.begin(), grid.end(), 0) == 15);
  std::ostringstream out;
  out << grid;
  CHECK(out.str() == "[[1, 2, 3], [4, 5, 0]]");
  CHECK_ERROR(IndexError, "[2, 0] is outside extents [2, 3]", grid(2, 0));
}

TEST_CASE("a misaligned view is right after an aligned one has run") {
  std::vector<float> floats(1027);
  std::iota(floats.begin(), floats.end(), 0.F);
  const auto check = [](const auto& data) {
    for (const int offset : {0, 1, 2, 3}) {
      CAPTURE(offset);
      const auto doubled = run(slice(use(data), range(offset, offset + 1024)) * 2);
      std::vector wanted(data.begin() + offset, data.begin() + offset + 1024);
      for (auto& value : wanted) value += value;
      CHECK(first_difference(doubled, wanted) == -1);
    }
  };
  check(floats);
  check(random_values<u8>(1027, 0, 255));
}

TEST_CASE("a local constant beside an operator needs no capture") {
  constexpr int three = 3;
  const auto f = [](auto x) { return cond(x == three || three < x, three * x / three, x % three + three / x); };
  CHECK(text(map(use({2, 3, 4}), f)) == "[3, 3, 4]");
}
