// The benchmark suite's workloads, as plain programs. The tests hold the same ones to what can be counted.
#pragma once

#include <cstdint>
#include <functional>
#include <tuple>
#include <weft/weft.hpp>

#include "constants.hpp"

namespace programs {

using Vector = weft::Acc<float>;
using Matrix = weft::Acc<float, weft::Dims<2>>;
using weft::all, weft::axis;

inline Vector saxpy(Vector x, Vector y) { return saxpy_factor * x + y; }

inline std::tuple<Vector, Vector> black_scholes(Vector spot, Vector strike, Vector years) {
  const auto normal = [](Vector d) { return 0.5F + 0.5F * erf(d * root_half); };
  const Vector spread = volatility * sqrt(years);
  const Vector d1 = (log(spot / strike) + (rate + volatility * volatility / 2) * years) / spread;
  const Vector discounted = strike * exp(-rate * years);
  const Vector call = spot * normal(d1) - discounted * normal(d1 - spread);
  return {call, call - spot + discounted};
}

inline auto dot(Vector x, Vector y) { return sum(x * y); }
inline auto stats(Vector x) { return std::tuple(minimum(x), maximum(x), sum(x), sum(x * x)); }
inline Vector row_sums(Matrix m) { return sum(m, axis<1>); }
inline Vector column_sums(Matrix m) { return sum(m, axis<0>); }

inline Matrix softmax(Matrix m) {
  const Matrix e = exp(m - replicate(maximum(m, axis<1>), all, m.extent(1)));
  return e / replicate(sum(e, axis<1>), all, m.extent(1));
}

inline Vector scan(Vector x) { return scanl1(x, std::plus{}); }
inline Vector map_scan_map(Vector x) { return sqrt(scanl1(x * x, std::plus{})); }

inline Vector filter(Vector x) {
  return weft::filter(x, [](auto value) { return value < 0.5F; });
}

inline auto histogram(weft::Acc<int> keys) { return weft::histogram(keys, bins); }
inline Vector segment_sums(Vector x, weft::Acc<int> starts) { return fold_seg(x, offsets(starts), 0.F, std::plus{}); }

inline Matrix heat(Matrix m) {
  return stencil(m, weft::boundary::clamp,
                 [](auto s) { return 0.2F * (s(0, 0) + s(-1, 0) + s(1, 0) + s(0, -1) + s(0, 1)); });
}

inline Matrix heat_steps(Matrix m) { return iterate(steps, m, heat); }

inline std::tuple<Vector, Vector, Vector> nbody(Vector x, Vector y, Vector z, Vector mass) {
  const auto others = [](Vector v) { return replicate(v, v.size(), all); };
  const auto apart = [&](Vector v) { return others(v) - replicate(v, all, v.size()); };
  const Matrix dx = apart(x), dy = apart(y), dz = apart(z);
  const Matrix inverse = rsqrt(dx * dx + dy * dy + dz * dz + softening);
  const Matrix pull = others(mass) * inverse * inverse * inverse;
  return {sum(dx * pull, axis<1>), sum(dy * pull, axis<1>), sum(dz * pull, axis<1>)};
}

}  // namespace programs
