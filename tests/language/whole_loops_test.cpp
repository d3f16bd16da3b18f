// Loops that become one kernel, or a few: those over cells, rows and independent slices, and those that fit a block.
#include "support/test.hpp"

namespace whole_loops {

using Row = Acc<i64>;
using Matrix = Acc<i64, Dims<2>>;

Matrix matrix(i64 rows, i64 columns) { return use(random_values<i64>(rows * columns, -9, 9), extents(rows, columns)); }

/// The program of each count is right, and makes as many launches as the others.
void check_launches(const std::function<Row(i64 count)>& program, std::uint64_t most, i64 few = 20, i64 many = 41) {
  const auto launches = [&](i64 count) {
    const std::uint64_t before = default_device().statistics().kernels_launched;
    check_against_reference(program(count));
    return default_device().statistics().kernels_launched - before;
  };
  const std::uint64_t made = launches(few);
  if (!runs_kernels() || !is_one_device()) return;
  CHECK(made <= most);
  CHECK(launches(many) == made);
  CHECK(explain(default_device(), program(many)).launches == made);
}

std::string fault_of(const Device& on, const Row& program) {
  return message_of<Error>([&] { static_cast<void>(run(on, program)); });
}

void check_fault(const Row& program) {
  const std::string wanted = fault_of(device("reference"), program);
  CHECK(wanted != "nothing was thrown");
  CHECK(fault_of(default_device(), program) == wanted);
}

TEST_CASE("a loop over cells or tiny rows is one kernel") {
  const Matrix m = matrix(37, 3);
  check_launches(
      [&](i64 count) { return flatten(iterate(count, m, [&](auto i, Matrix x) { return (x * m + i) % 101; })); }, 1);
  const auto turn = [](auto i, std::tuple<Row, Matrix> state) {
    const auto& [v, p] = state;
    const Row moved = stack({slice(v, 1) - slice(v, 2), slice(v, i % 3), sum(matmul(p, v))});
    return std::tuple(Row(moved % 13), Matrix(update(matmul(p, transpose(p)), 1, all, v) % 7));
  };
  const Matrix first = matrix(3, 3);
  check_launches(
      [&](i64 count) {
        return flatten(vmap(m, [&](Row v) { return get<0>(iterate(count, std::tuple(v, first), turn)); }));
      },
      1);
  // Each row takes its own branches, and ends when it will.
  const auto collatz = [](Row v) {
    const auto step = [](Row x) { return acond(x(0) % 2 == 0, Row(x / 2 + iota(3)), Row(3 * x + 1)); };
    return awhile(
        abs(v) + 1, [](Row x) { return x(0) != 1; }, step);
  };
  check_launches([&](i64 rows) { return flatten(vmap(matrix(rows, 3), collatz)); }, 1);
}

TEST_CASE("rows that end at different times update their own places") {
  // A row that has ended would index far outside itself, and divide by zero.
  const auto is_going = [](Row x) { return x(0) > 0; };
  const auto count_down = [&](Row v) {
    return awhile(abs(v), is_going, [](Row x) {
      const Row marked = update(x, cond(x(0) > 0, 1 + x(0) % 2, 99), 60 / x(0));
      return update(marked, range(0, 2), stack({slice(marked, 0) - 1, slice(marked, 2) / slice(x, 0)}));
    });
  };
  check_launches([&](i64 rows) { return flatten(vmap(matrix(rows, 3), count_down)); }, 1);
  for (const i64 width : {6, 70}) {
    const auto in_matrix = [&](Row v) {
      const Matrix m = reshape(v, extents(2, width / 2));
      const Matrix by_row = update(m, cond(v(0) > 0, v(0) % 2, -5), all, slice(m, 0, all) / v(0));
      const auto start = cond(v(0) > 0, v(1) & 1, 999);
      return acond(v(0) > 0, update(flatten(by_row), range(start, start + 2), slice(v, range(2, 4))), v);
    };
    check_against_reference(vmap(matrix(45, width), in_matrix));
  }
  check_fault(flatten(vmap(matrix(40, 3), [&](Row v) {
    return awhile(abs(v) % 4, is_going, [](Row x) { return update(x, x(0), 0) - 1; });
  })));
}

TEST_CASE("a row that is masked out does not read a side that no other row takes") {
  const Matrix m = use(std::vector<i64>{1, 2, -3, -4}, extents(2, 2));
  const auto by_sign = [](Row v) {
    return flatten(vmap(v, [&](auto x) { return acond(the(x) > 0, Row(v * the(x)), Row(v - the(x))); }));
  };
  const auto program = vmap(m, [&](Row v) { return acond(v(0) > 0, by_sign(v), concat(v, v)); });
  CHECK(run(program).to_vector() == std::vector<i64>{1, 2, 2, 4, -3, -4, -3, -4});
}

TEST_CASE("a small step may fold across its rows") {
  for (const auto& size : {std::pair<i64, i64>(24, 24), {3, 50}, {70, 9}, {30, 1}}) {
    const i64 rows = size.first, columns = size.second;
    const Matrix moves = matrix(columns, rows), gains = matrix(80, rows);
    check_against_reference(iterate(80, iota(rows), [&](auto t, Row best) -> Row {
      const auto arrivals = generate(extents(rows, columns), [&](auto to, auto from) { return moves(from, to) * t; });
      return maximum(arrivals + sum(best) % 7, axis<1>) + slice(gains, t, all);
    }));
  }
}

TEST_CASE("a plan follows the extents and the indices that it has unrolled") {
  const auto rotate = compile([](Matrix m, Exp<i64> column) {
    return iterate(9, m, [&](Matrix x) { return (x + slice(slice(x, all, column), all, newaxis)) % 23; });
  });
  for (const auto& [columns, column] : {std::pair<i64, i64>(2, 0), {3, 2}, {2, 1}, {40, 1}, {2, 0}}) {
    const std::vector<i64> numbers = random_values<i64>(33 * columns, 0, 9);
    std::vector<i64> wanted = numbers;
    for (auto row = wanted.begin(); row != wanted.end(); row += columns) {
      for (int round = 0; round != 9; ++round)
        std::for_each(row, row + columns, [added = row[column]](i64& x) { x = (x + added) % 23; });
    }
    CHECK(download(synchronize(rotate(upload(default_device(), numbers, extents(33, columns)), column))).to_vector() ==
          wanted);
  }
}

TEST_CASE("many tiny matrix products share a kernel") {
  const Acc<i64, Dims<3>> many = use(random_values<i64>(i64{1030} * 6, -9, 9), extents(1030, 2, 3));
  const Matrix shared = matrix(3, 3);
  const auto program = vmap(many, [&](Matrix a) { return matmul(matmul(a, shared), transpose(a)) + sum(a); });
  check_against_reference(program);
  CHECK(explain(program).kernels == 1);
  // This total of all rows comes between two products.
  check_against_reference(matmul(matmul(many, shared) % sum(abs(matmul(many, shared))), shared));
}

TEST_CASE("independent iterations run together") {
  const Matrix m = matrix(70, 45);
  const auto windows = [&](i64 count) {
    return flatten(iterate(count, Matrix(m + 1), [&](auto j, Matrix columns) {
      return iterate(9, columns, [&](auto i, Matrix g) {
        return update(g, i + 1, 43 - j, g(i + 1, 43 - j) + sum(slice(m, range(i, i + 2), range(j, j + 3))));
      });
    }));
  };
  check_launches(windows, 2);
  check_launches(
      [&](i64 count) {
        return iterate(count, iota(70),
                       [&](auto i, Row y) { return update(y, i, sum(slice(m, i, all) * slice(m, 0, all))); });
      },
      3);
  const Row ends = cumsum(abs(flatten(m)) % 4);
  const auto ragged = [&](i64 count) {
    return iterate(count, iota(99), [&](auto i, Row y) {
      return update(y, i, y(i) + sum(slice(flatten(m), range(ends(i), ends(i + 1)))));
    });
  };
  check_launches(ragged, 4, 65, 99);
  // Each of these reads what an earlier iteration has written.
  check_against_reference(iterate(40, iota(70), [](auto i, Row y) { return update(y, i + 1, y(i) + y(i + 1)); }));
  check_against_reference(
      iterate(40, m, [](auto i, Matrix u) { return update(u, i, all, slice(u, i, all) + slice(u, 20, all)); }));
}

TEST_CASE("each row goes through all its iterations at once") {
  const auto shrink = [](i64 count) {
    return flatten(vmap(matrix(131, 90), [&](Row first) {
      return iterate(count, first, [](auto i, Row v) {
        return (slice(v, range(0, 89 - i)) + slice(v, range(1, 90 - i)) * maximum(v)) % 19;
      });
    }));
  };
  check_launches(shrink, 3);
  const auto align = [](i64 count) {
    const auto step = [](Row v) {
      return sweepl(roll(v, 1), i64{0}, [](auto left, auto x) { return (left + x) % 5; });
    };
    return flatten(vmap(matrix(131, 90), [&](Row first) {
      return iterate(count, first, [&](Row v) { return acond(v(0) > 1, step(v), Row(v + 1)); });
    }));
  };
  check_launches(align, 3, 8, 11);
}

TEST_CASE("on a GPU, a loop whose steps fit a block is one kernel, and a larger one seldom waits") {
  const auto relax = [](i64 side) {
    const auto in = range(1, side - 1);
    const auto step = [&](auto state) {
      const Matrix& u = get<0>(state);
      return std::tuple(update(u, in, in, (slice(u, range(0, side - 2), in) + slice(u, in, range(2, side))) / 2), u,
                        get<2>(state) + 1);
    };
    const Matrix first = matrix(side, side) * 99;
    return get<0>(awhile(
        std::tuple(first, Matrix(first + 1), unit(0)),
        [](auto s) { return sum(abs(get<0>(s) - get<1>(s))) > 0 && get<2>(s) < 30; }, step));
  };
  check_against_reference(relax(30));
  CHECK(explain(relax(30)).host_syncs == 0);
  // An iteration past the last would divide by zero.
  const Row xs = iota(9000);
  const auto falling = awhile(
      std::tuple(xs, unit(i64{5})), [](auto s) { return get<1>(s) > 0; },
      [](auto s) { return std::tuple(Row(reverse(get<0>(s)) + sum(get<0>(s)) % get<1>(s)), get<1>(s) - 1); });
  check_against_reference(get<0>(falling));
  CHECK(explain(get<0>(falling)).launches >= 16);
}

TEST_CASE("a stencil that updates its own array keeps the border") {
  const auto in = range(2, 39), across = range(1, 44);
  check_against_reference(iterate(3, matrix(40, 45), [&](Matrix u) {
    return update(u, in, across, slice(u, range(0, 37), across) - slice(u, in, range(2, 45)));
  }));
}

TEST_CASE("a loop updates its state in place although the host reads its result") {
  const Matrix m = matrix(70, 30);
  const Row totals = iterate(70, iota(70), [&](auto i, Row y) { return update(y, i, sum(slice(m, i, all))); });
  const Row program = concat(totals, iota(abs(totals(3)) % 5));
  check_against_reference(program);
  if (runs_kernels() && is_one_device()) CHECK(explain(program).text.find("copy of") == std::string::npos);
}

TEST_CASE("a fault in a whole loop has its message") {
  const Matrix m = matrix(70, 30);
  const Row table = iota(19);
  check_fault(flatten(iterate(20, m, [&](auto i, Matrix x) { return x + slice(table, i); })));
  check_fault(flatten(iterate(20, m, [&](auto i, Matrix x) { return reverse(x) + slice(table, i); })));
  check_fault(flatten(iterate(20, m, [&](Matrix x) { return x + slice(table, 19); })));
  check_fault(iterate(75, iota(70), [](auto i, Row y) { return update(y, i, i); }));
  check_fault(iterate(70, iota(70), [&](auto i, Row y) { return update(y, i, sum(slice(m, range(0, i + 2), all))); }));
  check_against_reference(iterate(0, m, [&](Matrix x) { return x + slice(table, 19); }));
  check_against_reference(
      iterate(20, m, [&](auto i, Matrix x) { return acond(i < 0, Matrix(x + sum(table / 0)), Matrix(x + 1)); }));
}

}  // namespace whole_loops

TEST_CASE("a loop makes as many rounds as an extent from the same floating arithmetic has elements") {
  // Each is within a rounding error of a whole number, so two libraries may truncate it differently.
  for (int whole = 9; whole != 30; ++whole) {
    const auto count = cast<i64>(exp(log(Exp<double>(whole))));
    const auto [rounds, steps] = run(iterate(count, fill(3, i64{0}), [](auto xs) { return xs + 1; }), iota(count));
    CHECK(rounds(2) == std::ssize(steps));
  }
}
