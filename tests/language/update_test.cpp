#include "support/test.hpp"

namespace {

Acc<int, Dims<2>> numbered(i64 rows, i64 columns) {
  return generate(extents(rows, columns), [=](auto i, auto j) { return cast<int>(i * columns + j); });
}

bool copies(const Report& report) { return report.text.find("copy of") != std::string::npos; }

}  // namespace

TEST_CASE("an update under a test of its own array is still made in place") {
  const auto start = use(random_values<int>(300 * 200, -9, 9), extents(300, 200));
  using Matrix = Acc<int, Dims<2>>;
  const Matrix signs = iterate(299, start, [](auto i, Matrix m) {
    return acond(m(i, 0) > 0, update(m, i + 1, all, slice(m, i + 1, all) - slice(m, i, all) % 5), m);
  });
  check_against_reference(signs);
  if (is_one_device()) CHECK(explain(signs).bytes_moved < std::size_t{20} * 300 * 200 * sizeof(int));
}

TEST_CASE("update replaces one slice, and every read sees the old array") {
  const auto m = numbered(3, 4);
  CHECK(text(update(m, 1, all, -slice(m, 0, all))) == "[[0, 1, 2, 3], [0, -1, -2, -3], [8, 9, 10, 11]]");
  CHECK(text(update(m, range(0, 3, 2), range(1, 3), 7)) == "[[0, 7, 7, 3], [4, 5, 6, 7], [8, 7, 7, 11]]");
  CHECK(text(update(m, 2, 3, m(0, 1)) - m) == "[[0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, -10]]");
  CHECK(text(update(m, range(1, 1), all, 7)) == text(m));
  CHECK(text(update(zip(iota(3), -iota(3)), 1, std::tuple(5, 6))) == "[(0, 0), (5, 6), (2, -2)]");
}

