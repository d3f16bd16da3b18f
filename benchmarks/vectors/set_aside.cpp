// Programs that the library was not tuned on.
#include "vectors/rows.hpp"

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
