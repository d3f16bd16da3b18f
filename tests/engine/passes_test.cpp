// Kernels that are merged to save passes over memory give what the separate ones would.
#include "../benchmarks/programs.hpp"
#include "support/test.hpp"

namespace {

template <class T>
Acc<T, Dims<2>> matrix(i64 rows, i64 columns) {
  return use(random_values<T>(rows * columns, 0, 9), extents(rows, columns));
}

template <class T>
Acc<T, Dims<2>> spread(const Acc<T>& per_row, const Acc<T, Dims<2>>& like) {
  return replicate(per_row, all, like.extent(1));
}

}  // namespace

TEST_CASE("softmax is one kernel, with a fallback for rows that do not fit") {
  for (const auto& [rows, columns] : {std::pair(70, 5), {9, 1000}, {3, 4096}, {2, 20'000}}) {
    CAPTURE(rows, columns);
    const auto m = matrix<float>(rows, columns);
    CHECK((cost(programs::softmax(m)) == one_pass) == (columns <= 16'384));
    const auto got = run(programs::softmax(m));
    const auto wanted =
        run(device("reference"),
            cast<float>(exp(cast<double>(m)) / spread(sum(exp(cast<double>(m)), axis<1>), cast<double>(m))));
    CHECK(std::equal(got.begin(), got.end(), wanted.begin(), wanted.end(),
                     [](float a, float b) { return std::abs(a - b) <= 2e-4F * b; }));
  }
  CHECK(text(programs::softmax(matrix<float>(0, 4))) == "[]");
  CHECK_ERROR(ShapeError, "empty axis", run(programs::softmax(matrix<float>(2, 0))));
}

TEST_CASE("normalisation and variance keep their rows on chip") {
  const auto m = matrix<float>(8, 300);
  const auto centred = m - spread(mean(m, axis<1>), m);
  const auto variance = mean(centred * centred, axis<1>);
  CHECK(cost(variance) == one_pass);
  CHECK(cost(centred * spread(rsqrt(variance + 1e-5F), m) * replicate(use(std::vector<float>(300)), 8, all),
             variance) == one_pass);
  CHECK(explain(variance).text.find("stays on chip") != std::string::npos);

  for (const auto& [rows, columns] : {std::pair(33, 7), {5, 520}}) {
    const auto maps = use(random_affines(i64{rows} * columns), extents(rows, columns));
    const auto composed = zip_with(maps, spread(fold1(maps, compose), maps), compose);
    CHECK(cost(fold1(composed, compose)) == one_pass);
    check_against_reference(fold1(composed, compose));
  }
}

TEST_CASE("a fold stores the array that it reads") {
  for (const i64 n : {0, 1025, 40'003}) {
    const auto xs = use(random_values<i64>(n, 0, 99));
    const auto updated = xs - 3 * reverse(xs);
    CHECK(cost(updated, sum(updated * updated)) == one_pass);
    const auto [array, total] = run(updated, sum(updated * updated));
    CHECK(array == run(device("reference"), updated));
    CHECK(total.value() == std::inner_product(array.begin(), array.end(), array.begin(), i64{0}));
  }
}

TEST_CASE("a fold over all of a matrix keeps the order, however the matrix is made") {
  for (const auto& [rows, columns] : {std::pair(0, 40), {700, 3}, {300, 257}}) {
    const auto maps = reverse(use(random_affines(i64{rows} * columns), extents(rows, columns)), axis<0>);
    check_against_reference(fold_all(maps, std::tuple(1, 0), compose));
  }
  const auto edges = stencil(matrix<int>(300, 257), boundary::mirror, [](auto s) { return abs(s(0, 1) - s(-1, 0)); });
  CHECK(cost(sum(edges)) == one_pass);
  check_against_reference(sum(edges));
  check_against_reference(sum(slice(flatten(edges), range(0, 1000))));
}

TEST_CASE("stencil steps are fused across time, with the bits of step by step") {
  const auto check = [](const auto& edge, i64 rows, i64 columns, int rounds) {
    CAPTURE(rows, columns, rounds);
    const auto step = [&](auto m) {
      return stencil(m, edge, [](auto s) { return 0.3F * (s(-1, 0) + s(1, 1)) + 0.4F * s(0, -1); });
    };
    const auto program = iterate(rounds, matrix<float>(rows, columns), step);
    CHECK(explain(program).text.find("rounds at once") != std::string::npos);
    check_against_reference(program);
  };
  check(boundary::clamp, 130, 140, 6);
  check(boundary::wrap, 9, 530, 17);
  check(boundary::wrap, 70, 3, 9);
  check(boundary::mirror, 2, 600, 2);
  check(boundary::constant(1), 90, 61, 5);

  const u64 before = default_device().statistics().kernels_launched;
  run(programs::heat_steps(matrix<float>(3, 5)));
  if (is_one_device()) CHECK(default_device().statistics().kernels_launched - before <= steps / 4);
}

TEST_CASE("stencil steps of rank 3 have the bits of step by step") {
  const auto check = [&](const auto& edge, i64 planes, i64 rows, i64 columns, int rounds) {
    CAPTURE(planes, rows, columns, rounds);
    const auto start = reshape(matrix<float>(planes * rows, columns), extents(planes, rows, columns));
    const auto program = iterate(rounds, start, [&](auto m) {
      return stencil(m, edge,
                     [](auto s) { return 0.3F * (s(-1, 0, 0) + s(1, 1, -1)) + 0.2F * (s(0, -1, 1) + s(0, 0, 0)); });
    });
    check_against_reference(program);
  };
  check(boundary::clamp, 3, 60, 125, 2);
  check(boundary::wrap, 35, 3, 2, 7);
  check(boundary::wrap, 1, 33, 5, 4);
  check(boundary::mirror, 67, 2, 3, 6);
  check(boundary::constant(1), 4, 5, 530, 3);

  // A wave has two arrays, and this one's stencil stays within each plane.
  const auto speed = reshape(matrix<int>(5 * 20, 70), extents(5, 20, 70));
  const auto [now, before] = iterate(5, std::tuple(speed + 1, speed), [&](auto state) {
    const auto& [u, old] = state;
    return std::tuple(speed * stencil(u, boundary::mirror, [](auto s) { return s(0, -1, 0) + s(0, 0, 1); }) - old, u);
  });
  check_against_reference(zip(now, before));
}

TEST_CASE("fused steps may have several arrays, and read others") {
  const auto speed = use(random_values<int>(9000, 1, 3));
  const auto wave = [&](auto state) {
    const auto& [now, before] = state;
    return std::tuple(speed * stencil(now, boundary::wrap, [](auto s) { return s(-2) + s(1); }) - before, now);
  };
  const auto [now, before] = iterate(19, std::tuple(use(random_values<int>(9000, 0, 9)), speed), wave);
  CHECK(explain(now).text.find("rounds at once") != std::string::npos);
  check_against_reference(zip(now, before));
}

TEST_CASE("transposes go through tiles, whole or not") {
  for (const auto& [rows, columns] : {std::pair(16, 16), {64, 128}, {131, 70}}) {
    check_against_reference(transpose(matrix<int>(rows, columns)) * 10 + matrix<int>(columns, rows));
    check_against_reference(transpose(zip(matrix<u8>(rows, columns), matrix<double>(rows, columns))));
  }
}

TEST_CASE("shapes that a check proves equal share a kernel, and the check is always made") {
  const auto x = use({1, 2}), y = use({3, 4}), w = use({10, 1});
  CHECK(cost(sum(x * w), sum(y * w)) == one_pass);
  CHECK(cost(x * w, y * w) == one_pass);
  CHECK(fmt::format("{}", run(sum(x * w), sum(y * w))) == "(12, 34)");

  const auto longer = use({3, 4, 5});
  const auto unread = std::get<0>(unzip(zip(x, x + longer)));
  CHECK_ERROR(ShapeError, "[3]", run(sum(unread), sum(longer)));
  CHECK(fmt::format("{}", run(sum(x), sum(longer), acond(x.size() > 2, x + longer, x))) == "(3, 12, [1, 2])");
}
