// The applications as plain OpenMP loops, with the same arithmetic as their twins in weft. Each works in place wherever
// it can, and keeps its memory from one solve to the next.
#include <span>

#include "problems.hpp"

namespace {

struct Vec {
  float x, y, z;

  Vec operator+(Vec b) const { return {x + b.x, y + b.y, z + b.z}; }
  Vec operator-(Vec b) const { return {x - b.x, y - b.y, z - b.z}; }
  Vec operator*(float s) const { return {x * s, y * s, z * s}; }
};

float dot(Vec a, Vec b) { return a.x * b.x + a.y * b.y + a.z * b.z; }

std::vector<Vec> vectors(std::vector<float> (*coordinates)(int)) {
  const std::array<std::vector<float>, 3> axes{coordinates(0), coordinates(1), coordinates(2)};
  std::vector<Vec> all;
  for (std::size_t k = 0; k != axes[0].size(); ++k) all.push_back({axes[0][k], axes[1][k], axes[2][k]});
  return all;
}

/// A vector that takes signed indices.
template <class T>
struct Values : std::vector<T> {
  using std::vector<T>::vector;
  Values(std::vector<T> values) : std::vector<T>(std::move(values)) {}
  T& operator[](Index k) { return this->data()[k]; }
  const T& operator[](Index k) const { return this->data()[k]; }
};

/// Calls `store` with the position and the weighted sum of every `Stride`th cell, from the last of the first `Stride`.
template <Index Stride = 1, class Store>
void convolve(const multigrid::Weights weights, const Values<double>& u, Index n, Store store) {
#pragma omp parallel for if (n > 16)
  for (Index i = Stride - 1; i < n; i += Stride) {
    for (Index j = Stride - 1; j < n; j += Stride) {
      const double* rows[3][3];
      for (Index a = 0; a != 3; ++a)
        for (Index b = 0; b != 3; ++b) rows[a][b] = &u[((i + a - 1 + n) % n * n + (j + b - 1 + n) % n) * n];
      const auto cell = [&](Index left, Index k, Index right) {
        double sums[4]{};
        for (int a = -1; a <= 1; ++a) {
          for (int b = -1; b <= 1; ++b) {
            sums[a * a + b * b] += rows[a + 1][b + 1][k];
            sums[a * a + b * b + 1] += rows[a + 1][b + 1][left] + rows[a + 1][b + 1][right];
          }
        }
        const Index m = n / Stride;
        store((i / Stride * m + j / Stride) * m + k / Stride,
              weights[0] * sums[0] + weights[1] * sums[1] + weights[2] * sums[2] + weights[3] * sums[3]);
      };
      if (Stride == 1) cell(n - 1, 0, 1);
#pragma omp simd
      for (Index k = 1; k < n - 1; k += Stride) cell(k - 1, k, k + 1);
      cell(n - 2, n - 1, 0);
    }
  }
}

void add_prolonged(const Values<double>& coarse, Values<double>& fine, Index n) {
  const Index m = n / 2;
#pragma omp parallel for if (n > 16)
  for (Index i = 0; i < n; ++i) {
    for (Index j = 0; j < n; ++j) {
      const auto row = [&](Index a, Index b) { return &coarse[((i - a + n) % n / 2 * m + (j - b + n) % n / 2) * m]; };
      const double *p = row(0, 0), *q = row(0, 1), *r = row(1, 0), *s = row(1, 1);
      double* const out = &fine[(i * n + j) * n];
      const auto pair = [&](Index left, Index k) {
        const double own = p[k] + q[k] + r[k] + s[k];
        out[2 * k] += (own + p[left] + q[left] + r[left] + s[left]) / 8;
        out[2 * k + 1] += own / 4;
      };
      pair(m - 1, 0);
#pragma omp simd
      for (Index k = 1; k < m; ++k) pair(k - 1, k);
    }
  }
}

struct Level {
  Values<double> u, r;
};

/// Improves `u` at a level. `rhs` is that level's own residual, except at the finest.
void v_cycle(Level* level, const Values<double>& rhs, Index n) {
  using namespace multigrid;
  double* const u = level->u.data();
  double* const r = level->r.data();
  if (n > 2) {
    Level& coarse = level[1];
    convolve<2>(restriction, level->r, n, [to = coarse.r.data()](Index k, double value) { to[k] = value; });
    std::ranges::fill(coarse.u, 0);
    v_cycle(&coarse, coarse.r, n / 2);
    add_prolonged(coarse.u, level->u, n);
    convolve(laplacian, level->u, n, [r, from = rhs.data()](Index k, double value) { r[k] = from[k] - value; });
  }
  convolve(smoother, level->r, n, [u](Index k, double value) { u[k] += value; });
}

}  // namespace

