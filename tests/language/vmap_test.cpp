#include "support/test.hpp"

namespace {

Acc<i64, Dims<2>> random_rows(i64 rows, i64 columns) {
  return use(random_values<i64>(rows * columns, 1, 40), extents(rows, columns));
}

/// Holds a vmap against its function on each row, for a function that gives a vector.
template <class F>
void check_rows(const Acc<i64, Dims<2>>& rows, F f) {
  std::vector<i64> wanted;
  for (i64 row = 0; row != run(unit(rows.extent(0)))(); ++row) {
    for (const i64 value : run(device("reference"), f(slice(rows, row, all)))) wanted.push_back(value);
  }
  CHECK(first_difference(values(vmap(rows, f)), wanted) == -1);
}

}  // namespace

TEST_CASE("vmap applies any collective to each row") {
  const auto rows = random_rows(5, 37);
  const auto table = iota(37) * 3;
  check_rows(rows, [&](auto row) { return row * table - the(sum(row)); });
  check_rows(rows, [&](auto) { return table + 1; });
  check_rows(rows, [](auto row) { return scanr(row, row(0), [=](auto a, auto b) { return max(max(a, b), row(1)); }); });
  check_rows(rows, [](auto row) { return concat(argsort(row), sort(row, std::greater{})); });
  check_rows(rows, [](auto row) { return sort(row, [](auto a, auto b) { return a % 7 < b % 7; }); });
  check_rows(rows, [](auto row) { return histogram(row, 41); });
  check_rows(rows, [](auto row) { return update(row, range(row(0) % 9, row(0) % 9 + 2), slice(row, range(30, 32))); });
  check_rows(rows, [](auto row) { return sweepl(row, row(3), [](auto s, auto x) { return (s * 3 + x) % 101; }); });
  check_rows(rows, [](auto row) { return filter(argsort(row), [](auto k) { return k < 4; }); });
  check_rows(rows, [](auto row) { return flatten(matmul(replicate(row, 2, all), replicate(row, all, 3))); });
}

TEST_CASE("the rows of a vmap may disagree about branches and loops") {
  const auto rows = random_rows(7, 3);
  check_rows(rows, [](auto row) { return acond(row(0) % 2 == 0, row * 2, reverse(row)); });
  check_rows(rows, [](auto row) {
    return iterate(row(0) % 5, row, [](auto i, auto xs) { return update(xs, i % 3, the(sum(xs))); });
  });
  check_rows(rows, [](auto row) {
    return awhile(
        row, [](auto xs) { return maximum(xs) > 1; },
        [](auto xs) { return acond(xs(0) > 1, xs / 2, cond(xs > 1, xs - 1, xs)); });
  });
}

TEST_CASE("a fault in a vmap is silent only behind a false acond") {
  const auto divisors = use(std::vector<i64>{2, 0, 5});
  const auto table = iota(3) + 10;
  CHECK(text(vmap(divisors, [&](auto d) { return acond(d != 0, table / d, table); })) ==
        "[[5, 5, 6], [10, 11, 12], [2, 2, 2]]");
  CHECK(text(vmap(divisors, [&](auto d) { return acond(d < 3, slice(table, the(d)), d); })) == "[12, 10, 5]");
  CHECK(text(vmap(divisors, [&](auto d) { return acond(d > 9, slice(table, 7), d); })) == "[2, 0, 5]");
  CHECK_ERROR(ArithmeticError, "division by zero", run(vmap(divisors, [&](auto d) { return table / d; })));
  CHECK_ERROR(IndexError, "index [5] is outside extents [3]",
              run(vmap(divisors, [&](auto d) { return slice(table, the(d)); })));
}

TEST_CASE("vmap nests, and takes and gives several arrays") {
  const auto xs = use(std::vector<i64>{1, 2});
  const auto ys = use(std::vector<i64>{10, 20, 30});
  CHECK(text(vmap(xs, [&](auto x) { return vmap(ys, [&](auto y) { return x + y; }); })) ==
        "[[11, 21, 31], [12, 22, 32]]");
  const auto [sums, scaled] =
      vmap(xs, replicate(ys, 2, all), xs, [](auto x, auto row, auto z) { return std::tuple(sum(row * x), row + z); });
  CHECK(text(sums) == "[60, 120]");
  CHECK(text(scaled) == "[[11, 21, 31], [12, 22, 32]]");
  CHECK(run(vmap(random_rows(0, 4), [](auto row) { return scanl1(row, std::plus{}); })).extents() == extents(0, 4));
}

TEST_CASE("the rows of nested vmaps may disagree about which sides any row takes") {
  const auto sign = [](auto x) { return acond(x > 0, x * 2, x * 3); };
  const auto of_row = [&](auto row) { return vmap(row, sign); };
  CHECK(text(vmap(use(std::vector<i64>{1, -1}, extents(2, 1)), of_row)) == "[[2], [-3]]");
  CHECK(text(vmap(use(std::vector<i64>{1, 2, 1, -1, -1, -2, -1, -2}, extents(2, 2, 2)),
                  [&](auto rows) { return vmap(rows, of_row); })) == "[[[2, 4], [2, -3]], [[-3, -6], [-3, -6]]]");
}

