// The scalar parts of the workloads, for the peers on the host and on the GPU.
#pragma once

#include <cmath>
#include <cstdint>

#include "constants.hpp"

#ifdef __CUDACC__
#define WEFT_ANYWHERE __host__ __device__ inline
#else
#define WEFT_ANYWHERE inline
#endif

WEFT_ANYWHERE void price(float spot, float strike, float years, float& call, float& put) {
  const float spread = volatility * sqrtf(years);
  const float d1 = (logf(spot / strike) + (rate + volatility * volatility / 2) * years) / spread;
  const float discounted = strike * expf(-rate * years);
  const float value =
      spot * (0.5F + 0.5F * erff(d1 * root_half)) - discounted * (0.5F + 0.5F * erff((d1 - spread) * root_half));
  call = value;
  put = value - spot + discounted;
}

struct Stats {
  float least = INFINITY, most = -INFINITY, sum = 0, squares = 0;
};

struct StatsOf {
  WEFT_ANYWHERE Stats operator()(float x) const { return {x, x, x, x * x}; }
  WEFT_ANYWHERE Stats operator()(const Stats& a, const Stats& b) const {
    return {a.least < b.least ? a.least : b.least, a.most > b.most ? a.most : b.most, a.sum + b.sum,
            a.squares + b.squares};
  }
};

/// One cell after a step of heat flow, with the edges clamped.
WEFT_ANYWHERE float heated(const float* m, std::int64_t row, std::int64_t column, std::int64_t rows,
                           std::int64_t columns) {
  const float* const at = m + row * columns + column;
  return 0.2F * (*at + at[row == 0 ? 0 : -columns] + at[row == rows - 1 ? 0 : columns] + at[column == 0 ? 0 : -1] +
                 at[column == columns - 1 ? 0 : 1]);
}