TEST_CASE("an update may read what it overwrites") {
  for (const i64 n : {2, 33, 40'003}) {
    const auto xs = compute(iota(n));
    std::vector<i64> up(static_cast<std::size_t>(n));
    std::iota(up.begin() + 1, up.end(), 0);
    CHECK(first_difference(values(update(xs, range(1, n), slice(xs, range(0, n - 1)))), up) == -1);
    check_against_reference(update(xs, range(0, n), reverse(xs)));
    const auto m = compute(replicate(xs, 2, all));
    check_against_reference(update(m, m(0, 0), all, reverse(xs)));
    check_against_reference(update(xs, range(0, n - 1, 2), slice(xs, range(1, n, 2)) + slice(xs, range(0, n - 1, 2))));
    check_against_reference(update(xs, range(0, n), xs + xs(0) + 1));
  }
}

TEST_CASE("a slice out of range and values of another shape are errors") {
  const auto m = numbered(3, 4);
  CHECK_ERROR(IndexError, "index [3] is outside extents [3]", run(update(m, 3, all, 0)));
  CHECK_ERROR(IndexError, "range(2, 5, 1) does not fit extent 4", run(update(m, 0, range(2, 5), 0)));
  CHECK_ERROR(ShapeError, "[4] and [3]", run(update(m, 0, all, slice(m, all, 0))));
}

TEST_CASE("an update leaves a borrowed buffer alone, and takes over one that is moved in") {
  auto buffer = upload(default_device(), std::vector{1, 2, 3});
  CHECK(text(update(use(buffer), 1, 9)) == "[1, 9, 3]");
  CHECK(fmt::format("{}", download(buffer)) == "[1, 2, 3]");
  const auto before = default_device().statistics().kernels_launched;
  const auto changed = run(update(use(std::move(buffer)), 0, 9));
  CHECK(fmt::format("{}", changed) == "[9, 2, 3]");
  if (runs_kernels()) CHECK(default_device().statistics().kernels_launched - before == 1);
}

TEST_CASE("elimination with row swaps copies nothing") {
  const i64 n = 9;
  const auto start = map(numbered(n, n), [](auto x) { return cast<u32>(x * x % 17); });
  const auto eliminated = iterate(n - 1, start, [&](auto k, auto a) {
    const auto p = k + the(argmax(slice(a, range(k, n), k)));
    a = acond(p != k, update(update(a, k, all, slice(a, p, all)), p, all, slice(a, k, all)), a);
    const auto rest = range(k + 1, n);
    return update(a, rest, rest,
                  slice(a, rest, rest) -
                      replicate(slice(a, rest, k), all, n - k - 1) * replicate(slice(a, k, rest), n - k - 1, all));
  });
  check_against_reference(eliminated);
  INFO(explain(eliminated).text);
  CHECK(!copies(explain(eliminated)));
}

TEST_CASE("explain names each copy and its reason") {
  const auto m = compute(numbered(64, 64));
  CHECK(!copies(explain(update(m, 0, all, 1), sum(m))));
  CHECK(explain(update(m, 0, all, 1) + m).text.find("the old array is needed afterwards") != std::string::npos);
  const Buffer<int> kept = upload(default_device(), {1, 2});
  CHECK(explain(update(use(kept), 0, 1)).text.find("it is an input of the program") != std::string::npos);
  CHECK(explain(update(use({1, 2}), 0, 1)).text.find("copy of") == std::string::npos);  // A GPU updates its upload.
  const auto by_scatter = iterate(63, m, [](auto i, auto a) {
    return permute(
        slice(a, i, all) + 1, a, [=](auto j) { return index(i + 1, j); }, ops::overwrite);
  });
  CHECK(!copies(explain(by_scatter)));
  check_against_reference(by_scatter);
}

TEST_CASE("sweeps take their steps in order along any axis") {
  const auto digits = [](auto state, auto x) { return state * 10 + x; };
  const auto m = numbered(2, 3);
  CHECK(text(sweepl(m, 0, digits)) == "[[0, 1, 12], [3, 34, 345]]");
  CHECK(text(sweepr(m, 0, digits, axis<0>)) == "[[30, 41, 52], [3, 4, 5]]");
  CHECK(text(sweepl(m, use({7, 8}), digits)) == "[[70, 701, 7012], [83, 834, 8345]]");
  CHECK(text(sweepl(use({1.5F, 2.F}), std::tuple(0.F, 0), [](auto s, auto x) {
          return std::tuple(get<0>(s) + x, get<1>(s) + 1);
        })) == "[(1.5, 1), (3.5, 2)]");
  CHECK_ERROR(ShapeError, "[2] and [3]", run(sweepl(m, use({7, 8, 9}), digits)));
  for (const auto& [a, b, c] :
       {std::array<i64, 3>{0, 2, 2}, {3, 0, 5}, {5, 7, 1}, {3, 5, 67}, {1, 2, 5001}, {2, 35, 101}}) {
    const auto cube = reshape(use(random_values<u32>(a * b * c, 0, 99)), extents(a, b, c));
    check_against_reference(sweepl(cube, 1U, digits, axis<0>));
    check_against_reference(sweepr(cube + 1U, 1U, digits, axis<1>));
    check_against_reference(sweepl(sweepr(cube, 1U, digits), 0U, digits));
  }
}

TEST_CASE("unfold stacks each round's output") {
  const auto step = [](auto i, auto xs) { return std::tuple(xs * 2, std::tuple(xs + i, sum(xs))); };
  const auto [last, outputs] = unfold(3, iota(2) + 1, step);
  CHECK(text(last) == "[8, 16]");
  CHECK(text(std::get<0>(outputs)) == "[[1, 2], [3, 5], [6, 10]]");
  CHECK(text(std::get<1>(outputs)) == "[3, 6, 12]");
  CHECK(!copies(explain(last, outputs)));
  CHECK(run(std::get<0>(std::get<1>(unfold(0, iota(2), step)))).extents() == extents(0, 2));
  const auto evens = [](auto, auto xs) { return std::tuple(xs + 2, filter(xs, [](auto x) { return x % 2 == 0; })); };
  CHECK(text(std::get<1>(unfold(2, iota(4), evens))) == "[[0, 2], [2, 4]]");
  CHECK_ERROR(ShapeError, "[1] and [2]",
              run(std::get<1>(unfold(2, iota(1), [](auto, auto xs) { return std::tuple(concat(xs, xs), xs); }))));
}

TEST_CASE("for_loop takes two bounds") {
  const auto from_i = [](auto i) { return for_loop(i, 4, i64{0}, [](auto k, auto total) { return total * 10 + k; }); };
  CHECK(text(generate(6, from_i)) == "[123, 123, 23, 3, 0, 0]");
}

TEST_CASE("each axis of a stencil may have its own boundary") {
  const auto diagonal = [](auto s) { return s(-1, 1); };
  const auto m = numbered(2, 3);
  CHECK(text(stencil(m, boundary::by_axis(boundary::constant(9), boundary::wrap), diagonal)) ==
        "[[9, 9, 9], [1, 2, 0]]");
  CHECK(text(stencil(m, boundary::by_axis(boundary::constant(9), boundary::constant(8)), diagonal)) ==
        "[[9, 9, 8], [1, 2, 8]]");
  check_against_reference(iterate(9, numbered(70, 90), [](auto u) {
    return stencil(u, boundary::by_axis(boundary::clamp, boundary::wrap),
                   [](auto s) { return (s(-1, 1) + s(1, 0) + s(0, -1)) % 1000; });
  }));
}

TEST_CASE("a read past the end of a row, which a test leaves out, does not meet the cells that are written") {
  const auto m = compute(numbered(70, 4));
  const auto unread = generate(70, [&](auto i) { return cond(i > 99, m(i, 4), m(i, 2)); });
  check_against_reference(update(m, all, 0, unread));
}