TEST_CASE("a vmap of no rows keeps the extents of a row") {
  CHECK(run(vmap(random_rows(0, 4), [](auto row) { return acond(row(0) > 0, row, -row); })).extents() == extents(0, 4));
}

TEST_CASE("unequal batches and rows of differing extents are errors that give the values") {
  const auto xs = use(std::vector<i64>{1, 4});
  CHECK_ERROR(ShapeError, "equally many rows, but they have 2 and 3", run(vmap(xs, iota(3), std::plus{})));
  CHECK_ERROR(ShapeError, "[1] for one and [4] for another", run(vmap(xs, [](auto n) { return iota(the(n)); })));
  CHECK_ERROR(ShapeError, "[2] for one and [3] for another",
              run(vmap(xs, [](auto n) { return acond(n == 1, iota(2), iota(3)); })));
}

TEST_CASE("a vmap may have more branches than one array may have guards") {
  const auto chain = [](Acc<i64> row) {
    for (int k = 0; k != 150; ++k) row = acond(row(0) % 2 == 0, row + 3, row - 1);
    return row;
  };
  CHECK(text(vmap(use(std::vector<i64>{0, 1}, extents(2, 1)), chain)) == "[[150], [151]]");
}

TEST_CASE("a chain of branches whose tests do not need it is not computed twice over at each link") {
  const auto chain = [](const Acc<i64>& bits) {
    Acc<i64> total = bits * 0;
    for (int k = 0; k != 20; ++k) total = acond(((bits(0) >> k) & 1) == 1, total + 1, total - 1);
    return total;
  };
  CHECK(text(vmap(use(std::vector<i64>{0b1011, 0xffff0}, extents(2, 1)), chain)) == "[[-14], [12]]");
}

TEST_CASE("nor is a chain of layers, each of many branches that need all of the layer before") {
  const auto layers = [](const Acc<i64>& row) {
    Acc<i64> total = row;
    for (int layer = 0; layer != 4; ++layer) {
      const Acc<i64> before = total;
      for (int k = 0; k != 12; ++k) total = total + acond(row(0) > layer + k, before % 5, -before % 3);
    }
    return total;
  };
  const auto plainly = [](i64 first) {
    i64 total = first;
    for (int layer = 0; layer != 4; ++layer) {
      const i64 before = total;
      for (int k = 0; k != 12; ++k) total += first > layer + k ? before % 5 : -before % 3;
    }
    return total;
  };
  CHECK(run(vmap(use(std::vector<i64>{4, 11}, extents(2, 1)), layers)).to_vector() ==
        std::vector{plainly(4), plainly(11)});
}

TEST_CASE("a test that differs by row may mention the size of an array from outside") {
  const auto outside = [](i64 other) { return iota(3) + iota(other); };
  const auto rows = [&](i64 other) {
    const Exp<i64> size = outside(other).size();
    return vmap(iota(5), [&](auto row) { return acond(the(row) < size, row, -row); });
  };
  CHECK(text(rows(3)) == "[0, 1, 2, -3, -4]");
  CHECK_THROWS_AS(run(rows(4)), ShapeError);
}

TEST_CASE("a vmap is planned as the same program flattened by hand") {
  const auto m = use(std::vector<float>(64 * 512, 1), extents(64, 512));
  CHECK(cost(vmap(m, [](auto row) { return exp(row - maximum(row)) / sum(exp(row - maximum(row))); })).first == 1);
  CHECK(explain(vmap(m, [](auto row) { return iterate(4, row, [](auto xs) { return xs / sum(xs); }); })).host_syncs ==
        0);
}

TEST_CASE("a hand-written kernel is an array expression") {
  const auto add = kernel("add", [](In<i64> xs, Exp<i64> amount, Out<i64> out) {
    const auto i = cast<i64>(block_idx_x() * 32) + cast<i64>(thread_idx_x());
    if_then(i < xs.size(), [&] { out(i) += xs(i) + amount; });
  });
  const Launch1D<64, 32> threads;
  CHECK(text(call_kernel(threads, add, std::vector<i64>{0, 2, 4}, 5, iota(3)) + 1) == "[6, 9, 12]");
  const auto rounds = [&](Exp<i64> count, Acc<i64> xs) {
    return iterate(count, xs, [&](auto i, auto ys) { return call_kernel(threads, add, ys, i, ys); });
  };
  CHECK(text(rounds(3, iota(2))) == "[4, 12]");
  CHECK(fmt::format("{}", download(synchronize(compile(rounds)(3, std::vector<i64>{0, 1})))) == "[4, 12]");
  CHECK(explain(rounds(3, iota(2))).text.find("kernel \"add\"") != std::string::npos);
  check_rows(random_rows(3, 5),
             [&](auto row) { return acond(row(0) % 2 == 0, call_kernel(threads, add, row, row(1), iota(5)), row); });
  CHECK_ERROR(IndexError, "outside", run(call_kernel(threads, add, iota(3), 0, iota(2)) + 1));
}
