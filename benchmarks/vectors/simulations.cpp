// Lattices, escape times and other simulations.
#include "vectors/rows.hpp"

void lattice() {
  static constexpr std::array<int, 9> dy{0, 0, 1, 0, -1, 1, 1, -1, -1}, dx{0, 1, 0, -1, 0, 1, -1, -1, 1};
  static constexpr std::array<std::size_t, 9> opposite{0, 3, 4, 1, 2, 7, 8, 5, 6};
  static constexpr Index n = 512;
  const Input<float> start(9 * n * n, 0.9, 1.1, 5);
  const auto planes = reshape(start.array, extents(9, n, n));
  using Cell = std::array<float, 9>;
  const auto grid = stored(generate(extents(n, n), [&](auto i, auto j) {
    return Exp<Cell>(planes(0, i, j), planes(1, i, j), planes(2, i, j), planes(3, i, j), planes(4, i, j),
                     planes(5, i, j), planes(6, i, j), planes(7, i, j), planes(8, i, j));
  }));
  // The result is one weighted sum of the nine, so that the two sides store the same.
  const auto collide = []<class T>(const std::array<T, 9>& f, auto at_wall) {
    T density = f[0], u = 0.F, v = 0.F, total = 0.F;
    for (std::size_t k = 1; k != 9; ++k)
      density += f[k], u += f[k] * static_cast<float>(dx[k]), v += f[k] * static_cast<float>(dy[k]);
    u /= density, v /= density;
    for (std::size_t k = 0; k != 9; ++k) {
      const T along = 3.F * (u * static_cast<float>(dx[k]) + v * static_cast<float>(dy[k]));
      const T rest = density *
                     (k == 0  ? 4.F / 9
                      : k < 5 ? 1.F / 9
                              : 1.F / 36) *
                     (1.F + along + 0.5F * along * along - 1.5F * (u * u + v * v));
      total += at_wall(f[opposite[k]], T(f[k] + 1.7F * (rest - f[k]))) * static_cast<float>(k + 1);
    }
    return total;
  };
  row<float>(
      "Lattice Boltzmann on tuples, with walls", n, n,
      [&] {
        return stencil(use(grid), boundary::wrap, [&](auto s) {
          const auto f = [&]<std::size_t... K>(std::index_sequence<K...>) {
            return std::array<Exp<float>, 9>{get<K>(s(-dy[K], -dx[K]))...};
          }
          (std::make_index_sequence<9>());
          const auto is_wall = s.index(0) == 0 || s.index(0) == n - 1 || s.index(1) == 0 || s.index(1) == n - 1;
          return collide(f, [&](auto wall, auto fluid) { return cond(is_wall, wall, fluid); });
        });
      },
      [&, p = start.at](Index r, float* __restrict out) {
        const auto cell = [&](Index c, auto column, bool is_wall) __attribute__((flatten, always_inline)) {
          std::array<float, 9> f{};
          for (std::size_t k = 0; k != 9; ++k)
            f[k] = p[(static_cast<Index>(k) * n + (r - dy[k] + n) % n) * n + column(c - dx[k])];
          out[c] = collide(f, [=](float wall, float fluid) { return is_wall ? wall : fluid; });
        };
        const auto wrapped = [](Index c) { return (c + n) % n; };
        cell(0, wrapped, true), cell(n - 1, wrapped, true);
        for (Index c = 1; c != n - 1; ++c)
          r == 0 || r == n - 1 ? cell(c, std::identity(), true) : cell(c, std::identity(), false);
      });
}

void escape_times() {
  static constexpr Index n = 512;
  row<int>(
      "The Mandelbrot set", n, n,
      [&] {
        return generate(extents(n, n), [&](auto i, auto j) {
          const auto cy = cast<float>(i) / 256 - 1, cx = cast<float>(j) / 192 - 2;
          return get<2>(while_loop(
              tuple(0.F, 0.F, 0),
              [](auto s) {
                auto [x, y, k] = s;
                return x * x + y * y < 4 && k < 100;
              },
              [&](auto s) {
                auto [x, y, k] = s;
                return tuple(x * x - y * y + cx, 2 * x * y + cy, k + 1);
              }));
        });
      },
      [](Index r, int* out) {
        for (Index c = 0; c != n; ++c) {
          const float cy = static_cast<float>(r) / 256 - 1, cx = static_cast<float>(c) / 192 - 2;
          int k = 0;
          for (float x = 0, y = 0; x * x + y * y < 4 && k < 100; ++k)
            y = 2 * std::exchange(x, x * x - y * y + cx) * y + cy;
          out[c] = k;
        }
      });
}

