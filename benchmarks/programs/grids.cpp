// Stencils, sweeps, selection and counting.
#include "programs/setting.hpp"
#include "tiled_programs.hpp"

namespace whole {
namespace {

Job harris(Setting& s) {
  const Index n = s.size(8192, 36);
  const Matrix image = s.input(n, n);
  const Matrix x = stencil(image, boundary::clamp, [](auto v) {
    return (v(-1, 1) - v(-1, -1) + 2 * (v(0, 1) - v(0, -1)) + v(1, 1) - v(1, -1)) / 12;
  });
  const Matrix y = stencil(image, boundary::clamp, [](auto v) {
    return (v(1, -1) - v(-1, -1) + 2 * (v(1, 0) - v(-1, 0)) + v(1, 1) - v(-1, 1)) / 12;
  });
  const Matrix xx = tiled::box_sum(x * x), yy = tiled::box_sum(y * y), xy = tiled::box_sum(x * y);
  return s.job({times(8, n, n)}, Matrix(xx * yy - xy * xy - 0.04F * pow(xx + yy, 2)));
}

using Fields = std::tuple<Matrix, Matrix, Matrix>;

/// Steps of Maxwell's equations in two dimensions. The expert makes one pass for every four.
template <class Step>
Job maxwell(Setting& s, Index n, Step step) {
  const Index steps = s.size(100, 4);
  const Fields start{s.input(n, n), s.input(n, n), s.input(n, n)};
  return s.job({times(6, steps, n, n), times(steps) / 4}, std::get<2>(iterate(steps, start, step)));
}

Job fdtd(Setting& s, Index n) {
  const auto rise = [](const Matrix& x, int i, int j) -> Matrix {
    return stencil(x, boundary::wrap, [&](auto v) { return v(i, j) - v(0, 0); });
  };
  return maxwell(s, n, [&](Fields fields) {
    auto [ex, ey, hz] = fields;
    ey = ey + 0.5F * rise(hz, -1, 0);
    ex = ex + 0.5F * rise(hz, 0, -1);
    return Fields(ex, ey, hz - 0.7F * (rise(ex, 0, 1) + rise(ey, 1, 0)));
  });
}

Job fdtd_by_slices(Setting& s) {
  const Index n = s.size(4096, 20);
  return maxwell(s, n, [&](auto t, Fields fields) {
    auto [ex, ey, hz] = fields;
    const auto low = range(0, n - 1), high = range(1, n);
    ey = update(ey, 0, all, cast<float>(t));
    ey = update(ey, high, all, slice(ey, high, all) - 0.5F * (slice(hz, high, all) - slice(hz, low, all)));
    ex = update(ex, all, high, slice(ex, all, high) - 0.5F * (slice(hz, all, high) - slice(hz, all, low)));
    hz = update(hz, low, low,
                slice(hz, low, low) -
                    0.7F * (slice(ex, low, high) - slice(ex, low, low) + slice(ey, high, low) - slice(ey, low, low)));
    return Fields(ex, ey, hz);
  });
}

/// The expert makes this linear recurrence a scan.
Job sweep_one_line(Setting& s) {
  const Index n = s.size(1 << 20, 300);
  return s.job({times(8, n)}, sweepl(s.input(n), 0.F, [](auto average, auto x) { return 0.9F * average + 0.1F * x; }));
}

/// A tridiagonal solve in each row. The expert gives each a block, for cyclic reduction.
Job thomas(Setting& s) {
  const Index n = s.size(4096, 24);
  const Matrix diffusivity = s.input_within(0.5F, 1.5F, n, n), sources = s.input(n, n);
  const auto eliminate = [](auto before, auto row) {
    const auto [r, rhs] = row;
    const auto m = 1 / (1 + 2 * r + r * get<0>(before));
    return tuple(-r * m, (rhs + r * get<1>(before)) * m);
  };
  const auto reduced = sweepl(zip(diffusivity, sources), std::tuple(0.F, 0.F), eliminate);
  return s.job({times(12, n, n)},
               sweepr(reduced, 0.F, [](auto next, auto row) { return get<1>(row) - get<0>(row) * next; }));
}

Job top_100(Setting& s) {
  const Index n = s.size(1 << 26, 3000);
  return s.job({times(4, n), 3}, std::get<0>(top_k(s.input(n), s.size(100, 5))));
}

Job histogram_16384(Setting& s) {
  constexpr int bins = 16384;
  const Index n = s.size(1 << 26, 3000);
  return s.job({times(4, n), 2}, histogram(cast<int>(s.input_within(0, 2, n) * (bins / 2.F)), bins));
}

}  // namespace

std::vector<Program> grids() {
  return {{"top_100_of_64m", top_100, {.integer_bytes = 8, .bound = 1000}},
          {"histogram_16384", histogram_16384},
          {"harris", harris},
          {"fdtd_4096", [](Setting& s) { return fdtd(s, s.size(4096, 20)); }},
          {"fdtd_512", [](Setting& s) { return fdtd(s, s.size(512, 9)); }},
          {"fdtd_by_slices", fdtd_by_slices},
          {"sweep_one_line", sweep_one_line},
          {"thomas_4096_rows", thomas}};
}

}  // namespace whole
