// Programs whose cost lies between their kernels: loops on the host, and tests of data that is on the device.
#include "programs/setting.hpp"

namespace whole {
namespace {

/// Each step of heat diffusion is a plain `launch`.
Job launch_loop(Setting& s) {
  const Index n = s.size(1024, 12), steps = s.size(100, 6);
  const auto diffuse = [steps, device = s.device, start = s.input(n, n)] {
    const auto step = [&](const Matrix& plate) {
      return launch(device, stencil(plate, boundary::clamp,
                                    [](auto v) { return 0.2F * (v(0, 0) + v(-1, 0) + v(1, 0) + v(0, -1) + v(0, 1)); }));
    };
    auto plate = step(start);
    for (Index k = 1; k != steps; ++k) plate = step(use(plate));
    return plate;
  };
  return {[diffuse] { discard(diffuse()); },
          [diffuse] { return values_of(diffuse()); },
          {},
          {times(8, steps, n, n), times(steps)}};
}

/// The host finds a median by bisection, with a plain `run` for each count.
Job run_loop(Setting& s) {
  const Index n = s.size(1 << 20, 500), steps = s.size(20, 8);
  const auto bisect = [n, steps, device = s.device, x = s.input_within(0, 1, n)] {
    float low = 0, high = 1;
    for (Index k = 0; k != steps; ++k) {
      const float middle = (low + high) / 2;
      (run(device, sum(cast<int>(x < middle))).value() < n / 2 ? low : high) = middle;
    }
    return std::vector<double>{low, high};
  };
  return {bisect, bisect, {}, {times(4, steps, n), times(steps), 0, times(steps)}};
}

/// A state grows, and is scaled down whenever it passes a limit. The expert's second kernel reads the test itself.
Job acond_rescale(Setting& s) {
  const Index n = s.size(1 << 16, 300), steps = s.size(50, 12);
  const Vector rate = s.input_within(1, 2, n);
  const auto step = [&](Vector x) {
    const Vector grown = rate * x;
    const auto largest = the(maximum(abs(grown)));
    return acond(largest > 100, Vector(grown / largest), grown);
  };
  return s.job({times(12, steps, n), times(2, steps)}, iterate(steps, s.input(n), step));
}

/// Conjugate gradients on a five-point matrix in compressed rows. No error is below the tolerance, so every round is
/// made, whatever the data.
Job cg_csr(Setting& s) {
  using Doubles = Acc<double>;
  constexpr double tolerance = 0;
  const auto side = static_cast<int>(s.size(1024, 12)), n = side * side, rounds = static_cast<int>(s.size(100, 10));
  std::vector<int> starts{0}, columns;
  std::vector<double> entries;
  for (int row = 0; row != n; ++row) {
    for (const int column : {row - side, row - 1, row, row + 1, row + side}) {
      if (column < 0 || column >= n) continue;
      columns.push_back(column);
      entries.push_back(column == row ? 4.5 : -1);
    }
    starts.push_back(static_cast<int>(columns.size()));
  }
  const auto rows = use(upload(s.device, starts)), at = use(upload(s.device, columns));
  const auto values = use(upload(s.device, entries));
  const auto step = [&](auto state) {
    const auto [x, r, p, error, round] = state;
    const Doubles q = fold_seg(values * gather(p, at), offsets(rows), 0.0, std::plus{});
    const auto length = error / sum(p * q);
    const Doubles next = r - length * q;
    const auto next_error = sum(next * next);
    return std::tuple(Doubles(x + length * p), next, Doubles(next + next_error / error * p), next_error, round + 1);
  };
  const auto goes_on = [&](auto state) {
    return !(abs(std::get<3>(state)) < tolerance) && std::get<4>(state) < rounds;
  };
  const Doubles b = s.input<double>(n);
  // It has a launch of its own, which really runs in the model. Otherwise it would join the sum, which does not.
  const auto first_round = use(synchronize(launch(s.device, unit(0))));
  return s.job({times(152, rounds, n), times(4, rounds), 0, 1},
               std::get<0>(awhile(std::tuple(Doubles(b * 0), b, b, sum(b * b), first_round), goes_on, step)));
}

/// Breadth-first search of a square grid. The expert takes a kernel of two microseconds and a wait for each level.
Job bfs_grid(Setting& s) {
  const auto side = static_cast<int>(s.size(64, 7)), n = side * side;
  std::vector<int> starts{0}, ends;
  for (int v = 0; v != n; ++v) {
    for (const int w : {v - side, v - 1, v + 1, v + side})
      if (w >= 0 && w < n && (w / side == v / side || w % side == v % side)) ends.push_back(w);
    starts.push_back(static_cast<int>(ends.size()));
  }
  const auto first = use(upload(s.device, starts)), to = use(upload(s.device, ends));
  const auto step = [&](std::tuple<Acc<int>, Acc<int>, Acc<int, Extents<>>> state) {
    const Acc<int>& depth = std::get<0>(state);
    const auto near = expand(
        std::get<1>(state), [&](auto v) { return first(v + 1) - first(v); },
        [&](auto v, auto k) { return to(cast<Index>(first(v)) + k); });
    const auto fresh = unique(sort(filter(near, [&](auto w) { return depth(w) < 0; })));
    const auto level = std::get<2>(state);
    return std::tuple(scatter(fill(fresh.size(), the(level)), fresh, depth), fresh, level + 1);
  };
  const Acc<int> unseen = generate(n, [](auto v) { return cond(v == 0, 0, -1); });
  const auto last = awhile(
      std::tuple(unseen, Acc<int>(fill(1, 0)), unit(1)), [](auto state) { return std::get<1>(state).size() > 0; },
      step);
  const double levels = 2 * side - 1;
  return s.job({times(28, n), levels, 2 * levels, levels}, std::get<0>(last));
}

}  // namespace

std::vector<Program> control() {
  return {{"launch_loop", launch_loop},
          {"run_loop", run_loop},
          {"acond_rescale", acond_rescale, {Running::all}},
          {"cg_csr_1m_100", cg_csr, {Running::single_blocks, 4, 1 << 20}},
          {"bfs_grid_frontier", bfs_grid, {Running::all}}};
}

}  // namespace whole
