// Shows how the time and the memory of the gradients of loops grow with ten times the job, on the default device.
// Usage: weft_loop_gradients [WORD]
#include <weft/autodiff.hpp>
#include <weft/weft.hpp>

#include "timing.hpp"

namespace {

using namespace weft;
using Vector = Acc<double>;
using Matrix = Acc<double, Dims<2>>;

Vector input(std::int64_t count) {
  return use(synchronize(launch(generate(count, [](auto i) { return sin(cast<double>(i)); }))));
}

Vector by_rows(std::int64_t rows) {
  const auto next_row = [](auto i, const Matrix& m) {
    return update(m, i + 1, all, sin(slice(m, i, all)) * slice(m, i + 1, all));
  };
  return flatten(grad(Matrix(reshape(input(rows * 500), extents(rows, 500))),
                      [&](const Matrix& first) { return sum(iterate(rows - 1, first, next_row)); }));
}

Vector by_cells(std::int64_t rows) {
  const auto next_row = [](auto i, const Matrix& m) {
    const Matrix filled = iterate(99, m, [&](auto j, const Matrix& w) {
      return update(w, i + 1, j + 1, sin(w(i, j + 1)) * w(i + 1, j) + w(i + 1, j + 1));
    });
    return acond(i % 8 == 7, m, filled);
  };
  return flatten(grad(Matrix(reshape(input(rows * 100), extents(rows, 100))),
                      [&](const Matrix& first) { return sum(iterate(rows - 1, first, next_row)); }));
}

/// One row makes as many rounds as there are rows, and the others a few.
Vector ragged_rows(std::int64_t rows) {
  const auto counts = generate(rows, [&](auto i) { return cond(i == 7, rows, i % 8); });
  const auto of_row = [](const Vector& row, const auto& count) {
    return iterate(the(count), row, [&](const Vector& y) -> Vector { return 0.9 * sin(y) + roll(row, 1); });
  };
  return flatten(grad(Matrix(reshape(input(rows * 16), extents(rows, 16))),
                      [&](const Matrix& x) { return sum(vmap(x, counts, of_row)); }));
}

/// One cell makes as many rounds as there are cells, and the others a few.
Vector ragged(std::int64_t cells, auto step) {
  return grad(input(cells), [&](const Vector& x) {
    return sum(generate(cells, [&](auto i) {
      return for_loop(0, cond(i == 7, cells, i % 8), x(i), [&](auto k, auto state) { return step(state, x(k)); });
    }));
  });
}

Vector ragged_sum(std::int64_t cells) {
  return ragged(cells, [](auto total, auto term) { return total + sin(term); });
}

Vector ragged_recurrence(std::int64_t cells) {
  return ragged(cells, [](auto state, auto term) { return sin(state) + term; });
}

Vector ragged_nest(std::int64_t cells) {
  return ragged(cells, [](auto state, auto term) {
    return for_loop(3, state, [&](auto /*round*/, auto y) { return 0.9 * sin(y) + term; });
  });
}

/// Each round drops the least element.
Vector thinning(std::int64_t rounds) {
  const auto round = [](const Vector& v) -> Vector {
    const auto least = the(minimum(v));
    const Vector kept = filter(v, [&](auto x) { return x > least; });
    return kept + 0.001 * sin(kept);
  };
  return grad(input(5000), [&](const Vector& x) { return sum(iterate(rounds, x, round)); });
}

struct Cost {
  double seconds, bytes;
};

Cost cost_of(const Vector& program) {
  Device device = default_device();
  device.trim();
  const auto repeatedly = [&](int times) {
    while (times-- != 0) release(synchronize(launch(program)));
  };
  const double seconds = measure({Contestant{"", repeatedly, nullptr}}).front().low;
  return {seconds, static_cast<double>(device.statistics().peak_bytes_in_use)};
}

}  // namespace

int main(int argc, char** argv) try {
  const auto row = [&](std::string_view name, Vector (*gradient)(std::int64_t), std::int64_t size) {
    if (argc > 1 && name.find(argv[1]) == std::string_view::npos) return;
    const Cost usual = cost_of(gradient(size));
    const Cost large = cost_of(gradient(10 * size));
    fmt::print("| {} | {} | {:.3g} | {:.1f} | {:.1f} |\n", name, size, 1e3 * usual.seconds,
               large.seconds / usual.seconds, large.bytes / usual.bytes);
  };
  fmt::print("| The gradient of | n | ms | Growth in time | Growth in memory |\n|---|--:|--:|--:|--:|\n");
  row("A loop that updates each of n rows of 500", by_rows, 500);
  row("Nested loops that update each cell of n rows of 100, and skip some rows", by_cells, 500);
  row("A `vmap` of n rows of 16, one of which makes n rounds", ragged_rows, 2000);
  row("A scalar sum of n terms in one of n cells", ragged_sum, 10'000);
  row("The same with a recurrence", ragged_recurrence, 10'000);
  row("The same with an inner loop", ragged_nest, 10'000);
  row("n rounds of a `filter` of 5,000 elements", thinning, 100);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
