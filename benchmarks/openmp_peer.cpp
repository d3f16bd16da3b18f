// Each workload as a hand-fused OpenMP loop. With `Sum` as double, the same loops give the expected results.
#include <omp.h>

#include <array>
#include <numeric>
#include <parallel/algorithm>

#include "host_peer.hpp"

namespace {

using Index = std::int64_t;

template <class F>
Index each(Index count, F f) {
#pragma omp parallel for simd
  for (Index k = 0; k < count; ++k) f(k);
  return count;
}

template <class F>
Index each_task(Index count, F f) {
#pragma omp parallel for schedule(guided)
  for (Index k = 0; k < count; ++k) f(k);
  return count;
}

template <class Sum, class F>
Sum total(Index begin, Index end, F element) {
  Sum sum = 0;
#pragma omp simd reduction(+ : sum)
  for (Index k = begin; k < end; ++k) sum += element(k);
  return sum;
}

/// Each thread adds up its share, and then calls `finish` with the share and the total before it.
template <class Sum, class F, class Finish>
Sum in_two_passes(Index size, F element, Finish finish) {
  std::vector<Sum> totals(static_cast<std::size_t>(omp_get_max_threads()));
#pragma omp parallel
  {
    const int thread = omp_get_thread_num();
    const Index begin = size * thread / omp_get_num_threads(), end = size * (thread + 1) / omp_get_num_threads();
    totals[static_cast<std::size_t>(thread)] = total<Sum>(begin, end, element);
#pragma omp barrier
    finish(begin, end, std::accumulate(totals.begin(), totals.begin() + thread, Sum{0}));
  }
  return std::accumulate(totals.begin(), totals.end(), Sum{0});
}

template <class Sum, class F, class G>
Index scan(const HostArrays& a, F before, G after) {
  const auto element = [before, x = a.input(0)](Index k) { return before(x[k]); };
  in_two_passes<Sum>(a.size, element, [&, out = a.out](Index begin, Index end, Sum start) {
    Sum sum = start;
    for (Index k = begin; k < end; ++k) out[k] = after(static_cast<float>(sum += element(k)));
  });
  return a.size;
}

Index filter(const HostArrays& a) {
  const float* const x = a.input(0);
  const auto keeps = [=](Index k) { return x[k] < 0.5F ? 1 : 0; };
  return in_two_passes<int>(a.size, keeps, [&](Index begin, Index end, Index kept) {
    while (end != begin && keeps(end - 1) == 0) --end;  // or its last store would land in the next share
    for (Index k = begin; k < end; kept += keeps(k++)) a.out[kept] = x[k];
  });
}

template <class Sum>
Index dot(const HostArrays& a) {
  const float *x = a.input(0), *y = a.input(1);
  Sum sum = 0;
#pragma omp parallel for simd reduction(+ : sum)
  for (Index k = 0; k < a.size; ++k) sum += x[k] * y[k];
  a.out[0] = static_cast<float>(sum);
  return 1;
}

template <class Sum>
Index stats(const HostArrays& a) {
  const float* const x = a.input(0);
  float least = INFINITY, most = -INFINITY;
  Sum sum = 0, squares = 0;
#pragma omp parallel for simd reduction(min : least) reduction(max : most) reduction(+ : sum, squares)
  for (Index k = 0; k < a.size; ++k) {
    least = x[k] < least ? x[k] : least, most = x[k] > most ? x[k] : most;
    sum += x[k], squares += x[k] * x[k];
  }
  a.out[0] = least, a.out[1] = most, a.out[2] = static_cast<float>(sum), a.out[3] = static_cast<float>(squares);
  return 4;
}

template <class Sum>
Index column_sums(const HostArrays& a) {
  const float* const x = a.input(0);
  std::vector<Sum> held(static_cast<std::size_t>(a.columns));
  Sum* sums = held.data();
#pragma omp parallel for reduction(+ : sums[:a.columns])
  for (Index row = 0; row < a.rows; ++row) {
    for (Index column = 0; column < a.columns; ++column) sums[column] += x[row * a.columns + column];
  }
  return each(a.columns, [&](Index k) { a.out[k] = static_cast<float>(sums[k]); });
}

template <class Sum>
void softmax_row(const float* x, float* out, Index columns) {
  float most = -INFINITY;
#pragma omp simd reduction(max : most)
  for (Index k = 0; k < columns; ++k) most = x[k] > most ? x[k] : most;
  const auto sum = static_cast<float>(total<Sum>(0, columns, [=](Index k) { return out[k] = std::exp(x[k] - most); }));
#pragma omp simd
  for (Index k = 0; k < columns; ++k) out[k] /= sum;
}

Index histogram(const HostArrays& a) {
  std::array<int, bins> held{};
  int* counts = held.data();
#pragma omp parallel for reduction(+ : counts[:bins])
  for (Index k = 0; k < a.size; ++k) ++counts[a.integers[k]];
  return std::copy(held.begin(), held.end(), a.out) - a.out;
}

void heat(const HostArrays& a, const float* from, float* to) {
  each_task(a.rows, [&](Index row) { heat_row(a, from, to, row); });
}

template <class Sum>
Index compute(const HostArrays& a) {
  if (a.workload.kind == Kind::histogram) return histogram(a);
  const float* const x = a.input(0);
  float* const out = a.out;
  const Index size = a.size, columns = a.columns;
  const auto sum_of = [=](Index begin, Index end) {
    return static_cast<float>(total<Sum>(begin, end, [=](Index k) { return x[k]; }));
  };
  switch (a.workload.kind) {
    case Kind::copy: return each(size, [=](Index k) { out[k] = x[k]; });
    case Kind::saxpy: return each(size, [=, y = a.input(1)](Index k) { out[k] = saxpy_factor * x[k] + y[k]; });
    case Kind::black_scholes:
      return 2 * each(size,
                      [=, y = a.input(1), z = a.input(2)](Index k) { price(x[k], y[k], z[k], out[k], out[size + k]); });
    case Kind::dot: return dot<Sum>(a);
    case Kind::stats: return stats<Sum>(a);
    case Kind::row_sums:
      return each_task(a.rows, [=](Index row) { out[row] = sum_of(row * columns, (row + 1) * columns); });
    case Kind::column_sums: return column_sums<Sum>(a);
    case Kind::softmax:
      return columns *
             each_task(a.rows, [=](Index row) { softmax_row<Sum>(x + row * columns, out + row * columns, columns); });
    case Kind::scan: return scan<Sum>(a, std::identity{}, std::identity{});
    case Kind::map_scan_map:
      return scan<Sum>(
          a, [](float v) { return v * v; }, [](float v) { return std::sqrt(v); });
    case Kind::filter: return filter(a);
    case Kind::segment_sums:
      return each_task(a.segments, [=, starts = a.integers](Index k) { out[k] = sum_of(starts[k], starts[k + 1]); });
    case Kind::transpose:
      each_task((a.rows - 1) / transpose_tile + 1, [&](Index band) { transpose_band(a, band * transpose_tile); });
      return size;
    case Kind::heat: return heat(a, x, out), size;
    case Kind::heat_steps: return repeat_heat(a, heat);
    case Kind::nbody: return 3 * each_task(size, [&](Index body) { attract<Sum>(a, body); });
    default: __gnu_parallel::stable_sort(out, std::copy_n(x, size, out)); return size;
  }
}

}  // namespace

Contestant by_openmp(const Workload& workload) { return on_host("OpenMP", workload, compute<float>); }

std::vector<float> expected_result(const Workload& workload) {
  const Contestant precise = on_host("", workload, compute<double>);
  precise.run(1);
  return precise.result();
}
