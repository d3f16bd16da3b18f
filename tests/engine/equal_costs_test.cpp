// Spellings that mean the same give the same results, from plans that cost the same.
#include "support/test.hpp"

namespace {

using Cube = Acc<i64, Dims<3>>;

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
  const Cube cube = use(random_values<i64>(3 * 4 * 5, -9, 9), extents(3, 4, 5));
  const auto last_nonzero = [](auto a, auto b) { return cond(b == 0, a, b); };
  const auto results = [&](const Cube& xs) {
    const auto halve = [](auto state, auto x) { return state / 2 + x; };
    return concat(std::vector<Acc<i64>>{
        flatten(sum(xs, axis<2>)), maximum(xs, axis<0>, axis<1>), flatten(fold1_all(xs, last_nonzero)),
        flatten(scanr(xs, 7, std::plus{}, axis<1>)), flatten(sweepl(xs, slice(xs, 0, all, all), halve, axis<0>))});
  };
  for (const Cube& turned : {Cube(transpose(cube)), Cube(reverse(transpose(cube, axis<1>, axis<2>, axis<0>)) + 1)})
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
