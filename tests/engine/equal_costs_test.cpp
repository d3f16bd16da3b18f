// Spellings that mean the same give the same results, from plans that cost the same.
#include "support/test.hpp"

namespace {

using Volume = Acc<i64, Dims<3>>;

template <class T, class E>
void check_alike(const Acc<T, E>& spelling, const Acc<T, E>& plain) {
  CHECK(first_difference(run(spelling), run(device("reference"), plain)) == -1);
  if (!runs_kernels() || !is_one_device()) return;
  const Report own = explain(default_device(), spelling);
  const Report other = explain(default_device(), plain);
  CHECK(own.launches == other.launches);
  CHECK(own.bytes_moved == other.bytes_moved);
}

template <class... S>
std::string kernels_of(const S&... programs) {
  return explain(programs...).source;
}

}  // namespace

TEST_CASE("a collective of a transpose is that of another axis") {
  const auto m = use(random_values<i64>(40 * 70, -9, 9), extents(40, 70));
  CHECK(kernels_of(transpose(scanl1(transpose(m), std::plus{}))) == kernels_of(scanl1(m, std::plus{}, axis<0>)));
  CHECK(kernels_of(sum(transpose(m))) == kernels_of(sum(m)));
  check_alike(transpose(cumsum(2 * transpose(m), axis<0>)), cumsum(2 * m));
}

TEST_CASE("folds, scans and sweeps are right in any order of memory") {
  const Volume cube = use(random_values<i64>(3 * 4 * 5, -9, 9), extents(3, 4, 5));
  const auto last_nonzero = [](auto a, auto b) { return cond(b == 0, a, b); };
  const auto results = [&](const Volume& xs) {
    const auto halve = [](auto state, auto x) { return state / 2 + x; };
    return concat(std::vector<Acc<i64>>{
        flatten(sum(xs, axis<2>)), maximum(xs, axis<0>, axis<1>), flatten(fold1_all(xs, last_nonzero)),
        flatten(scanr(xs, 7, std::plus{}, axis<1>)), flatten(sweepl(xs, slice(xs, 0, all, all), halve, axis<0>))});
  };
  for (const Volume& turned :
       {Volume(transpose(cube)), Volume(reverse(transpose(cube, axis<1>, axis<2>, axis<0>)) + 1)})
    CHECK(values(results(turned)) == run(device("reference"), results(compute(turned))).to_vector());
}

TEST_CASE("a costly scalar is computed once for each value of the indices that it depends on") {
  const auto m = use(random_values<i64>(40 * 70, 0, 9), extents(40, 70));
  const auto scrambled = [&](const Exp<i64>& start) {
    return for_loop(30, start, [&](auto i, auto x) { return (x * 3 + m(i, 0)) % 101; });
  };
  check_alike(m + scrambled(m(0, 1)), m + unit(scrambled(m(0, 1))));
  const auto by_row = generate(40, [&](auto i) { return scrambled(i); });
  const auto by_column = generate(70, [&](auto j) { return scrambled(j); });
  check_alike(generate(m.extents(), [&](auto i, auto j) { return m(i, j) + scrambled(j); }), m + by_column);
  check_against_reference(
      generate(m.extents(), [&](auto i, auto j) { return scrambled(i) * scrambled(j) + by_row(i); }));
}

TEST_CASE("a scalar that is computed once faults only if a cell needs it") {
  const auto v = use({1, 2, 3});
  const auto outside = for_loop(5, 0, [&](auto i, auto total) { return total + v(i); });
  CHECK(text(map(v, [&](auto x) { return cond(x > 3, outside, x); })) == "[1, 2, 3]");
  CHECK(text(fill(0, 1) + outside) == "[]");
  CHECK_ERROR(IndexError, "index [3]", run(v + outside));
}

TEST_CASE("periodic shifts by concat are those of a stencil") {
  const auto m = use(random_values<i64>(9 * 70, 0, 99), extents(9, 70));
  const auto up = concat(slice(m, range(1, 9), all), slice(m, range(0, 1), all), axis<0>);
  const auto left = concat(slice(m, all, range(2, 70)), slice(m, all, range(0, 2)));
  check_alike(up * left, stencil(m, boundary::wrap, [](auto s) { return s(1, 0) * s(0, 2); }));
}

TEST_CASE("a small whole power of a complex number is a product") {
  const auto z = use({std::complex(1.5F, -2.F), {0, 0}});
  CHECK(kernels_of(pow(z, 2)) == kernels_of(map(z, [](auto x) { return x * x; })));
  CHECK(text(pow(use({std::complex(0., 2.)}), -2)) == "[(-0.25, -0)]");
}

