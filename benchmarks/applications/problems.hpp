// The applications' sizes and inputs, which both contestants share.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <functional>
#include <numeric>
#include <random>
#include <vector>

using Index = std::int64_t;

/// Solves a problem whose inputs are in place, and gives a few numbers that sum up the answer.
using Solver = std::function<std::vector<double>()>;

template <class T>
std::vector<T> uniform_values(Index count, double low, double high, unsigned seed) {
  std::mt19937_64 random(seed);
  std::vector<T> values(static_cast<std::size_t>(count));
  for (T& value : values)
    value = static_cast<T>(low + (high - low) * std::ldexp(static_cast<double>(random() >> 11), -53));
  return values;
}

/// A sum with uneven weights, so that it changes if elements change places.
template <class Values>
std::vector<double> digest(const Values& values) {
  const auto count = static_cast<Index>(values.size());
  double total = 0;
  for (Index k = 0; k < count; k += count / 4096 * 2 + 1)
    total += std::abs(static_cast<double>(values.data()[k])) * static_cast<double>(1 + k % 13);
  return {total};
}

/// Class W of the NAS Parallel Benchmarks' MG: four V-cycles on a periodic grid.
namespace multigrid {

inline constexpr Index side = 128, cycles = 4;
inline constexpr double published_residual = 0.6467329375339e-5;

/// By how many axes a neighbour is away.
using Weights = std::array<double, 4>;
inline constexpr Weights laplacian{-8.0 / 3, 0, 1.0 / 6, 1.0 / 12}, smoother{-3.0 / 8, 1.0 / 32, -1.0 / 64, 0},
    restriction{1.0 / 2, 1.0 / 4, 1.0 / 8, 1.0 / 16};

/// +1 and -1 where the benchmark's generator has its ten largest and its ten smallest numbers.
inline std::vector<double> charges() {
  std::vector<double> field(side * side * side);
  std::uint64_t state = 314159265;
  for (double& value : field) value = static_cast<double>(state = state * 1220703125 % (std::uint64_t{1} << 46));
  std::array<double, 10> least{}, greatest{};
  std::ranges::partial_sort_copy(field, least);
  std::ranges::partial_sort_copy(field, greatest, std::greater{});
  for (double& value : field) value = value <= least.back() ? -1 : value >= greatest.back() ? 1 : 0;
  return field;
}

}  // namespace multigrid

/// D2Q9 with the BGK collision, on a periodic square.
namespace boltzmann {

inline constexpr Index side = 1024, steps = 20;
inline constexpr float omega = 1.2F;
inline constexpr std::array<int, 9> cx{0, 1, 0, -1, 0, 1, -1, -1, 1}, cy{0, 0, 1, 0, -1, 1, 1, -1, -1};
inline constexpr std::array<float, 9> weight{4.F / 9,  1.F / 9,  1.F / 9,  1.F / 9, 1.F / 9,
                                             1.F / 36, 1.F / 36, 1.F / 36, 1.F / 36};

inline std::vector<float> populations() {
  std::vector<float> f = uniform_values<float>(9 * side * side, 0.9, 1.1, 1);
  for (std::size_t k = 0; k != f.size(); ++k) f[k] *= weight[k / (side * side)];
  return f;
}

}  // namespace boltzmann

/// Lennard-Jones atoms in a periodic box, which are sorted into cells at every step.
namespace molecules {

inline constexpr Index per_edge = 32, count = per_edge * per_edge * per_edge, cells = 14, steps = 5;
inline constexpr float spacing = 1.1F, box = spacing * per_edge, cutoff = 2.5F, dt = 0.002F;

inline std::vector<float> coordinates(int axis) {
  std::vector<float> values = uniform_values<float>(count, 0.45, 0.55, static_cast<unsigned>(axis));
  for (Index k = 0; k != count; ++k)
    values.data()[k] = (values.data()[k] + static_cast<float>((k >> 5 * axis) % per_edge)) * spacing;
  return values;
}

}  // namespace molecules

