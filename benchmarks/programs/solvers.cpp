// Batches of small problems, factorisations, a sparse product and clustering.
#include "programs/setting.hpp"

namespace whole {
namespace {

using Doubles = Acc<double, Dims<2>>;

/// American puts, each on a binomial lattice of its own.
Job vmap_lattice(Setting& s) {
  const Index count = s.size(4096, 5), levels = s.size(1024, 20);
  const Vector price = s.input_within(50, 150, 2 * levels + 1);
  const auto value = [&](auto strike) {
    const auto exercised = [&](auto level) {
      return strike - slice(price, range(levels - level, levels + level + 1, 2));
    };
    const auto back = [&](auto round, Vector v) {
      const auto level = levels - 1 - round;
      return max(0.4997F * slice(v, range(0, level + 1)) + 0.5002F * slice(v, range(1, level + 2)), exercised(level));
    };
    return slice(iterate(levels, max(exercised(levels), 0.F), back), 0);
  };
  return s.job(lattices_in_blocks(count, levels), vmap(s.input_within(80, 120, count), value));
}

/// Runge-Kutta steps of many Lorenz systems. The expert gives each a thread, at 48 instructions a step.
Job vmap_lorenz(Setting& s) {
  const Index count = s.size(1 << 20, 40), steps = s.size(200, 10);
  const auto slope = [](Vector v) -> Vector {
    const auto x = slice(v, 0), y = slice(v, 1), z = slice(v, 2);
    return stack({10 * (y - x), x * (28 - z) - y, x * y - 2.667F * z});
  };
  const auto step = [&](Vector y) -> Vector {
    constexpr float dt = 0.005F;
    const Vector a = slope(y), b = slope(y + dt / 2 * a), c = slope(y + dt / 2 * b), d = slope(y + dt * c);
    return y + dt / 6 * (a + 2 * b + 2 * c + d);
  };
  return s.job({times(24, count), 1, in_float(times(96, count, steps))},
               vmap(s.input(count, 3), [&](Vector start) { return iterate(steps, start, step); }));
}

Job iterate_of_map(Setting& s) {
  const Index count = s.size(1 << 24, 100), steps = s.size(200, 10);
  const Vector rate = s.input_within(2.5F, 3.2F, count);
  const Vector last = iterate(steps, s.input_within(0.1F, 0.9F, count), [&](Vector x) { return rate * x * (1 - x); });
  return s.job({times(12, count), 1, in_float(times(4, count, steps))}, last);
}

/// The expert takes panels of 64 columns, at half the peak rate, and half a microsecond for each column.
Job cholesky(Setting& s) {
  const Index n = s.size(4096, 20);
  const Doubles noise = s.input<double>(n, n);
  const Doubles definite = use(launch(s.device, generate(noise.extents(), [&](auto i, auto j) {
                                        return noise(i, j) + noise(j, i) + cond(i == j, times(2, n), 0.0);
                                      })));
  const auto step = [&](auto k, Doubles a) {
    const auto rest = range(k + 1, n);
    a = update(a, range(k, n), k, slice(a, range(k, n), k) / sqrt(a(k, k)));
    const auto column = slice(a, rest, k);
    return update(a, rest, rest, slice(a, rest, rest) - slice(column, all, newaxis) * column);
  };
  return s.job({times(16, n, n), times(3, n) / 64, in_float(times(2, n, n, n) / 3) + times(0.5, n)},
               iterate(n, definite, step));
}

Job lu_pivoted(Setting& s) {
  const Index n = s.size(4096, 20);
  const auto step = [&](auto k, Doubles a) {
    const auto p = k + the(argmax(abs(slice(a, range(k, n), k))));
    a = update(update(a, k, all, slice(a, p, all)), p, all, slice(a, k, all));
    const auto rest = range(k + 1, n);
    a = update(a, rest, k, slice(a, rest, k) / a(k, k));
    return update(a, rest, rest, slice(a, rest, rest) - slice(slice(a, rest, k), all, newaxis) * slice(a, k, rest));
  };
  return s.job(blocked_lu(n), iterate(n - 1, s.input<double>(n, n), step));
}

/// Even an expert pays one pass through L1 for each scattered read.
Job spmv(Setting& s) {
  const Index n = s.size(1 << 21, 50), entries = 32 * n;
  std::vector<int> starts;
  for (Index row = 0; row <= n; ++row) starts.push_back(static_cast<int>(32 * row - (row % n == 0 ? 0 : row * 7 % 23)));
  const Acc<int> at = s.input_within<int>(0, static_cast<float>(n - 1), entries);
  const Vector values = s.input(entries), x = s.input(n);
  return s.job({times(8, entries) + times(12, n), 1,
                times(entries) / times(gpu_model::multiprocessors, h100::cycles_a_microsecond)},
               fold_seg(values * gather(x, at), offsets(use(upload(s.device, starts))), 0.F, std::plus{}));
}

Job kmeans(Setting& s) {
  const Index n = s.size(1 << 20, 200), d = s.size(32, 8), k = s.size(64, 4), rounds = s.size(10, 2);
  const Matrix points = s.input(n, d);
  const auto step = [&](Matrix centres) {
    const auto nearest = argmin(sum(pow(slice(points, all, newaxis, all) - centres, 2), axis<2>), axis<1>);
    const auto totals = permute(
        points, fill(extents(k, d), 0.F), [&](auto i, auto j) { return index(nearest(i), j); }, std::plus{});
    return totals / slice(cast<float>(max(histogram(nearest, k), 1)), all, newaxis);
  };
  return s.job({times(4, rounds, n, d), times(2, rounds), in_float(times(2, rounds, n, k, d))},
               iterate(rounds, Matrix(slice(points, range(0, k), all)), step));
}

}  // namespace

std::vector<Program> solvers() {
  return {{"vmap_lattice", vmap_lattice},
          {"vmap_lorenz", vmap_lorenz},
          {"iterate_of_map", iterate_of_map},
          {"spmv_32_a_row", spmv, {.integer_bytes = 4, .bound = 1 << 12}},
          {"kmeans_32d_64_10", kmeans, {.integer_bytes = 8, .bound = 64}},
          {"cholesky_4096", cholesky},
          {"lu_pivoted_4096", lu_pivoted, {.integer_bytes = 8, .bound = 1}}};
}

}  // namespace whole
