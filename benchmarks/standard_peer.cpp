// Each workload by the standard algorithms under par_unseq, over oneTBB.
#include <array>
#include <execution>
#include <numeric>

#include "host_peer.hpp"

namespace {

using Index = std::int64_t;
using std::execution::par_unseq;

/// The standard algorithms run in parallel only over what is in memory.
template <class F>
Index each(Index count, F f) {
  static std::vector<int> numbers;
  while (std::ssize(numbers) < count) numbers.push_back(static_cast<int>(numbers.size()));
  std::for_each(par_unseq, numbers.begin(), numbers.begin() + count, f);
  return count;
}

Index stats(const HostArrays& a) {
  const Stats all = std::transform_reduce(par_unseq, a.input(0), a.input(0) + a.size, Stats{}, StatsOf{}, StatsOf{});
  return std::ranges::copy(std::array{all.least, all.most, all.sum, all.squares}, a.out).out - a.out;
}

Index column_sums(const HostArrays& a) {
  const Index band = std::min<Index>(a.columns, 1024);
  return band * each(a.columns / band, [&](Index k) {
           float* const sums = a.out + k * band;
           std::fill_n(sums, band, 0.F);
           for (Index row = 0; row != a.rows; ++row)
             std::transform(std::execution::unseq, sums, sums + band, a.input(0) + row * a.columns + k * band, sums,
                            std::plus{});
         });
}

void softmax_row(const float* x, float* out, Index columns) {
  using std::execution::unseq;
  const float most = std::reduce(unseq, x, x + columns, -INFINITY, [](float u, float v) { return u > v ? u : v; });
  std::transform(unseq, x, x + columns, out, [=](float v) { return std::exp(v - most); });
  const float sum = std::reduce(unseq, out, out + columns);
  std::transform(unseq, out, out + columns, out, [=](float v) { return v / sum; });
}

Index histogram(const HostArrays& a) {
  std::vector<std::array<int, bins>> parts(64);
  each(std::ssize(parts), [&](Index k) {
    std::array<int, bins>& counts = parts[static_cast<std::size_t>(k)];
    std::for_each(a.integers + a.size * k / 64, a.integers + a.size * (k + 1) / 64,
                  [&](int key) { ++counts[static_cast<std::size_t>(key)]; });
  });
  for (std::size_t bin = 0; bin != bins; ++bin) {
    int count = 0;
    for (const auto& part : parts) count += part[bin];
    a.out[bin] = static_cast<float>(count);
  }
  return bins;
}

void heat(const HostArrays& a, const float* from, float* to) {
  each(a.rows, [&](Index row) { heat_row(a, from, to, row); });
}

Index compute(const HostArrays& a) {
  if (a.workload.kind == Kind::histogram) return histogram(a);
  const float* const x = a.input(0);
  const float* const end = x + a.size;
  float* const out = a.out;
  const Index size = a.size, columns = a.columns;
  const auto sum_of = [=](Index from, Index to) { return std::reduce(std::execution::unseq, x + from, x + to); };
  switch (a.workload.kind) {
    case Kind::copy: return std::copy(par_unseq, x, end, out) - out;
    case Kind::saxpy:
      return std::transform(par_unseq, x, end, a.input(1), out, [](float u, float v) { return saxpy_factor * u + v; }) -
             out;
    case Kind::black_scholes:
      return 2 * each(size,
                      [=, y = a.input(1), z = a.input(2)](Index k) { price(x[k], y[k], z[k], out[k], out[size + k]); });
    case Kind::dot: return out[0] = std::transform_reduce(par_unseq, x, end, a.input(1), 0.F), 1;
    case Kind::stats: return stats(a);
    case Kind::row_sums: return each(a.rows, [=](Index row) { out[row] = sum_of(row * columns, (row + 1) * columns); });
    case Kind::column_sums: return column_sums(a);
    case Kind::softmax:
      return columns * each(a.rows, [=](Index row) { softmax_row(x + row * columns, out + row * columns, columns); });
    case Kind::scan: return std::inclusive_scan(par_unseq, x, end, out) - out;
    case Kind::map_scan_map:
      std::transform_inclusive_scan(par_unseq, x, end, out, std::plus{}, [](float v) { return v * v; });
      return std::transform(par_unseq, out, out + size, out, [](float v) { return std::sqrt(v); }) - out;
    case Kind::filter: return std::copy_if(par_unseq, x, end, out, [](float v) { return v < 0.5F; }) - out;
    case Kind::segment_sums:
      return std::transform(par_unseq, a.integers, a.integers + a.segments, a.integers + 1, out, sum_of) - out;
    case Kind::transpose:
      each((a.rows - 1) / transpose_tile + 1, [&](Index band) { transpose_band(a, band * transpose_tile); });
      return size;
    case Kind::heat: return heat(a, x, out), size;
    case Kind::heat_steps: return repeat_heat(a, heat);
    case Kind::nbody: return 3 * each(size, [&](Index body) { attract<float>(a, body); });
    default: std::stable_sort(par_unseq, out, std::copy(par_unseq, x, end, out)); return size;
  }
}

}  // namespace

Contestant by_standard_algorithms(const Workload& workload) { return on_host("par_unseq", workload, compute); }