/// The acoustic wave equation, with a point source and a line of receivers that are recorded at every step.
namespace wave {

inline constexpr Index side = 1024, steps = 300, source_row = 20, receiver_row = 8;

inline std::vector<float> squared_speeds() { return uniform_values<float>(side * side, 0.2, 0.3, 2); }
/// A background of noise keeps the front from being made of denormals.
inline std::vector<float> first_field() { return uniform_values<float>(side * side, -1e-3, 1e-3, 3); }
inline std::vector<float> wavelet() { return uniform_values<float>(steps, -1, 1, 4); }

}  // namespace wave

/// Implicit diffusion by alternating directions: a tridiagonal solve along each column, and then along each row.
namespace tridiagonal {

inline constexpr Index side = 2048, steps = 4;

inline std::vector<float> diffusivity() { return uniform_values<float>(side * side, 0.5, 1.5, 5); }
inline std::vector<float> first_field() { return uniform_values<float>(side * side, 1, 2, 6); }

}  // namespace tridiagonal

namespace elimination {

inline constexpr Index side = 1024;

inline std::vector<double> matrix() { return uniform_values<double>(side * side, -1, 1, 7); }

}  // namespace elimination

namespace paths {

inline constexpr Index nodes = 1024;

inline std::vector<float> lengths() { return uniform_values<float>(nodes * nodes, 1, 100, 8); }

}  // namespace paths

/// Smith-Waterman scores of many pairs of sequences.
namespace alignment {

inline constexpr Index pairs = 512, length = 384;
inline constexpr int match = 2, mismatch = -1, gap = 1;

inline std::vector<int> letters(unsigned seed) { return uniform_values<int>(pairs * length, 0, 4, seed); }

}  // namespace alignment

/// Mirror spheres under a sky, with a few bounces for each pixel.
namespace rays {

inline constexpr Index side = 768, spheres = 48, bounces = 4;
inline constexpr float radius = 0.7F, nowhere = 1e9F;

inline std::vector<float> centres(int axis) {
  return uniform_values<float>(spheres, axis == 2 ? 6 : -5, axis == 2 ? 14 : 5, static_cast<unsigned>(10 + axis));
}

}  // namespace rays

/// Gauss-Seidel sweeps for Poisson's equation, on the four interleaved grids of a chessboard.
namespace relaxation {

inline constexpr Index side = 1026, sweeps = 100;
inline constexpr std::array<std::array<Index, 2>, 4> corners{{{1, 1}, {2, 2}, {1, 2}, {2, 1}}};

inline std::vector<float> sources() { return uniform_values<float>(side * side, 0, 1, 13); }

}  // namespace relaxation

/// American puts of many strikes, each on a binomial tree of its own.
namespace options {

inline constexpr Index count = 1024, levels = 512;
inline constexpr float spot = 100, up = 1.01F, rise = 0.5002F, fall = 0.4997F;

inline std::vector<float> strikes() { return uniform_values<float>(count, 80, 120, 14); }

/// The share's price after each net number of rises, from `-levels` on.
inline std::vector<float> prices() {
  std::vector<float> all;
  for (Index net = -levels; net <= levels; ++net) all.push_back(spot * std::pow(up, static_cast<float>(net)));
  return all;
}

}  // namespace options

// Each of these puts its inputs in place, and gives the solver.
// clang-format off
#define WEFT_APPLICATIONS(APPLICATION) \
  APPLICATION(multigrid_cycles) APPLICATION(boltzmann_fields) APPLICATION(boltzmann_one_array) \
  APPLICATION(molecular_dynamics) APPLICATION(wave_receivers) APPLICATION(tridiagonal_solves) \
  APPLICATION(lu_pivoting) APPLICATION(shortest_paths) APPLICATION(sequence_alignment) APPLICATION(ray_tracer) \
  APPLICATION(red_black_relaxation) APPLICATION(american_options)
// clang-format on

#define WEFT_DECLARE(name) \
  namespace in_weft {      \
  Solver name();           \
  }                        \
  namespace in_openmp {    \
  Solver name();           \
  }
WEFT_APPLICATIONS(WEFT_DECLARE)
#undef WEFT_DECLARE
