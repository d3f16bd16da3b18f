// Folds that stay on chip: along outer axes with the maps around them, and over pairs of rows.
#include "support/test.hpp"

namespace {

template <class T>
Acc<T, Dims<2>> numbers(i64 rows, i64 columns, unsigned seed) {
  return use(random_values<T>(rows * columns, 0, 20, seed), extents(rows, columns));
}

bool has_kernel(const Report& report, std::string_view name) { return report.text.find(name) != std::string::npos; }

}  // namespace

TEST_CASE("a fold along an outer axis is one pass with the maps around it") {
  for (const auto& [outer, length, inner] : {std::tuple(1, 9, 300), std::tuple(3, 70, 33), std::tuple(2, 1, 16)}) {
    CAPTURE(outer, length, inner);
    const auto x = reshape(numbers<int>(outer * length, inner, 1), extents(outer, length, inner));
    const auto centred = x - maximum(x, axis<1>, keepdims);
    const auto scaled = cast<i64>(centred) * 1000 / (sum(centred * centred, axis<1>, keepdims) + 1);
    CHECK(explain(scaled).kernels == 1);
    check_against_reference(scaled);
  }
  const auto maps = use(random_affines(37 * 20), extents(37, 20));
  const auto composed = fold1(maps, compose, axis<0>);
  const auto relative =
      generate(maps.extents(), [&](auto i, auto j) { return get<1>(maps(i, j)) - get<1>(composed(j)); });
  check_against_reference(relative);
  const auto m = numbers<float>(40, 50, 2);
  CHECK(explain(m / sum(m, axis<0>)).kernels == 1);
  check_against_reference(m / sum(m, axis<0>));
}

TEST_CASE("a fold over pairs is tiled as a product is, whatever its term and its operator") {
  for (const auto& [rows, columns, terms] : {std::tuple(37, 45, 5), std::tuple(131, 9, 140)}) {
    CAPTURE(rows, columns, terms);
    const auto a = numbers<float>(rows, terms, 1), b = numbers<float>(columns, terms, 2);
    const auto distances = sum(pow(slice(a, all, newaxis, all) - b, 2), axis<2>);
    CHECK(has_kernel(explain(distances), "paired_fold"));
    check_against_reference(distances);

    const auto c = numbers<int>(rows, terms, 3), d = numbers<int>(terms, columns, 4);
    const auto shortest = minimum(slice(c, all, all, newaxis) + d, axis<1>) + 7;
    CHECK(has_kernel(explain(shortest), "paired_fold"));
    check_against_reference(shortest);
  }
  // It has batches, operands of several types on each side, and a seed.
  const auto x = reshape(numbers<u8>(2 * 33, 6, 5), extents(2, 33, 6));
  const auto y = reshape(numbers<double>(2 * 34, 6, 6), extents(2, 34, 6));
  const auto terms = generate(extents(2, 33, 34, 6), [&](auto b, auto i, auto j, auto k) {
    return abs(cast<double>(x(b, i, k)) - y(b, j, k)) * cast<double>(i != j);
  });
  CHECK(has_kernel(explain(fold(terms, 3.0, ops::max)), "paired_fold"));
  check_against_reference(fold(terms, 3.0, ops::max));
}

TEST_CASE("a fold over pairs evaluates no operand that its term leaves out") {
  const auto a = numbers<int>(40, 5, 1), b = numbers<int>(39, 5, 2);
  const auto terms =
      generate(extents(40, 40, 5), [&](auto i, auto j, auto k) { return cond(j < i, a(i, k) - b(j, k), 0); });
  check_against_reference(sum(terms, axis<2>));
}