TEST_CASE("the grouping of index arithmetic does not change a plan") {
  const auto m = use(random_values<float>(40 * 70, 0, 9), extents(40, 70));
  const auto shares = [](const Acc<float, Dims<2>>& xs) { return exp(xs) / sum(exp(xs), axis<1>, keepdims); };
  CHECK(cost(shares(generate(m.extents(), [&](auto i, auto j) { return m(i, j) + cast<float>(j * 2); }))) == one_pass);
}

TEST_CASE("joined slices of a costly array compute it once, in the same kernel") {
  const auto m = use(random_values<i64>(9 * 70, 1, 99), extents(9, 70));
  const auto costly = map(m, [](auto x) { return 1000 / x % 7 + 999 / x; });
  const auto down = [](const Acc<i64, Dims<2>>& xs, int k) {
    return concat(slice(xs, range(9 - k, 9), all), slice(xs, range(0, 9 - k), all), axis<0>);
  };
  check_alike(down(down(costly, 3), 4), roll(costly, 7, axis<0>));
  CHECK_ERROR(IndexError, "range", run(down(m, 10)));
}

TEST_CASE("a fold of a filter is a masked fold") {
  const auto xs = use(random_values<i64>(5000, -99, 99));
  const auto kept = filter(xs, [](auto x) { return x > 7; });
  check_alike(sum(kept * 2), sum(map(xs, [](auto x) { return cond(x > 7, x * 2, i64{0}); })));
  const auto statistics = [](const Acc<i64>& ys) { return zip(minimum(ys), maximum(ys), sum(ys) / ys.size()); };
  CHECK(text(statistics(kept)) == text(statistics(compute(kept))));
  CHECK(std::abs(values(variance(kept)).front() / values(variance(compute(kept))).front() - 1) < 1e-12);
  if (runs_kernels() && is_one_device()) CHECK(explain(default_device(), mean(kept)).bytes_moved < 5100 * sizeof(i64));

  const auto none = filter(xs, [](auto x) { return x > 99; });
  CHECK(text(fold(none, 5, std::plus{})) == "5");
  CHECK_ERROR(ShapeError, "empty", run(minimum(none)));
  // A function that may fault is not computed for the elements that are left out.
  CHECK(text(sum(1 / filter(use({0, 1, 0, 1}), [](auto x) { return x != 0; }))) == "2");
}

TEST_CASE("pooling by a reshape is one pass") {
  const auto m = use(random_values<i64>(12 * 70, -99, 99), extents(12, 70));
  const auto part = [&](int i, int j) { return slice(m, range(i, 12, 3), range(j, 70, 2)); };
  check_alike(sum(reshape(m, extents(4, 3, 35, 2)), axis<1>, axis<3>),
              part(0, 0) + part(0, 1) + part(1, 0) + part(1, 1) + part(2, 0) + part(2, 1));
}

TEST_CASE("a small complex product is one fold") {
  using C = std::complex<double>;
  const auto a = use({C(1, 2), C(0, 1), C(3, 0), C(-1, 1)}, extents(2, 2));
  CHECK(values(matmul(a, a)) == std::vector{C(-3, 7), C(-3, 0), C(0, 9), C(0, 1)});
  CHECK(explain(matmul(a, a)).launches == 1);
}

TEST_CASE("a fold over several axes walks them without dividing") {
  const auto last_nonzero = [](auto a, auto b) { return cond(b == 0, a, b); };
  for (const auto& [rows, columns] : {std::pair(900, 3), {70, 40}, {9, 300}, {0, 5}, {5, 0}}) {
    const auto shape = extents(rows, columns, 9);
    const Volume cube = use(random_values<i64>(rows * columns * 9, -2, 2), shape);
    const Volume weighted = cube * generate(shape, [](auto i, auto j, auto) { return i % 5 - j; });
    check_against_reference(sum(weighted, axis<0>, axis<1>));
    check_against_reference(sum(transpose(weighted, axis<2>, axis<0>, axis<1>) * 2, axis<1>, axis<2>));
    check_against_reference(fold_all(slice(weighted, all, all, 1), 7, last_nonzero));
    check_against_reference(sum(slice(weighted, all, all, range(0, 8))));
  }
}

TEST_CASE("a load is turned in tiles along whichever axis it is contiguous") {
  const auto xs = use(random_values<i64>(17 * 2 * 3 * 64, 0, 999), extents(17, 2, 3, 64));
  check_against_reference(transpose(xs));
  check_against_reference(transpose(xs, axis<1>, axis<3>, axis<2>, axis<0>));
  check_against_reference(flatten(transpose(reshape(xs, extents(96, 4, 17)))));
}

TEST_CASE("a loop ends although its body tests the counter against the same bound") {
  const auto v = use({1, 2, 3});
  const Exp<i64> n = v.size();
  const auto total = [&](auto i, auto sum) { return sum + cond(i < n, 1, v(i + 7)); };
  CHECK(text(map(v, [&](auto x) { return for_loop(n, x, total); })) == "[4, 5, 6]");
}
