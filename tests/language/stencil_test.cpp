#include "support/test.hpp"

TEST_CASE("the four boundaries hold where the radius exceeds the extent") {
  const auto row = [](const auto& edge) {
    return text(stencil(use({1, 2, 3}), edge, [](auto s) { return 10 * s(-4) + s(1); }));
  };
  CHECK(row(boundary::clamp) == "[12, 13, 13]");
  CHECK(row(boundary::mirror) == "[12, 23, 32]");
  CHECK(row(boundary::wrap) == "[32, 13, 21]");
  CHECK(row(boundary::constant(9)) == "[92, 93, 99]");
  CHECK(text(stencil(use({7}), boundary::mirror, [](auto s) { return 10 * s(-4) + s(1); })) == "[77]");
}

TEST_CASE("a five-point stencil agrees with a host loop") {
  for (const auto& [rows, columns] : {std::pair(0, 5), {1, 1}, {2, 3}, {13, 16}, {37, 131}, {130, 520}}) {
    CAPTURE(rows, columns);
    const Array<float, Dims<2>> grid(extents(rows, columns), random_values<float>(i64{rows} * columns, 0, 99));
    const auto heat = [](auto s) { return 0.2F * (s(0, 0) + s(-1, 0) + s(1, 0) + s(0, -1) + s(0, 1)); };
    std::vector<float> wanted;
    for (i64 i = 0; i != grid.extent(0); ++i) {
      for (i64 j = 0; j != grid.extent(1); ++j)
        wanted.push_back(heat([&](int di, int dj) {
          return grid(std::clamp<i64>(i + di, 0, grid.extent(0) - 1), std::clamp<i64>(j + dj, 0, grid.extent(1) - 1));
        }));
    }
    CHECK(first_difference(run(stencil(use(grid), boundary::clamp, heat)), wanted) == -1);
  }
}

TEST_CASE("stencils at rank 3, over two arrays, and fused into consumers agree with the reference") {
  for (const auto& shape : {extents(3, 5, 7), extents(6, 9, 64)}) {
    const auto xs = use(random_values<int>(shape.size(), 0, 99), shape);
    const auto mixed = stencil2(xs * 2, boundary::wrap, cast<u8>(xs), boundary::constant(7), [](auto a, auto b) {
      return a(1, 0, -2) * cast<int>(b(0, -1, 1)) + cast<int>(a.index(1));
    });
    check_against_reference(mixed);
    check_against_reference(sum(mixed));
  }
  const auto differences =
      stencil(use(random_values<int>(9001, 0, 99)), boundary::mirror, [](auto s) { return s(1) - s(-3); });
  check_against_reference(scanl1(differences, ops::max));
  CHECK_ERROR(
      ShapeError, "[2] and [3]",
      run(stencil2(iota(2), boundary::clamp, iota(3), boundary::clamp, [](auto a, auto b) { return a(0) + b(0); })));
}

TEST_CASE("rounds of a stencil may also read their state far away") {
  const auto near = [](const Acc<int>& xs) {
    return stencil(xs, boundary::clamp, [](auto s) { return s(-1) + s(1); });
  };
  const auto start = use(random_values<int>(100, -9, 9));
  check_against_reference(iterate(5, start, [&](const Acc<int>& xs) { return near(xs) + reverse(xs); }));
  check_against_reference(iterate(5, start, [&](const Acc<int>& xs) { return near(reverse(xs)); }));
}