Solver in_openmp::multigrid_cycles() {
  using namespace multigrid;
  std::vector<Level> levels;
  for (std::size_t n = side; n >= 2; n /= 2) levels.push_back({Values<double>(n * n * n), Values<double>(n * n * n)});
  return [v = Values<double>(charges()), levels = std::move(levels)]() mutable {
    std::ranges::fill(levels[0].u, 0);
    for (Index cycle = 0; cycle <= cycles; ++cycle) {
      convolve(laplacian, levels[0].u, side,
               [r = levels[0].r.data(), from = v.data()](Index k, double value) { r[k] = from[k] - value; });
      if (cycle != cycles) v_cycle(levels.data(), v, side);
    }
    const Values<double>& r = levels[0].r;
    return std::vector{
        std::sqrt(std::transform_reduce(r.begin(), r.end(), r.begin(), 0.0) / static_cast<double>(r.size()))};
  };
}

Solver in_openmp::boltzmann_fields() {
  using namespace boltzmann;
  constexpr Index cells = side * side;
  return [start = populations(), one = Values<float>(9 * cells), other = Values<float>(9 * cells)]() mutable {
    for (Index step = 0; step != steps; ++step) {
      const float* const from = step == 0 ? start.data() : one.data();
      float* const to = other.data();
#pragma omp parallel for
      for (Index i = 0; i < side; ++i) {
        const auto cell = [&](Index left, Index j, Index right) {
          float f[9];
#pragma GCC unroll 9
          for (std::size_t q = 0; q != 9; ++q)
            f[q] = from[Index(q) * cells + (i - cy[q] + side) % side * side +
                        (cx[q] == 0  ? j
                         : cx[q] > 0 ? left
                                     : right)];
          const float rho = f[0] + f[1] + f[2] + f[3] + f[4] + f[5] + f[6] + f[7] + f[8];
          const float ux = (f[1] + f[5] + f[8] - f[3] - f[6] - f[7]) / rho;
          const float uy = (f[2] + f[5] + f[6] - f[4] - f[7] - f[8]) / rho;
#pragma GCC unroll 9
          for (std::size_t q = 0; q != 9; ++q) {
            const float cu = float(cx[q]) * ux + float(cy[q]) * uy;
            to[Index(q) * cells + i * side + j] =
                f[q] + omega * (weight[q] * rho * (1 + 3 * cu + 4.5F * cu * cu - 1.5F * (ux * ux + uy * uy)) - f[q]);
          }
        };
        cell(side - 1, 0, 1);
#pragma GCC ivdep
        for (Index j = 1; j < side - 1; ++j) cell(j - 1, j, j + 1);
        cell(side - 2, side - 1, 0);
      }
      one.swap(other);
    }
    return digest(std::span(one).subspan(cells, cells));
  };
}

Solver in_openmp::boltzmann_one_array() { return boltzmann_fields(); }

Solver in_openmp::molecular_dynamics() {
  using namespace molecules;
  return [start = vectors(coordinates)] {
    Values<Vec> p = start, v(count), sorted_p(count), sorted_v(count);
    Values<Index> keys(count), starts(cells * cells * cells + 1);
    const auto wrap = [](Index c) { return (c % cells + cells) % cells; };
    const auto cell = [&](float x) { return wrap(static_cast<Index>(std::floor(x * (cells / box)))); };
    for (Index step = 0; step != steps; ++step) {
      std::ranges::fill(starts, 0);
      for (Index i = 0; i != count; ++i)
        ++starts[keys[i] = (cell(p[i].z) * cells + cell(p[i].y)) * cells + cell(p[i].x)];
      std::partial_sum(starts.begin(), starts.end(), starts.begin());
      for (Index i = count; i-- > 0;) {
        sorted_p[--starts[keys[i]]] = p[i];
        sorted_v[starts[keys[i]]] = v[i];
      }
#pragma omp parallel for
      for (Index i = 0; i < count; ++i) {
        const Vec own = sorted_p[i];
        Vec force{};
        for (Index n = 0; n != 27; ++n) {
          const Index c = (wrap(cell(own.z) + n / 9 - 1) * cells + wrap(cell(own.y) + n / 3 % 3 - 1)) * cells +
                          wrap(cell(own.x) + n % 3 - 1);
          for (Index j = starts[c]; j != starts[c + 1]; ++j) {
            const auto nearest = [](float d) { return d - box * std::rint(d * (1 / box)); };
            const Vec raw = own - sorted_p[j];
            const Vec d{nearest(raw.x), nearest(raw.y), nearest(raw.z)};
            const float r2 = dot(d, d);
            if (r2 <= 0 || r2 >= cutoff * cutoff) continue;
            const float inverse = 1 / r2;
            const float cube = inverse * inverse * inverse;
            force = force + d * (inverse * cube * (48 * cube - 24));
          }
        }
        v[i] = sorted_v[i] + force * dt;
        p[i] = own + v[i] * dt;
      }
    }
    return std::vector{
        std::accumulate(v.begin(), v.end(), 0.0, [](double total, Vec one) { return total + dot(one, one); })};
  };
}

