// What a C++ programmer writes by habit, and expects to work.
#include "support/test.hpp"

TEST_CASE("a variable that is declared auto can be assigned any expression of its type") {
  const auto largest = zip_with(use({1, 8, 3}), use({4, 2, 6}), use({0, 5, 9}), [](auto a, auto b, auto c) {
    auto best = max(a, b);
    const auto earlier = best + 0;
    best = max(best, c);
    auto count = a * 0;
    count += best;
    ++count;
    count /= 2;
    auto same_type = a * 1;
    same_type = 7;
    same_type = b * 2;
    return tuple(earlier, best, count--, same_type);
  });
  CHECK(text(largest) == "[(4, 4, 2, 8), (8, 8, 4, 4), (6, 9, 5, 12)]");
}

TEST_CASE("an auto variable is held to the rules of an Exp") {
  CHECK_ERROR(Error, "outside it", map(use({1}), [](auto x) {
                auto count = x + 1;
                return for_loop(5, 0, [&](auto, auto total) { return total + (count += 1); });
              }));
  const auto xs = use({1, 2});
  CHECK_ERROR(Error, "nested parallelism", map(xs, [&](auto x) {
                auto hidden = Exp<int>(0) + 1;
                hidden = x;
                return the(sum(iota(hidden)));
              }));
}

TEST_CASE("the standard library's math functions take expressions and arrays") {
  const auto xs = use({-4.F, 9.F});
  CHECK(text(map(xs, [](auto x) {
          return tuple(std::sqrt(std::abs(x)), std::max(x, 0.F), std::min(x, x), std::clamp(x, -1.F, 1.F),
                       std::pow(x, 2), std::isnan(x), std::fmod(x, 3.F));
        })) == "[(2, 0, -4, -1, 16, false, -1), (3, 9, 9, 1, 81, false, 0)]");
  CHECK(text(std::max(std::abs(use({-3, 1})), 2)) == "[3, 2]");
  CHECK(text(zip_with(xs, -xs, [](auto a, auto b) {
          return tuple(std::min({a, b, a}), std::max({a, a, b}));
        })) == "[(-4, 4), (-9, 9)]");
  STATIC_REQUIRE(std::is_same_v<decltype(std::max(1, 2)), const int&>);
}
