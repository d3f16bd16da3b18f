// Times programs that a C++ compiler is apt to leave scalar, on the default device, beside the same formulas as OpenMP
// loops. Usage: weft_vectors [WORD]
#include "side_by_side.hpp"

namespace {

using Byte = std::uint8_t;

/// `loop` fills in `count` elements of its result for each of `rows` numbers.
template <class T, class Make, class Loop>
void row(std::string_view name, Index rows, Index count, Make make, Loop loop) {
  std::vector<T> expected(static_cast<std::size_t>(rows * count));
  const auto by_openmp = [&, results = expected.data()] {
#pragma omp parallel for schedule(static)
    for (Index r = 0; r < rows; ++r) loop(r, results + r * count);
  };
  compare(name, make, by_openmp, expected);
}

constexpr Index side = 1024, cells = side * side;

void images() {
  const Input<Byte> rgb(3 * cells, 0, 256, 1);
  const auto pixels = reshape(rgb.array, extents(cells, 3));
  row<Byte>(
      "RGB bytes to grey", side, side,
      [&] {
        return generate(cells, [&](auto i) {
          return cast<Byte>(
              (77 * cast<int>(pixels(i, 0)) + 150 * cast<int>(pixels(i, 1)) + 29 * cast<int>(pixels(i, 2))) >> 8);
        });
      },
      [p = rgb.at](Index r, Byte* __restrict out) {
        for (Index c = 0, i = r * side; c != side; ++c, ++i)
          out[c] = static_cast<Byte>((77 * p[3 * i] + 150 * p[3 * i + 1] + 29 * p[3 * i + 2]) >> 8);
      });

  const Input<float> grey(cells, 0, 1, 2);
  const auto image = reshape(grey.array, extents(side, side));
  constexpr float scale = 0.7F;
  const auto bilinear = [](auto y, auto x, auto to_index, auto to_float, auto at) {
    const auto top = to_index(y), left = to_index(x);
    const auto down = y - to_float(top), right = x - to_float(left);
    return (at(top, left) * (1 - right) + at(top, left + 1) * right) * (1 - down) +
           (at(top + 1, left) * (1 - right) + at(top + 1, left + 1) * right) * down;
  };
  row<float>(
      "A bilinear resize", side, side,
      [&] {
        return generate(extents(side, side), [&](auto i, auto j) {
          return bilinear(
              Exp<float>(cast<float>(i) * scale), Exp<float>(cast<float>(j) * scale),
              [](auto v) { return cast<Index>(v); }, [](auto v) { return cast<float>(v); },
              [&](auto y, auto x) { return image(y, x); });
        });
      },
      [&, p = grey.at](Index r, float* __restrict out) {
        for (int c = 0; c != side; ++c)
          out[c] = bilinear(
              static_cast<float>(r) * scale, static_cast<float>(c) * scale, [](float v) { return static_cast<int>(v); },
              [](int v) { return static_cast<float>(v); }, [&](int y, int x) { return p[y * int{side} + x]; });
      });

  const Input<float> table(256, 0, 1, 3);
  const Input<int> keys(cells, 0, 256, 4);
  row<float>(
      "A look-up in a table, checked", side, side,
      [&] {
        return zip_with(keys.array, grey.array, [&](auto key, auto x) { return sqrt(table.array(key) * x + 1); });
      },
      [t = table.at, k = keys.at, x = grey.at](Index r, float* __restrict out) {
        for (Index c = 0; c != side; ++c) out[c] = std::sqrt(t[k[r * side + c]] * x[r * side + c] + 1);
      });
}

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

void products() {
  static constexpr Index n = 2048;
  const Input<Byte> packed(n * n / 2, 0, 256, 6);
  const Input<float> xs(n, 0, 1, 7);
  const auto weights = reshape(packed.array, extents(n, n / 2));
  row<float>(
      "A matrix of 4-bit weights by a vector", n, 1,
      [&] {
        return sum(generate(extents(n, n),
                            [&](auto i, auto j) {
                              return cast<float>((cast<int>(weights(i, j / 2)) >> (cast<int>(j % 2) * 4) & 15) - 7) *
                                     xs.array(j);
                            }),
                   axis<1>);
      },
      [w = packed.at, x = xs.at](Index r, float* out) {
        float total = 0;
#pragma omp simd reduction(+ : total)
        for (Index j = 0; j < n / 2; ++j) {
          const int pair = w[r * n / 2 + j];
          total += static_cast<float>((pair & 15) - 7) * x[2 * j] + static_cast<float>((pair >> 4) - 7) * x[2 * j + 1];
        }
        *out = total;
      });

  constexpr Index rows = 1 << 14, width = 32;
  const Input<int> lengths(rows, 1, 32, 8);
  std::vector<int> ends(rows + 1);
  std::partial_sum(lengths.values.begin(), lengths.values.end(), ends.begin() + 1);
  const Input<int> columns(ends.back(), 0, rows, 9);
  const Input<float> entries(ends.back(), 0, 1, 10), dense(rows * width, 0, 1, 11);
  const auto offsets = stored(use(ends));
  const auto by_rows = [e = ends.data(), c = columns.at, a = entries.at, b = dense.at](Index r, float* __restrict out) {
    std::fill_n(out, width, 0.F);
    for (int k = e[r]; k != e[r + 1]; ++k)
      for (Index j = 0; j != width; ++j) out[j] += a[k] * b[c[k] * width + j];
  };
  row<float>(
      "A sparse matrix by 32 columns, by `for_loop`", rows, width,
      [&, starts = use(offsets), right = reshape(dense.array, extents(rows, width))] {
        return generate(extents(rows, width), [&](auto i, auto j) {
          return for_loop(starts(i), starts(i + 1), 0.F,
                          [&](auto k, auto total) { return total + entries.array(k) * right(columns.array(k), j); });
        });
      },
      by_rows);
  row<float>(
      "The same by `fold_seg`", rows, width,
      [&, right = reshape(dense.array, extents(rows, width))] {
        const auto terms = generate(extents(width, entries.array.size()),
                                    [&](auto j, auto k) { return entries.array(k) * right(columns.array(k), j); });
        return transpose(fold_seg(terms, lengths.array, 0.F, std::plus{}));
      },
      by_rows);
}

/// These two have other programs of weft's as their peers.
void narrow_products() {
  constexpr Index n = 4096;
  const Input<std::int8_t> bytes(n * n, -128, 128, 19);
  const Input<Byte> packed(n * n / 2, 0, 256, 20);
  const Input<float> floats(side * side, 0, 1, 21), xs(n, 0, 1, 22);
  const auto a = reshape(slice(bytes.array, range(0, side * side)), extents(side, side));
  const auto b = reshape(floats.array, extents(side, side));
  pair(
      "An `int8` matrix product, over one in `float`", [&] { release(stored(matmul(a, a))); },
      [&] { release(stored(matmul(b, b))); });
  const auto weights = reshape(packed.array, extents(n, n / 2));
  const auto unpacked = generate(extents(n, n), [&](auto i, auto j) {
    return cast<float>((cast<int>(weights(i, j / 2)) >> (cast<int>(j % 2) * 4) & 15) - 7);
  });
  pair(
      "4-bit weights by a vector, over 8-bit ones", [&] { release(stored(matmul(unpacked, xs.array))); },
      [&] { release(stored(matmul(cast<float>(reshape(bytes.array, extents(n, n))), xs.array))); });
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

void mixed_types() {
  const Input<Byte> rgba(4 * cells, 0, 256, 12);
  const auto pixels = reshape(rgba.array, extents(cells, 4));
  row<Byte>(
      "RGBA bytes times their alpha", side, 3 * side,
      [&] {
        return generate(extents(cells, 3), [&](auto i, auto c) {
          return cast<Byte>(cast<int>(pixels(i, c)) * cast<int>(pixels(i, 3)) / 255);
        });
      },
      [p = rgba.at](Index r, Byte* __restrict out) {
        for (Index c = 0, i = r * side; c != side; ++c, ++i)
          for (Index k = 0; k != 3; ++k) out[3 * c + k] = static_cast<Byte>(p[4 * i + k] * p[4 * i + 3] / 255);
      });

  const Input<std::int16_t> voice(cells, -30000, 30000, 13), music(cells, -30000, 30000, 14);
  row<std::int16_t>(
      "Two 16-bit sounds, mixed and clipped", side, side,
      [&] { return cast<std::int16_t>(cast<float>(voice.array) * 0.8F + cast<float>(music.array) * 0.6F); },
      [a = voice.at, b = music.at](Index r, std::int16_t* __restrict out) {
        for (Index c = 0, i = r * side; c != side; ++c, ++i)
          out[c] = static_cast<std::int16_t>(
              std::clamp(static_cast<float>(a[i]) * 0.8F + static_cast<float>(b[i]) * 0.6F, -32768.F, 32767.F));
      });

  const Input<double> squares(cells / 4, 1, 1e6, 15);
  row<double>(
      "Newton's method until it converges", side / 4, side,
      [&] {
        return map(squares.array, [](auto a) {
          return while_loop(
              a, [&](auto x) { return abs(x * x - a) > 1e-9 * a; }, [&](auto x) { return (x + a / x) / 2; });
        });
      },
      [p = squares.at](Index r, double* out) {
        for (Index c = 0; c != side; ++c) {
          const double a = p[r * side + c];
          double x = a;
          while (std::abs(x * x - a) > 1e-9 * a) x = (x + a / x) / 2;
          out[c] = x;
        }
      });

  const Input<float> grey(cells, 0, 1, 16);
  const auto image = reshape(grey.array, extents(side, side));
  row<float>(
      "An image rotated, with black outside", side, side,
      [&] {
        return generate(extents(side, side), [&](auto i, auto j) {
          const auto y = cast<int>(0.75F * cast<float>(i) + 0.5F * cast<float>(j) - 200),
                     x = cast<int>(0.75F * cast<float>(j) - 0.5F * cast<float>(i) + 400);
          return cond(y >= 0 && y < int{side} && x >= 0 && x < int{side}, image(y, x), 0.F);
        });
      },
      [p = grey.at](Index r, float* __restrict out) {
        for (int c = 0; c != side; ++c) {
          const auto i = static_cast<float>(r), j = static_cast<float>(c);
          const auto y = static_cast<int>(0.75F * i + 0.5F * j - 200), x = static_cast<int>(0.75F * j - 0.5F * i + 400);
          out[c] = y >= 0 && y < side && x >= 0 && x < side ? p[y * int{side} + x] : 0.F;
        }
      });

  const Input<std::uint32_t> keys(cells, 0, 4e9, 17);
  const std::uint32_t buckets = 1000 + keys.values.front() % 1000;
  row<std::uint32_t>(
      "A hash, modulo a number of buckets", side, side,
      [&] { return map(keys.array, [&](auto key) { return ((key ^ key >> 15U) * 2246822519U) % buckets; }); },
      [=, p = keys.at](Index r, std::uint32_t* __restrict out) {
        for (Index c = 0, i = r * side; c != side; ++c, ++i) out[c] = ((p[i] ^ p[i] >> 15U) * 2246822519U) % buckets;
      });

  const Input<float> taps(31, 0, 1, 18);
  row<float>(
      "A filter of 31 taps, by `for_loop`", side - 1, side,
      [&] {
        return generate(cells - side, [&](auto i) {
          return for_loop(taps.array.size(), 0.F,
                          [&](auto k, auto total) { return total + taps.array(k) * grey.array(i + k); });
        });
      },
      [t = taps.at, p = grey.at](Index r, float* __restrict out) {
        std::fill_n(out, side, 0.F);
        for (Index k = 0; k != 31; ++k)
          for (Index c = 0; c != side; ++c) out[c] += t[k] * p[r * side + c + k];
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

/// The library was not tuned on these.
void set_aside() {
  const Input<Byte> front(cells, 0, 256, 23), back(cells, 0, 256, 24);
  row<Byte>(
      "Two images of bytes, cross-faded", side, side,
      [&] { return cast<Byte>((cast<int>(front.array) * 90 + cast<int>(back.array) * 165 + 127) / 255); },
      [a = front.at, b = back.at](Index r, Byte* __restrict out) {
        for (Index c = 0, i = r * side; c != side; ++c, ++i)
          out[c] = static_cast<Byte>((a[i] * 90 + b[i] * 165 + 127) / 255);
      });
  row<Byte>(
      "Sobel's edges in bytes", side, side,
      [&] {
        return stencil(reshape(front.array, extents(side, side)), boundary::clamp, [](auto s) {
          const auto at = [&](int y, int x) { return cast<int>(s(y, x)); };
          return cast<Byte>(
              min(abs(at(-1, 1) + 2 * at(0, 1) + at(1, 1) - at(-1, -1) - 2 * at(0, -1) - at(1, -1)), 255));
        });
      },
      [p = front.at](Index r, Byte* __restrict out) {
        const Byte *up = p + std::max<Index>(r - 1, 0) * side, *own = p + r * side,
                   *down = p + std::min(r + 1, side - 1) * side;
        const auto edge = [&](Index left, Index right) {
          return static_cast<Byte>(std::min(
              std::abs(up[right] + 2 * own[right] + down[right] - up[left] - 2 * own[left] - down[left]), 255));
        };
        out[0] = edge(0, 1), out[side - 1] = edge(side - 2, side - 1);
        for (Index c = 1; c != side - 1; ++c) out[c] = edge(c - 1, c + 1);
      });

  const Input<float> places(cells, 0, 4094, 25), curve(4096, 0, 1, 26);
  row<float>(
      "A curve, interpolated at given places", side, side,
      [&] {
        return map(places.array, [&](auto x) {
          const auto k = cast<Index>(x);
          return curve.array(k) + (x - cast<float>(k)) * (curve.array(k + 1) - curve.array(k));
        });
      },
      [x = places.at, t = curve.at](Index r, float* __restrict out) {
        for (Index c = 0, i = r * side; c != side; ++c, ++i) {
          const auto k = static_cast<int>(x[i]);
          out[c] = t[k] + (x[i] - static_cast<float>(k)) * (t[k + 1] - t[k]);
        }
      });

  const auto rows = reshape(places.array, extents(side, side));
  row<float>(
      "Each row's correlation with itself, rolled", side, 1, [&] { return sum(rows * roll(rows, 7), axis<1>); },
      [p = places.at](Index r, float* out) {
        const float* const x = p + r * side;
        float total = 0;
        for (Index c = 0; c != 7; ++c) total += x[c] * x[c + side - 7];
#pragma omp simd reduction(+ : total)
        for (Index c = 7; c < side; ++c) total += x[c] * x[c - 7];
        *out = total;
      });
  row<float>(
      "Row sums of a series of 20 terms", side / 4, 1,
      [&] {
        return sum(map(slice(rows, range(0, side / 4), all),
                       [](auto x) {
                         return for_loop(20, 1.F,
                                         [&](auto k, auto total) { return 1 + total * x / cast<float>(8192 + k); });
                       }),
                   axis<1>);
      },
      [p = places.at](Index r, float* out) {
        float total = 0;
#pragma omp simd reduction(+ : total)
        for (Index c = 0; c < side; ++c) {
          float series = 1;
#pragma GCC unroll 20
          for (int k = 0; k != 20; ++k) series = 1 + series * p[r * side + c] / static_cast<float>(8192 + k);
          total += series;
        }
        *out = total;
      });

  const Input<std::int16_t> stereo(2 * cells, -30000, 30000, 27);
  row<std::int16_t>(
      "Stereo sound to mono", side, side,
      [&] {
        return generate(cells, [&](auto i) {
          return cast<std::int16_t>((cast<int>(stereo.array(2 * i)) + cast<int>(stereo.array(2 * i + 1))) / 2);
        });
      },
      [p = stereo.at](Index r, std::int16_t* __restrict out) {
        for (Index c = 0, i = r * side; c != side; ++c, ++i)
          out[c] = static_cast<std::int16_t>((p[2 * i] + p[2 * i + 1]) / 2);
      });
}

}  // namespace

int main(int argc, char** argv) {
  return print_table(argc, argv, [] {
    images();
    lattice();
    products();
    escape_times();
    mixed_types();
    simulations();
    print_mean("those");
    set_aside();
    print_mean("those set aside");
    narrow_products();
  });
}