Solver in_openmp::wave_receivers() {
  using namespace wave;
  return [c2 = Values<float>(squared_speeds()), first = first_field(), source = Values<float>(wavelet()),
          u = Values<float>(), before = Values<float>()]() mutable {
    u.assign(first.begin(), first.end());
    before.assign(first.begin(), first.end());
    const Values<float> outside(side);
    std::vector<float> recorded;
    for (Index t = 0; t != steps; ++t) {
#pragma omp parallel for
      for (Index i = 0; i < side; ++i) {
        const float* const row = &u[i * side];
        const float* const above = i == 0 ? outside.data() : row - side;
        const float* const below = i == side - 1 ? outside.data() : row + side;
        const float* const speeds = &c2[i * side];
        float* const out = &before[i * side];
        const auto cell = [&](Index j, float left, float right) {
          out[j] = 2 * row[j] - out[j] + speeds[j] * (above[j] + below[j] + left + right - 4 * row[j]);
        };
        cell(0, 0, row[1]);
#pragma omp simd
        for (Index j = 1; j < side - 1; ++j) cell(j, row[j - 1], row[j + 1]);
        cell(side - 1, row[side - 2], 0);
      }
      u.swap(before);
      u[source_row * side + side / 2] += source[t];
      for (Index j = 0; j < side; j += 4) recorded.push_back(u[receiver_row * side + j]);
    }
    return digest(recorded);
  };
}

Solver in_openmp::tridiagonal_solves() {
  using namespace tridiagonal;
  return [k = Values<float>(diffusivity()), first = first_field(), u = Values<float>(),
          c = Values<float>(side * side)]() mutable {
    u.assign(first.begin(), first.end());
    const auto eliminate = [r = k.data(), d = u.data(), upper = c.data()](Index at, float last_upper, float last_d) {
      const float m = 1 / (1 + 2 * r[at] + r[at] * last_upper);
      upper[at] = -r[at] * m;
      d[at] = (d[at] + r[at] * last_d) * m;
    };
    for (Index step = 0; step != steps; ++step) {
#pragma omp parallel for
      for (Index band = 0; band < side; band += 512) {
        for (Index at = band; at < band + 512; ++at) eliminate(at, 0, 0);
        for (Index i = 1; i != side; ++i) {
#pragma omp simd
          for (Index at = i * side + band; at < i * side + band + 512; ++at) eliminate(at, c[at - side], u[at - side]);
        }
        for (Index i = side - 2; i >= 0; --i) {
#pragma omp simd
          for (Index at = i * side + band; at < i * side + band + 512; ++at) u[at] -= c[at] * u[at + side];
        }
      }
#pragma omp parallel for
      for (Index row = 0; row < side * side; row += side) {
        eliminate(row, 0, 0);
        for (Index at = row + 1; at != row + side; ++at) eliminate(at, c[at - 1], u[at - 1]);
        for (Index at = row + side - 2; at >= row; --at) u[at] -= c[at] * u[at + 1];
      }
    }
    return digest(u);
  };
}

Solver in_openmp::lu_pivoting() {
  using namespace elimination;
  return [start = matrix(), a = Values<double>()]() mutable {
    a.assign(start.begin(), start.end());
    for (Index k = 0; k != side - 1; ++k) {
      Index p = k;
      for (Index i = k + 1; i != side; ++i) p = std::abs(a[i * side + k]) > std::abs(a[p * side + k]) ? i : p;
      if (p != k) std::swap_ranges(&a[k * side], &a[k * side] + side, &a[p * side]);
#pragma omp parallel for
      for (Index i = k + 1; i < side; ++i) {
        const double factor = a[i * side + k] /= a[k * side + k];
#pragma omp simd
        for (Index j = k + 1; j < side; ++j) a[i * side + j] -= factor * a[k * side + j];
      }
    }
    return digest(a);
  };
}