/// Steps of simulations, in `generate`, `permute` and `concat`.
void simulations() {
  const Input<float> now(cells, 0, 1, 28), before(cells, 0, 1, 29), pulses(4, 0, 1, 30);
  const auto u = reshape(now.array, extents(side, side)), old = reshape(before.array, extents(side, side));
  row<float>(
      "A wave's step, with four sources", side, side,
      [&] {
        const auto next = generate(u.extents(), [&](auto i, auto j) {
          return cond(
              i > 0 && i < side - 1 && j > 0 && j < side - 1,
              2 * u(i, j) - old(i, j) + 0.2F * (u(i - 1, j) + u(i + 1, j) + u(i, j - 1) + u(i, j + 1) - 4 * u(i, j)),
              0.F);
        });
        return permute(
            pulses.array, next, [](auto k) { return tuple(100 * k + 1, Index{50}); }, std::plus{});
      },
      [p = now.at, q = before.at, s = pulses.at](Index r, float* __restrict out) {
        if (r == 0 || r == side - 1) return static_cast<void>(std::fill_n(out, side, 0.F));
        out[0] = out[side - 1] = 0;
        for (Index c = 1, i = r * side + 1; c != side - 1; ++c, ++i)
          out[c] = 2 * p[i] - q[i] + 0.2F * (p[i - side] + p[i + side] + p[i - 1] + p[i + 1] - 4 * p[i]);
        if (r % 100 == 1 && r < 400) out[50] += s[r / 100];
      });

  constexpr Index atoms = 1024;
  const auto places = reshape(slice(now.array, range(0, 3 * atoms)), extents(3, atoms));
  const auto force = [](auto x, auto y, auto z, auto nearest, auto choose) {
    const auto dx = x - nearest(x), dy = y - nearest(y), dz = z - nearest(z);
    const auto squared = dx * dx + dy * dy + dz * dz;
    const auto inverse = 1 / (squared + 0.01F);
    const auto cubed = inverse * inverse * inverse;
    return choose(squared < 0.1F, dx * inverse * cubed * (cubed - 0.5F));
  };
  row<float>(
      "Forces between all pairs in a periodic box", atoms, 1,
      [&] {
        return sum(generate(extents(atoms, atoms),
                            [&](auto i, auto j) {
                              const auto apart = [&](int k) { return Exp<float>(places(k, i) - places(k, j)); };
                              return force(
                                  apart(0), apart(1), apart(2), [](auto d) { return rint(d); },
                                  [](auto near, auto f) { return cond(near, f, 0.F); });
                            }),
                   axis<1>);
      },
      [&, p = now.at](Index r, float* out) {
        float total = 0;
#pragma omp simd reduction(+ : total)
        for (Index j = 0; j < atoms; ++j) {
          total += force(
              p[r] - p[j], p[atoms + r] - p[atoms + j], p[2 * atoms + r] - p[2 * atoms + j],
              [](float d) { return std::rint(d); }, [](bool near, float f) { return near ? f : 0.F; });
        }
        *out = total;
      });

  constexpr Index half = side / 2;
  const auto coarse = reshape(slice(before.array, range(0, half * half)), extents(half, half));
  row<float>(
      "A periodic coarse grid, interpolated and added", side, side,
      [&] {
        const auto wide = concat(coarse, slice(coarse, all, range(0, 1)));
        const auto padded = concat(wide, slice(wide, range(0, 1), all), axis<0>);
        return u + generate(u.extents(), [&](auto i, auto j) {
                 return 0.25F * (padded(i / 2, j / 2) + padded((i + 1) / 2, j / 2) + padded(i / 2, (j + 1) / 2) +
                                 padded((i + 1) / 2, (j + 1) / 2));
               });
      },
      [p = now.at, q = before.at](Index r, float* __restrict out) {
        const float *a = q + r / 2 * half, *b = q + (r + 1) / 2 % half * half;
        const auto pair_at = [&](Index c, Index next) {
          out[2 * c] = p[r * side + 2 * c] + 0.5F * (a[c] + b[c]);
          out[2 * c + 1] = p[r * side + 2 * c + 1] + 0.25F * (a[c] + b[c] + a[next] + b[next]);
        };
        for (Index c = 0; c != half - 1; ++c) pair_at(c, c + 1);
        pair_at(half - 1, 0);
      });
}
