// Plain programs whose intermediate arrays an expert would keep on chip. They are timed on a CPU and modelled for a
// GPU.
#pragma once

#include <weft/weft.hpp>

namespace tiled {

using namespace weft;
using Matrix = Acc<float, Dims<2>>;
using Cube = Acc<float, Dims<3>>;
using Tensor = Acc<float, Dims<4>>;

inline Matrix box_sum(const Matrix& x) {
  return stencil(x, boundary::clamp, [](auto v) {
    Exp<float> total;
    for (int i = -1; i <= 1; ++i)
      for (int j = -1; j <= 1; ++j) total += v(i, j);
    return total;
  });
}

inline Matrix slope_across(const Matrix& x) {
  return stencil(x, boundary::clamp,
                 [](auto v) { return v(-1, 1) - v(-1, -1) + 2 * (v(0, 1) - v(0, -1)) + v(1, 1) - v(1, -1); });
}

inline Matrix slope_down(const Matrix& x) {
  return stencil(x, boundary::clamp,
                 [](auto v) { return v(1, -1) - v(-1, -1) + 2 * (v(1, 0) - v(-1, 0)) + v(1, 1) - v(-1, 1); });
}

template <class Boundary>
Matrix smoothed(const Matrix& x, Boundary edge) {
  const auto along = [](int i, int j) {
    return [=](auto s) {
      return 0.0625F * (s(-2 * i, -2 * j) + s(2 * i, 2 * j) + 4 * (s(-i, -j) + s(i, j)) + 6 * s(0, 0));
    };
  };
  return stencil(stencil(x, edge, along(1, 0)), edge, along(0, 1));
}

inline Matrix corners(const Matrix& image) {
  const Matrix x = slope_across(image), y = slope_down(image);
  const Matrix xx = box_sum(x * x), yy = box_sum(y * y), xy = box_sum(x * y);
  return xx * yy - xy * xy - 0.04F * pow(xx + yy, 2);
}

inline Matrix halved(const Matrix& x) {
  return slice(smoothed(x, boundary::clamp), range(0, x.extent(0), 2), range(0, x.extent(1), 2));
}

inline Matrix doubled(const Matrix& x) {
  const Matrix wide = generate(extents(x.extent(0), 2 * x.extent(1)), [&](auto i, auto j) {
    return 0.5F * (x(i, j / 2) + x(i, min((j + 1) / 2, x.extent(1) - 1)));
  });
  return generate(extents(2 * x.extent(0), wide.extent(1)),
                  [&](auto i, auto j) { return 0.5F * (wide(i / 2, j) + wide(min((i + 1) / 2, x.extent(0) - 1), j)); });
}

/// Strengthens the detail at each level of a Laplacian pyramid.
inline Matrix with_detail(const Matrix& x, int levels) {
  if (levels == 0) return x;
  const Matrix coarse = halved(x);
  return doubled(with_detail(coarse, levels - 1)) + 1.5F * (x - doubled(coarse));
}

inline Matrix pyramid(const Matrix& image) { return with_detail(image, 3); }

/// Four steps of Perona and Malik's diffusion, in a loop on the host.
inline Matrix diffusion(const Matrix& image) {
  Matrix u = image;
  for (int step = 0; step != 4; ++step) {
    const Matrix ease = stencil(
        u, boundary::clamp, [](auto s) { return 1 / (1 + pow(s(0, 1) - s(0, -1), 2) + pow(s(1, 0) - s(-1, 0), 2)); });
    u = stencil2(u, boundary::clamp, ease, boundary::clamp, [](auto s, auto e) {
      const auto flow = [&](int i, int j) { return e(i, j) * (s(i, j) - s(0, 0)); };
      return s(0, 0) + 0.2F * (flow(-1, 0) + flow(1, 0) + flow(0, -1) + flow(0, 1));
    });
  }
  return u;
}

inline Cube unsharp(const Cube& image) {
  const Matrix grey =
      0.3F * slice(image, 0, all, all) + 0.6F * slice(image, 1, all, all) + 0.1F * slice(image, 2, all, all);
  return image * (2 * grey - smoothed(grey, boundary::mirror));
}

inline Matrix edges(const Matrix& image) {
  const Matrix soft = smoothed(image, boundary::clamp);
  const Matrix x = slope_across(soft), y = slope_down(soft);
  return stencil(Matrix(sqrt(x * x + y * y)), boundary::clamp,
                 [](auto s) { return max(s(0, 0) - min(max(s(-1, 0), s(1, 0)), max(s(0, -1), s(0, 1))), 0); });
}

/// The right-hand side of Cahn and Hilliard's equation, twice, as a midpoint step on a torus.
inline Matrix phases(const Matrix& image) {
  const auto laplacian = [](const Matrix& f) -> Matrix {
    return roll(f, 1, axis<0>) + roll(f, -1, axis<0>) + roll(f, 1) + roll(f, -1) - 4 * f;
  };
  const auto rate = [&](const Matrix& c) { return laplacian(c * c * c - c - laplacian(c)); };
  return image + 0.002F * rate(image + 0.001F * rate(image));
}

template <class E, class Axis>
Acc<float, E> softmax(const Acc<float, E>& x, Axis along) {
  const Acc<float, E> powers = exp(x - maximum(x, along, keepdims));
  return powers / sum(powers, along, keepdims);
}

inline Matrix column_softmax(const Matrix& m) { return softmax(m, axis<0>); }

inline Tensor channel_norm(const Tensor& x) {
  const Tensor centred = x - mean(x, axis<1>, keepdims);
  return centred / sqrt(mean(centred * centred, axis<1>, keepdims) + 1e-5F);
}

inline Acc<float> nearest_centres(const Matrix& points, const Matrix& centres) {
  return minimum(sum(pow(slice(points, all, newaxis, all) - centres, 2), axis<2>), axis<1>);
}

inline Matrix min_plus(const Matrix& a, const Matrix& b) { return minimum(slice(a, all, all, newaxis) + b, axis<1>); }

}  // namespace tiled