Solver in_openmp::shortest_paths() {
  using namespace paths;
  return [start = lengths(), d = Values<float>()]() mutable {
    d.assign(start.begin(), start.end());
    for (Index k = 0; k != nodes; ++k) {
#pragma omp parallel for
      for (Index i = 0; i < nodes; ++i) {
        if (i == k) continue;
        const float to_k = d[i * nodes + k];
        float* const row = &d[i * nodes];
        const float* const from_k = &d[k * nodes];
#pragma omp simd
        for (Index j = 0; j < nodes; ++j) row[j] = to_k + from_k[j] < row[j] ? to_k + from_k[j] : row[j];
      }
    }
    return digest(d);
  };
}

Solver in_openmp::sequence_alignment() {
  using namespace alignment;
  return [as = Values<int>(letters(1)), bs = Values<int>(letters(2))] {
    Values<int> scores(pairs);
#pragma omp parallel for
    for (Index pair = 0; pair < pairs; ++pair) {
      int row[length]{};
      int best = 0;
      for (Index i = 0; i != length; ++i) {
        int diagonal = 0;
        int left = 0;
        for (Index j = 0; j != length; ++j) {
          const int paired = diagonal + (as[pair * length + i] == bs[pair * length + j] ? match : mismatch);
          diagonal = row[j];
          row[j] = left = std::max(left - gap, std::max({paired, row[j] - gap, 0}));
          best = std::max(best, left);
        }
      }
      scores[pair] = best;
    }
    return digest(scores);
  };
}

Solver in_openmp::ray_tracer() {
  using namespace rays;
  return [centre = Values<Vec>(vectors(centres)), image = Values<float>(side * side)]() mutable {
#pragma omp parallel for schedule(dynamic)
    for (Index i = 0; i < side; ++i) {
      for (Index j = 0; j != side; ++j) {
        const Vec view{float(j) / side - 0.5F, float(i) / side - 0.5F, 1};
        Vec from{};
        Vec direction = view * (1 / std::sqrt(dot(view, view)));
        float light = 1;
        for (Index bounce = 0; bounce != bounces; ++bounce) {
          float distance = nowhere;
          Index hit = 0;
          for (Index s = 0; s != spheres; ++s) {
            const Vec offset = centre[s] - from;
            const float along = dot(offset, direction);
            const float discriminant = along * along - dot(offset, offset) + radius * radius;
            if (discriminant <= 0) continue;
            if (const float t = along - std::sqrt(discriminant); t > 1e-2F && t < distance) distance = t, hit = s;
          }
          if (distance == nowhere) break;
          from = from + direction * distance;
          const Vec normal = (from - centre[hit]) * (1 / radius);
          const Vec mirrored = direction - normal * (2 * dot(direction, normal));
          direction = mirrored * (1 / std::sqrt(dot(mirrored, mirrored)));
          light *= 0.7F;
        }
        image[i * side + j] = light * (0.6F + 0.4F * direction.y);
      }
    }
    return digest(image);
  };
}

Solver in_openmp::red_black_relaxation() {
  using namespace relaxation;
  return [f = Values<float>(sources()), u = Values<float>(side * side)]() mutable {
    std::ranges::fill(u, 0);
    for (Index colour = 0; colour != 2 * sweeps; ++colour) {
#pragma omp parallel for
      for (Index i = 1; i < side - 1; ++i) {
        float* const row = &u[i * side];
        const float* const source = &f[i * side];
#pragma omp simd
        for (Index j = 2 - (i + colour) % 2; j < side - 1; j += 2)
          row[j] = 0.25F * (row[j - side] + row[j + side] + row[j - 1] + row[j + 1] + source[j]);
      }
    }
    return digest(u);
  };
}

Solver in_openmp::american_options() {
  using namespace options;
  return [strike = Values<float>(strikes()), price = Values<float>(prices())] {
    Values<float> values(count);
#pragma omp parallel for
    for (Index option = 0; option < count; ++option) {
      const float k = strike[option];
      float v[levels + 1];
      for (Index j = 0; j <= levels; ++j) v[j] = std::max(k - price[2 * j], 1e-3F);
      for (Index level = levels - 1; level >= 0; --level) {
        for (Index j = 0; j <= level; ++j)
          v[j] = std::max(fall * v[j] + rise * v[j + 1], k - price[levels - level + 2 * j]);
      }
      values[option] = v[0];
    }
    return digest(values);
  };
}
