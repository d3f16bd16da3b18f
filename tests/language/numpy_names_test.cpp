// The spellings that NumPy's users reach for: positions from the end, short slices, loops over ranges, masks and bins.
#include "support/test.hpp"

TEST_CASE("a slice counts from the end, and keeps the axes that it leaves out") {
  const auto m = use({1, 2, 3, 4, 5, 6, 7, 8}, extents(2, lit<4>));
  const auto inner = slice(m, all, range(lit<1>, from_end(lit<1>)));
  static_assert(std::same_as<decltype(inner), const Acc<int, Extents<dyn, 2>>>);
  static_assert(std::same_as<decltype(slice(m, newaxis, 0)), Acc<int, Extents<1, 4>>>);
  CHECK(text(inner) == "[[2, 3], [6, 7]]");
  CHECK(text(slice(m, from_end(1))) == "[5, 6, 7, 8]");
  CHECK(text(update(m, 0, 0)) == "[[0, 0, 0, 0], [5, 6, 7, 8]]");
  CHECK(text(update_with(m, all, range(from_end(2), from_end(0)), [](auto old) { return -old; })) ==
        "[[1, 2, -3, -4], [5, 6, -7, -8]]");
  CHECK_ERROR(IndexError, "index [2] is outside extents [2]", run(slice(m, from_end(0))));
  CHECK_ERROR(IndexError, "range(0, -1, 1) does not fit extent 2", run(slice(m, range(0, from_end(3)))));
}

TEST_CASE("a loop rises or falls through a range, from numbers") {
  const auto digits = [](auto i, auto number) { return number * 10 + cast<int>(i); };
  CHECK(text(iterate(2, 5, 1, digits)) == "1234");
  CHECK(text(iterate_down(2, 5, 1, digits)) == "1432");
  CHECK(text(iterate(std::numeric_limits<i64>::max(), -9, 1, digits)) == "1");
  const auto halved = awhile(
      std::tuple(use({40.F, 8.F}), 0), [](auto state) { return maximum(get<0>(state)) > 6; },
      [](auto state) { return std::tuple(get<0>(state) / 2, get<1>(state) + 1); });
  CHECK(text(get<1>(halved)) == "3");
}

TEST_CASE("a filter takes a mask") {
  const auto m = use({1, 2, 3, 4, 5, 6}, extents(2, 3));
  CHECK(text(filter(m, reverse(m) % 3 != 0)) == "[2, 3, 5, 6]");
  CHECK_ERROR(ShapeError, "[6] and [2]", run(filter(flatten(m), use({1, 2}) > 0)));
}

TEST_CASE("a histogram of real numbers has the edges of a linspace") {
  std::vector<double> numbers{-0.1, 0.7, std::nextafter(0.7, 1.0), std::nan(""), INFINITY};
  // Each inner edge is in the bin that it starts, and the number just below is not.
  for (int bin = 1; bin != 7; ++bin) {
    const double edge = bin * ((0.7 + 0.1) / 7) - 0.1;
    numbers.insert(numbers.end(), {edge, std::nextafter(edge, -1.0)});
  }
  CHECK(text(histogram(use(numbers), 7, -0.1, 0.7)) == "[2, 2, 2, 2, 2, 2, 2]");
  CHECK_ERROR(ArithmeticError, "it has 3 from 1 to 1", run(histogram(use(numbers), 3, 1, 1)));
}
