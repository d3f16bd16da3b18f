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

TEST_CASE("a fold along the rows of a fold over pairs, or of a shallow product, stores no pairs") {
  // The first has many rows, and the second so few that its columns are split.
  for (const auto& [rows, columns, terms] : {std::tuple(1100, 33, 5), std::tuple(9, 300, 19)}) {
    CAPTURE(rows, columns, terms);
    const auto a = numbers<float>(rows, terms, 1), b = numbers<float>(columns, terms, 2);
    const auto nearest = argmin(sum(pow(slice(a, all, newaxis, all) - b, 2), axis<2>), axis<1>);
    CHECK(cost(nearest) == one_pass);
    check_against_reference(nearest);
    const auto likest = maximum(2 * matmul(a, transpose(b)) - compute(sum(b * b, axis<1>)), axis<1>) + 1;
    CHECK(has_kernel(explain(likest), "folded_pairs"));
    check_against_reference(likest);
  }
  const auto wide = numbers<double>(40, 5, 5);
  const auto farthest = argmax(sum(abs(slice(wide, all, newaxis, all) - wide), axis<2>), axis<1>);
  CHECK(cost(farthest) == one_pass);
  check_against_reference(farthest);
  // It has batches, and a checked read that the columns past a tile's edge must not make.
  const auto x = reshape(numbers<int>(2 * 33, 6, 3), extents(2, 33, 6));
  const auto y = reshape(numbers<int>(2 * 6, 70, 4), extents(2, 6, 70));
  const auto products = matmul(x, y);
  const auto weighed = [&](i64 count) {
    const auto weights = use(random_values<i64>(count, 0, 9));
    const auto term = [&](auto b, auto i, auto j) { return products(b, i, j) * weights(j) + i; };
    return sum(generate(products.extents(), term), axis<2>);
  };
  CHECK(has_kernel(explain(weighed(70)), "folded_pairs"));
  check_against_reference(weighed(70));
  CHECK_ERROR(IndexError, "outside extents", run(weighed(69)));
}

TEST_CASE("a fold over pairs evaluates no operand that its term leaves out") {
  const auto a = numbers<int>(40, 5, 1), b = numbers<int>(39, 5, 2);
  const auto terms =
      generate(extents(40, 40, 5), [&](auto i, auto j, auto k) { return cond(j < i, a(i, k) - b(j, k), 0); });
  check_against_reference(sum(terms, axis<2>));
}

TEST_CASE("a product skips only what a mask leaves out, and zeros that hide no NaN") {
  const auto a = numbers<float>(14, 20, 1), b = numbers<float>(20, 300, 2);
  const Acc<int> text = cast<int>(iota(300) / 140);
  const Acc<float, Dims<2>> scores = matmul(a, b);
  // The first panel of columns has one cell that is kept, and the last ones have none.
  const auto masked = generate(scores.extents(), [&](auto i, auto j) {
    return cond((text(j) == 0 && i < 6) || (i == 13 && j == 127), scores(i, j), 0.F);
  });
  check_against_reference(masked);
  const auto weighed = [&](float special) {
    const auto values = update(numbers<float>(300, 19, 3), 290, 18, special);
    return matmul(compute(cast<float>(masked > 0)), values);
  };
  check_against_reference(weighed(1));
  CHECK(run(sum(cast<int>(isnan(weighed(inf_f))))).value() == 14);
}

TEST_CASE("a generate that reads an array at its own indices is a map") {
  const auto sums = sum(reshape(numbers<int>(12, 40, 1), extents(3, 4, 40)), axis<2>);
  const auto at_own_cells = [&](auto shape) { return generate(shape, [&](auto i, auto j) { return sums(i, j) + i; }); };
  CHECK(explain(at_own_cells(sums.extents())).kernels == 1);
  check_against_reference(at_own_cells(sums.extents()));
  CHECK_ERROR(IndexError, "outside extents", run(at_own_cells(extents(3, 5))));
}

TEST_CASE("a fold over a small window is a map, for each size of window in turn") {
  const auto image = numbers<i64>(23, 40, 3);
  const auto filtered = [](const Acc<i64, Dims<2>>& x, const Acc<i64, Dims<2>>& taps) {
    const auto windows = generate(
        extents(x.extent(0) - taps.extent(0) + 1, x.extent(1) - taps.extent(1) + 1, taps.extent(0), taps.extent(1)),
        [&](auto y, auto z, auto i, auto j) { return x(y + i, z + j); });
    return sum(windows * taps, axis<2>, axis<3>) + maximum(windows, axis<2>, axis<3>);
  };
  const auto program = compile(filtered);
  for (const auto& [height, width] :
       {std::pair(3, 3), std::pair(2, 5), std::pair(1, 1), std::pair(7, 6), std::pair(3, 3)}) {
    CAPTURE(height, width);
    const auto taps = numbers<i64>(height, width, 4);
    CHECK(has_kernel(explain(filtered(image, taps)), "weft_fold") == (height == 7));
    CHECK(download(synchronize(program(run(image), run(taps)))) == run(device("reference"), filtered(image, taps)));
  }
}

TEST_CASE("a GPU computes a light array where it is resampled") {
  const auto x = numbers<int>(22, 37, 5);
  const auto blur = [](int i, int j) { return [=](auto s) { return s(-i, -j) + 2 * s(0, 0) + s(i, j); }; };
  const auto halved = slice(stencil(stencil(x, boundary::clamp, blur(1, 0)), boundary::mirror, blur(0, 1)),
                            range(0, 22, 2), range(1, 37, 2));
  const auto wide = generate(extents(22, 74), [&](auto i, auto j) { return x(i, j / 2) + x(i, min((j + 1) / 2, 36)); });
  const auto doubled =
      generate(extents(44, 74), [&](auto i, auto j) { return wide(i / 2, j) + wide(min((i + 1) / 2, 21), j); });
  CHECK(cost(halved) == one_pass);
  CHECK(cost(doubled) == one_pass);
  check_against_reference(halved);
  check_against_reference(doubled);
}
