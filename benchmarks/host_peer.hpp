// What the peers on the host share.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "formulas.hpp"
#include "workload.hpp"

// glibc declares its vector math only under -ffast-math, which would also change the peers' sums.
#if defined(__x86_64__) && !defined(__clang__)
extern "C" {
[[gnu::simd("notinbranch")]] float expf(float) noexcept;
[[gnu::simd("notinbranch")]] float logf(float) noexcept;
[[gnu::simd("notinbranch")]] float erff(float) noexcept;
}
#endif

struct HostArrays {
  explicit HostArrays(const Workload& given)
      : workload(given),
        size(given.size()),
        rows(given.rows),
        columns(given.columns),
        integers(given.integers.data()),
        segments(std::ssize(given.integers) - 1),
        storage(static_cast<std::size_t>(3 * size + bins)),
        out(storage.data()),
        spare(out + size) {}

  [[nodiscard]] const float* input(std::size_t k) const { return workload.inputs[k].data(); }

  const Workload& workload;
  std::int64_t size, rows, columns;
  const int* integers;
  std::int64_t segments;
  std::vector<float> storage;
  float *out, *spare;
};

/// `body` returns how many results it left at `out`.
inline Contestant on_host(const char* name, const Workload& workload, std::int64_t (*body)(const HostArrays&)) {
  const auto arrays = std::make_shared<HostArrays>(workload);
  const auto results = std::make_shared<std::int64_t>();
  const auto run = [=](int count) {
    while (count-- != 0) *results = body(*arrays);
  };
  return {name, run, [=] { return std::vector<float>(arrays->out, arrays->out + *results); }};
}

/// The steps go back and forth between two arrays, and end in `out`.
template <class Step>
std::int64_t repeat_heat(const HostArrays& a, Step step) {
  static_assert(steps % 2 == 0);
  for (int k = 0; k != steps; k += 2) {
    step(a, k == 0 ? a.input(0) : a.out, a.spare);
    step(a, a.spare, a.out);
  }
  return a.size;
}

inline void heat_row(const HostArrays& a, const float* from, float* to, std::int64_t row) {
  const std::int64_t last = a.columns - 1;
  const float* const here = from + row * a.columns;
  const float* const above = row == 0 ? here : here - a.columns;
  const float* const below = row == a.rows - 1 ? here : here + a.columns;
  to += row * a.columns;
  to[0] = heated(from, row, 0, a.rows, a.columns);
#pragma omp simd
  for (std::int64_t k = 1; k < last; ++k) to[k] = 0.2F * (here[k] + above[k] + below[k] + here[k - 1] + here[k + 1]);
  to[last] = heated(from, row, last, a.rows, a.columns);
}

/// A band of `transpose_tile` rows, tile by tile.
inline constexpr std::int64_t transpose_tile = 32;
inline void transpose_band(const HostArrays& a, std::int64_t top) {
  const float* const x = a.input(0);
  const std::int64_t bottom = std::min(top + transpose_tile, a.rows);
  for (std::int64_t left = 0; left < a.columns; left += transpose_tile) {
    for (std::int64_t column = left; column < std::min(left + transpose_tile, a.columns); ++column) {
      for (std::int64_t row = top; row < bottom; ++row) a.out[column * a.rows + row] = x[row * a.columns + column];
    }
  }
}

template <class Sum>
void attract(const HostArrays& a, std::int64_t body) {
  const float *x = a.input(0), *y = a.input(1), *z = a.input(2), *mass = a.input(3);
  Sum ax = 0, ay = 0, az = 0;
#pragma omp simd reduction(+ : ax, ay, az)
  for (std::int64_t k = 0; k < a.size; ++k) {
    const float dx = x[k] - x[body], dy = y[k] - y[body], dz = z[k] - z[body];
    const float inverse = 1 / std::sqrt(dx * dx + dy * dy + dz * dz + softening);
    const float pull = mass[k] * inverse * inverse * inverse;
    ax += dx * pull, ay += dy * pull, az += dz * pull;
  }
  a.out[body] = static_cast<float>(ax), a.out[a.size + body] = static_cast<float>(ay);
  a.out[2 * a.size + body] = static_cast<float>(az);
}
