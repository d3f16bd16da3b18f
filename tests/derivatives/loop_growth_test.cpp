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

/// Each cell is a function of two before it and of a cost, unless its row is skipped.
Matrix by_cells(const Matrix& costs, i64 rows) {
  return iterate(rows - 1, Matrix(cos(costs)), [&](auto i, Matrix m) {
    const Matrix filled = iterate(m.extent(1) - 1, m, [&](auto j, Matrix w) {
      return update(w, i + 1, j + 1, sin(w(i, j) * w(i + 1, j)) + costs(i, j));
    });
    return acond(i % 4 == 2, m, filled);
  });
}

/// The bytes that the simulator's threads ask for.
std::uint64_t traffic_of(const Vector& program) {
  const std::uint64_t before = default_device().statistics().traffic.requested_bytes;
  static_cast<void>(run(program));
  return default_device().statistics().traffic.requested_bytes - before;
}

bool counts_traffic() { return is_one_device() && default_device().kind() == DeviceKind::simulator; }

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

TEST_CASE("the gradient of nested loops and branches that update slices keeps only those") {
  CHECK_DERIVATIVES(12, by_cells(as_matrix(x, 4), 4));
  // The last iteration's places would be out of range, and each of the others is updated twice.
  CHECK_DERIVATIVES(8, iterate(4, x, [](auto i, Vector v) {
                      const auto step = [&](auto j, Vector w) {
                        return update(w, 2 * i + 2 + j / 2, sin(w(2 * i + j)) * w(2 * i + 2));
                      };
                      return acond(i < 3, iterate(3, v, step), v);
                    }));
  if (!runs_kernels()) {
    // The inner loops run even where their array is not chosen, for the sake of their total.
    using State = std::tuple<Vector, Number>;
    const auto round = [](auto i, const State& state) {
      const State inner = iterate(2, state, [&](auto j, const State& outer) {
        return iterate(2, outer, [&](const State& now) {
          const Vector& v = get<0>(now);
          const auto at = 2 * i + j;
          return State(update(v, at + 1, sin(v(at) * v(at + 1))), get<1>(now) + v(at) * v(at + 1));
        });
      });
      return State(acond(i % 2 == 0, get<0>(inner), get<0>(state)), get<1>(inner));
    };
    CHECK_DERIVATIVES(12, get<1>(iterate(3, State(x, sum(x)), round)));
    // An inner loop that only hands an array on leaves nothing to log.
    const auto hands_on = [](const State& state) {
      return iterate(2, state,
                     [](const State& now) { return State(get<0>(now), get<1>(now) + sum(sin(get<0>(now)))); });
    };
    CHECK_DERIVATIVES(3, get<1>(iterate(3, State(x, sum(x)),
                                        [&](auto i, const State& state) { return iterate(i, state, hands_on); })));
  }
  if (!counts_traffic()) return;
  const auto report = [](i64 rows) {
    return explain(grad(as_matrix(generic(rows * 4), rows), [&](Matrix m) { return sum(by_cells(m, rows)); }));
  };
  CHECK(report(10'000).temporary_bytes <= 8 * 10'000 * 4 * sizeof(double));
}

TEST_CASE("the gradient of nested branches runs each a few times") {
  const auto nest = [](const Vector& x, int depth) {
    std::vector<Vector> inputs{x};
    while (std::ssize(inputs) != depth) inputs.emplace_back(sin(inputs.back()));
    Vector y = x;
    for (int k = depth; k-- > 0;) {
      const Vector& input = inputs[static_cast<std::size_t>(k)];
      // The host knows the outer tests. The nest ends at level 8, past which the slices would fault.
      y = acond(k < 2 ? Exp<bool>(x.size() > k) : Exp<bool>(input(0) + 9.5 > k * k / 6),
                cos(y) * input + slice(x, k < 8 ? 0 : -1), input);
    }
    return y;
  };
  check_first_order(generic(3), [&](Vector x) { return nest(x, 14); });
  const auto kernels = [&](int depth) {
    return explain(grad(generic(3), [&](Vector x) { return sum(nest(x, depth)); })).kernels;
  };
  CHECK(kernels(40) <= 5 * kernels(10));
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

TEST_CASE("the rows of a vmap cost their own iterations in a gradient") {
  const auto of_row = [](const Vector& row, const auto& count) {
    return iterate(the(count), row, [&](Vector y) -> Vector { return 0.9 * sin(y) + roll(row, 1); });
  };
  const auto counts = [](i64 rows, i64 longest) {
    return generate(rows, [=](auto i) { return cond(i == 2, longest, cond(i == 9, longest / 3, i % 3)); });
  };
  const auto of_rows = [&](i64 rows, i64 longest) -> Function {
    return [=](const Vector& x) -> Vector { return flatten(vmap(as_matrix(x, rows), counts(rows, longest), of_row)); };
  };
  const auto gradient = [&](i64 rows, i64 longest) {
    return grad(generic(2 * rows), [&](const Vector& x) { return sum(of_rows(rows, longest)(x)); });
  };
  const auto gradients = [&](i64 rows, i64 longest) -> Vector {
    const auto of_one = [&](const Vector& row, const auto& count) {
      return grad(row, [&](const Vector& x) { return sum(of_row(x, count)); });
    };
    return flatten(vmap(as_matrix(generic(2 * rows), rows), counts(rows, longest), of_one));
  };
  // The longer count makes three groups.
  const i64 longest = runs_kernels() ? 20 : 70;
  check_first_order(generic(80), of_rows(40, longest));
  CHECK(run(maximum(abs(gradients(40, longest) - gradient(40, longest)))).value() < 1e-12);
  if (!counts_traffic()) return;
  CHECK(traffic_of(gradient(300, 20)) <= 3 * traffic_of(gradient(300, 2)));
  CHECK(traffic_of(gradients(300, 20)) <= 3 * traffic_of(gradients(300, 2)));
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
  if (!counts_traffic()) return;
  const auto with_inner_loop = [](i64 cells) {
    return [=](const Vector& x) -> Vector {
      return generate(cells, [&](auto i) {
        return for_loop(0, cond(i == 7, cells, i % 2), x(i), [&](auto k, auto total) {
          return total + for_loop(2, x(k), [](auto, auto y) { return sin(y); });
        });
      });
    };
  };
  check_first_order(generic(40), with_inner_loop(40));
  const auto traffic = [&](i64 cells) {
    return traffic_of(grad(generic(cells), [&](Vector x) { return sum(with_inner_loop(cells)(x)); }));
  };
  CHECK(traffic(400) <= 15 * traffic(40));
}
