// The gradients of loops cost no more than a multiple of the loops themselves.
#include "derivatives/check.hpp"

namespace {

/// Each row is a function of the one before it.
Matrix by_rows(const Matrix& first, i64 rows) {
  return iterate(rows - 1, first,
                 [](auto i, Matrix m) { return update(m, i + 1, all, sin(slice(m, i, all)) * slice(m, i + 1, all)); });
}

/// Each iteration drops the least element.
Vector thinned(const Vector& first, i64 rounds) {
  return iterate(rounds, first, [](Vector v) -> Vector {
    const auto least = the(minimum(v));
    return sin(filter(v, [&](auto x) { return x > least; })) * 1.1;
  });
}

}  // namespace

TEST_CASE("the gradient of a loop that updates slices keeps only those") {
  CHECK_DERIVATIVES(60, by_rows(as_matrix(x, 12), 12));
  // Two updates, the second of which reads the first; slices that grow; and an array that is kept whole.
  CHECK_DERIVATIVES(
      49, get<0>(iterate(6, std::tuple(as_matrix(x, 7), Vector(slice(x, range(0, 7)))), [](auto i, auto state) {
        auto [m, v] = state;
        m = update(m, i, range(0, i + 1), slice(m, i, range(0, i + 1)) * cos(slice(v, range(0, i + 1))));
        m = update(m, i + 1, i, m(i, i) * m(i + 1, i));
        return std::tuple(m, Vector(v * slice(m, i + 1, all)));
      })));
  const auto costs = [](i64 rows) {
    const Report report =
        explain(grad(as_matrix(generic(rows * 400), rows), [&](Matrix m) { return sum(by_rows(m, rows)); }));
    return std::pair(report.bytes_moved, report.temporary_bytes);
  };
  CHECK(costs(1000).first <= 11 * costs(100).first);
  CHECK(costs(1000).second <= 11 * costs(100).second);
}

TEST_CASE("the gradient of a loop whose extents change makes a few times its iterations") {
  CHECK_DERIVATIVES(12, thinned(x, 7));
  if (!runs_kernels() || !is_one_device() || default_device().kind() == DeviceKind::cpu) return;
  const auto launches = [](i64 rounds) {
    const std::uint64_t before = default_device().statistics().kernels_launched;
    static_cast<void>(run(grad(generic(50), [&](Vector x) { return sum(thinned(x, rounds)); })));
    return default_device().statistics().kernels_launched - before;
  };
  CHECK(launches(40) <= 5 * launches(10));
}

TEST_CASE("the cells of a scalar loop may make very different numbers of iterations") {
  const auto ragged = [](const Vector& x, auto step) {
    const Matrix m = as_matrix(x, 6);
    return generate(m.extents(), [&](auto i, auto j) {
      return for_loop(0, cond(i == 2 && j == 1, 300, cond(i == j, 25, j % 2)), m(i, j),
                      [&](auto k, auto total) { return step(total, m(j, k % 6)); });
    });
  };
  CHECK_DERIVATIVES(36, ragged(x, [](auto total, auto term) { return total + sin(term); }));
  CHECK_DERIVATIVES(36, ragged(x, [](auto total, auto term) { return 0.9 * sin(total) + term; }));
}
