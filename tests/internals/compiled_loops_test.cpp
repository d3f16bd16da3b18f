// A CPU's loops over arrays, which run as one compiled function, do what the walk of their steps does.
#include "internals/graphs.hpp"
#include "weft/core/tunings.hpp"

namespace {

using Matrix = Acc<i64, Dims<2>>;

Matrix matrix(i64 rows, i64 columns) { return use(random_values<i64>(rows * columns, -9, 9), extents(rows, columns)); }

template <class Program>
void check_on_cpu(const Program& program) {
  CHECK(first_difference(run(device("cpu"), program), run(device("reference"), program)) == -1);
}

Matrix relaxed(const Matrix& start) {
  return iterate(start.extent(0) - 1, start, [](auto i, Matrix rows) {
    return iterate(rows.extent(1) - 1, rows, [&](auto j, Matrix u) {
      return update(u, i + 1, j + 1, cond(u(i, j) > 0, u(i, j + 1), u(i + 1, j)) + u(i + 1, j + 1) % 7);
    });
  });
}

}  // namespace

TEST_CASE("a loop's launches and memory do not grow with its count, and explain knows the launches") {
  const Device cpu = device("cpu");
  const auto launches = [&](i64 side) {
    const Matrix program = relaxed(matrix(side, side));
    const std::uint64_t before = cpu.statistics().kernels_launched;
    check_on_cpu(program);
    const std::uint64_t made = cpu.statistics().kernels_launched - before;
    CHECK(explain(cpu, program).launches == made);
    CHECK(explain(cpu, program).text.find("as one compiled function") != std::string::npos);
    return made;
  };
  CHECK(launches(70) == launches(120));
  const Matrix start = matrix(20, 20);
  const auto peak = [&](i64 sweeps) {
    static_cast<void>(run(cpu, iterate(sweeps, start, relaxed)));
    return cpu.statistics().peak_bytes_in_use;
  };
  const std::size_t few = peak(4);
  CHECK(peak(400) == few);
  CHECK(explain(cpu, relaxed(matrix(3, 3))).text.find("compiled function") == std::string::npos);
}

TEST_CASE("a compiled loop changes no array that anything else holds") {
  const Device cpu = device("cpu");
  const std::vector<i64> numbers = random_values<i64>(100, -9, 9);
  const Buffer<i64> kept = upload(cpu, numbers);
  // The states start as one array, take each other's places, and one is a view of another.
  const auto program = [](const Acc<i64>& xs) {
    const auto [a, b, c] = iterate(99, std::tuple(xs, xs, slice(xs, range(0, 50))), [](auto i, auto state) {
      const auto& [now, before, part] = state;
      return std::tuple(update(before, i, now(i + 1) + part(i / 2)), now, slice(now, range(i % 50, i % 50 + 50)));
    });
    return concat({a, b, c});
  };
  CHECK(first_difference(run(cpu, program(use(kept))), run(device("reference"), program(use(numbers)))) == -1);
  CHECK(run(cpu, use(kept)).to_vector() == numbers);
}

TEST_CASE("a compiled loop takes extents that change, branches, filters, scans and steps of any size") {
  const Acc<i64> xs = use(random_values<i64>(9000, 0, 999));
  check_on_cpu(iterate(90, xs, [](auto i, Acc<i64> rest) {
    const Acc<i64> kept = filter(rest, [&](auto x) { return x % 89 != i; });
    return acond(kept(0) % 2 == 0, concat(slice(kept, range(60, kept.size())), slice(cumsum(kept) % 1000, range(0, 3))),
                 reverse(kept));
  }));
  check_on_cpu(awhile(
      matrix(5, 7), [](Matrix m) { return log(cast<double>(m(0, 0) + 10)) < 5; },
      [](Matrix m) { return update(transpose(m), 0, 0, m(0, 0) + 1); }));
  check_on_cpu(get<1>(unfold(70, matrix(90, 9), [](auto i, Matrix m) {
    const auto window = slice(m, range(i, i + 3), range(i % 4, 9));
    const Matrix smooth = iterate(i % 5, m, [](Matrix u) {
      return stencil(u, boundary::clamp, [](auto s) { return (s(0, 1) + s(-1, 0)) % 11; });
    });
    return std::tuple(smooth, sum(window) + maximum(sum(reshape(window, extents(9 - i % 4, 3)), axis<1>)));
  })));
}

TEST_CASE("a fault in a compiled loop has its message, and the device stays usable") {
  const Device cpu = device("cpu");
  const Acc<i64> xs = use(random_values<i64>(80, 1, 9));
  const auto check_fault = [&](const auto& program) {
    const auto message = [&](const Device& on) {
      try {
        static_cast<void>(run(on, program));
      } catch (const Error& error) {
        return std::string(error.what());
      }
      return std::string("no fault on ") + on.name();
    };
    CHECK(message(cpu) == message(device("reference")));
  };
  check_fault(iterate(100, xs, [](auto i, Acc<i64> v) { return update(v, i, i); }));
  check_fault(iterate(80, xs, [](auto i, Acc<i64> v) { return update(v, i, v(i + 1)); }));
  check_fault(iterate(100, xs, [](auto i, Acc<i64> v) { return v + fill(70 - i, i64{1}).size() + sum(iota(70 - i)); }));
  // After the fault, this test would hold for ever.
  check_fault(awhile(
      iota(80), [](Acc<i64> v) { return v(0) != 500; },
      [](Acc<i64> v) { return map(v, [&](auto x) { return x + 1 + 0 / (v(0) - 90); }); }));
  check_on_cpu(relaxed(matrix(70, 70)));
}
