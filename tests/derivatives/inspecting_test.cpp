// Looking inside a gradient.
#include "support/inspection.hpp"

#include <weft/autodiff.hpp>

#include "support/test.hpp"

TEST_CASE("debug_print and require have the derivative of their value") {
  const auto x = use({1.0, 3.0});
  const auto loss = [](auto v) {
    const auto shown = debug_print("v = {}", require(v > 0, v * 2, "positive"));
    return sum(shown * shown);
  };
  CHECK(printed_by([&] { CHECK(text(grad(x, loss)) == "[8, 24]"); }) == "v = [2, 6]\n");
  CHECK_ERROR(RequirementError, "positive", run(grad(-x, loss)));
  const auto squares = [](auto v) { return sum(map(v, [](auto a) { return debug_print("{}", a + 1) * a; })); };
  CHECK(printed_by([&] { CHECK(text(grad(x, squares)) == "[3, 7]"); }).find("4\n") != std::string::npos);
}

TEST_CASE("the NaN trap finds a NaN that only the gradient makes") {
  const NanTrapped trapped;
  const auto norm = [](auto v) { return sqrt(sum(v * v)); };
  CHECK(text(grad(use({3.0, 0.0}), norm)) == "[1, 0]");
  CHECK_ERROR(ArithmeticError, "a NaN is made", run(grad(use({0.0, 1.0}), [](auto v) { return sum(v * log(v)); })));
}
