// Images, and other programs that mix types of several widths.
#include "vectors/rows.hpp"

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
