// Broadcasting, and the operations along axes. tests/numpy holds their values against NumPy's on random shapes.
#include "support/test.hpp"

namespace {

template <class Extents, class X>
constexpr bool has_extents = std::same_as<typename X::extents_type, Extents>;

auto two_by_three() { return use({1, 2, 3, 4, 5, 6}, extents(2, 3)); }

}  // namespace

TEST_CASE("a lower rank and a static extent of 1 broadcast, and a dynamic one is told how to") {
  const auto m = two_by_three();
  const auto column = slice(use({10, 20}), all, newaxis);
  CHECK(text(cond(m > use({1, 4, 7}), column, m)) == "[[1, 2, 3], [20, 20, 6]]");
  CHECK(text(update(m, all, range(1, 3), column)) == "[[1, 10, 10], [4, 20, 20]]");
  CHECK(text(broadcast_to(use({7, 8}, extents(2, 1)), m.extents())) == "[[7, 7, 7], [8, 8, 8]]");
  const auto spread = compile(default_device(), [](Acc<int> row) { return broadcast_to(row, extents(2, 2)); });
  CHECK(fmt::format("{} {}", download(synchronize(spread(std::vector{5}))),
                    download(synchronize(spread(std::vector{5, 6})))) == "[[5, 5], [5, 5]] [[5, 6], [5, 6]]");
  STATIC_REQUIRE(has_extents<Extents<dyn, 3>, decltype(column + fill(lit<3>, 0))>);
  STATIC_REQUIRE(has_extents<Extents<1, dyn>, decltype(sum(m, axis<-2>, keepdims))>);

  CHECK_ERROR(ShapeError, "use keepdims, newaxis or broadcast_to", run(m + use({1, 2}, extents(2, 1))));
  CHECK_ERROR(ShapeError, "cannot broadcast [2] to [2, 3]", run(m + use({1, 2})));
  CHECK_ERROR(ShapeError, "cannot broadcast [2] to [3]", run(broadcast_to(use({1, 2}), 3)));
  CHECK_ERROR(ShapeError, "shapes must be equal", run(zip_with(m, column, std::plus{})));
}

TEST_CASE("a layer norm that is written with keepdims is one pass") {
  const auto x = use(random_values<float>(i64{8} * 300, -9, 9), extents(8, 300));
  const auto normal = (x - mean(x, axis<-1>, keepdims)) / sqrt(variance(x, axis<-1>, keepdims) + 1e-5F);
  CHECK(cost(normal * use(std::vector<float>(300))) == one_pass);
  CHECK(run(maximum(abs(stddev(normal, axis<1>) - 1))).value() < 1e-5F);
}

TEST_CASE("the variance is accurate when the mean is large") {
  std::vector<float> values(3000);
  for (std::size_t k = 0; k != values.size(); ++k) values[k] = 1e7F + static_cast<float>(k % 3);
  CHECK(std::abs(run(variance(use(values))).value() - 2.0 / 3) < 1e-4);
  CHECK(text(variance(fill(1000, 0.1F))) == "0");
}

TEST_CASE("top_k gives what a stable sort would start with") {
  for (const auto& [length, k] :
       std::vector<std::pair<i64, i64>>{{0, 0}, {5, 0}, {5, 5}, {70, 1}, {1001, 7}, {5003, 300}, {2100, 2049}}) {
    CAPTURE(length, k);
    std::vector<float> data = random_values<float>(2 * length, -20, 20);
    for (std::size_t at = 0; at < data.size(); at += 301) data[at] = nan_f;
    const auto xs = use(data, extents(2, length));
    const auto [top, positions] = run(top_k(xs, k));
    for (i64 row = 0; row != 2; ++row) {
      const float* const line = data.data() + row * length;
      std::vector<i64> order(static_cast<std::size_t>(length));
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, std::greater{}, [&](i64 at) { return std::fmin(line[at], inf_f); });
      for (i64 rank = 0; rank != k; ++rank) {
        REQUIRE(positions(row, rank) == order[static_cast<std::size_t>(rank)]);
        REQUIRE(identical(top(row, rank), line[positions(row, rank)]));
      }
    }
  }
}

TEST_CASE("top_k takes any type, many rows, and rows of more groups than a block holds") {
  const auto check = [](const auto& xs, i64 k) {
    CAPTURE(k);
    const auto [top, positions] = top_k(xs, k);
    const auto wanted = slice(argsort(xs, std::greater{}), all, range(0, k));
    REQUIRE(first_difference(run(positions), run(device("reference"), wanted)) == -1);
  };
  check(use(random_values<i8>(70 * 64, -128, 127), extents(70, 64)), 2);
  check(use(random_values<int>(9 * 300, 0, 1), extents(9, 300)) == 0, 200);
  check(cast<half>(use(random_values<int>(3 * 2500, -3, 3), extents(3, 2500))) * -0.F, 90);
  check(use(random_values<i64>(2 * 20'011, -5000, 5000), extents(2, 20'011)) << 40, 1000);
  if (!is_fast()) return;
  // The largest come last, and most keys are the least that there is.
  constexpr i64 length = 2'000'003;
  const std::vector<i64> positions = values(get<1>(top_k(cast<u32>(max(iota(length) - (length - 1001), 0)), 2000)));
  for (i64 rank = 0; rank != 2000; ++rank)
    REQUIRE(positions[static_cast<std::size_t>(rank)] == (rank < 1000 ? length - 1 - rank : rank - 1000));
}

TEST_CASE("what does not fit an axis is refused by name") {
  const auto v = use({3, 1, 2});
  CHECK_ERROR(ShapeError, "top_k got k = 4, but it must be from 0 to the extent, 3", run(top_k(v, 4)));
  CHECK_ERROR(ArithmeticError, "must be from 0 to 1, but it is 1.5", run(quantile(v, 1.5)));
  CHECK_ERROR(ShapeError, "empty axis", run(median(use(std::vector<int>()))));
  CHECK_ERROR(ShapeError, "cannot pad extent 3 by -1 and 2", run(pad(v, -1, 2, boundary::wrap)));
  CHECK_ERROR(ShapeError, "only a constant can pad an empty axis", run(pad(iota(0), 1, 0, boundary::clamp)));
  CHECK_ERROR(IndexError, "index [-1] is outside extents [3]", run(take(v, use({0, -1}))));
  CHECK_ERROR(ShapeError, "no arrays to join", stack(std::vector<Acc<int>>()));
  CHECK_ERROR(ShapeError, "they are [3] and [2]", run(stack({v, use({1, 2})})));
}

TEST_CASE("an array prints by the specification of its elements, or as a summary") {
  const Array<std::pair<float, half>> pairs(extents(1), {std::pair(0.25F, half(2))});
  CHECK(fmt::format("{:.3f}", pairs) == "[(0.250, 2.000)]");
  CHECK(fmt::format("{0:02x} {0:>12s}", Array<int>(extents(2), {1, 255})) == "[01, ff]     [1, 255]");
  CHECK(summary(run(reshape(iota(14), extents(2, 7)))) ==
        "shape [2, 7]\n[[0, 1, 2, ..., 4, 5, 6],\n [7, 8, 9, ..., 11, 12, 13]]");
}
