// weft's side of tiles.py: programs whose intermediate arrays an expert would keep on chip.
#include <weft/autodiff.hpp>

#include "arrays/harness.hpp"

namespace {

using Matrix = Acc<float, Dims<2>>;
using Cube = Acc<float, Dims<3>>;

Matrix box_sum(const Matrix& x) {
  return stencil(x, boundary::clamp, [](auto v) {
    Exp<float> total;
    for (int i = -1; i <= 1; ++i)
      for (int j = -1; j <= 1; ++j) total += v(i, j);
    return total;
  });
}

Matrix slope_across(const Matrix& x) {
  return stencil(x, boundary::clamp,
                 [](auto v) { return v(-1, 1) - v(-1, -1) + 2 * (v(0, 1) - v(0, -1)) + v(1, 1) - v(1, -1); });
}

Matrix slope_down(const Matrix& x) {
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

Application corners(const Inputs& inputs) {
  const Matrix image = inputs.get<2>("image");
  const Matrix x = slope_across(image), y = slope_down(image);
  const Matrix xx = box_sum(x * x), yy = box_sum(y * y), xy = box_sum(x * y);
  return timed(Matrix(xx * yy - xy * xy - 0.04F * pow(xx + yy, 2)));
}

Matrix halved(const Matrix& x) {
  return slice(smoothed(x, boundary::clamp), range(0, x.extent(0), 2), range(0, x.extent(1), 2));
}

Matrix doubled(const Matrix& x) {
  const Matrix wide = generate(extents(x.extent(0), 2 * x.extent(1)), [&](auto i, auto j) {
    return 0.5F * (x(i, j / 2) + x(i, min((j + 1) / 2, x.extent(1) - 1)));
  });
  return generate(extents(2 * x.extent(0), wide.extent(1)),
                  [&](auto i, auto j) { return 0.5F * (wide(i / 2, j) + wide(min((i + 1) / 2, x.extent(0) - 1), j)); });
}

/// Strengthens the detail at each level of a Laplacian pyramid.
Matrix with_detail(const Matrix& x, int levels) {
  if (levels == 0) return x;
  const Matrix coarse = halved(x);
  return doubled(with_detail(coarse, levels - 1)) + 1.5F * (x - doubled(coarse));
}

Application pyramid(const Inputs& inputs) { return timed(with_detail(inputs.get<2>("image"), 3)); }

/// Four steps of Perona and Malik's diffusion, in a loop on the host.
Application diffusion(const Inputs& inputs) {
  Matrix u = inputs.get<2>("image");
  for (int step = 0; step != 4; ++step) {
    const Matrix ease = stencil(
        u, boundary::clamp, [](auto s) { return 1 / (1 + pow(s(0, 1) - s(0, -1), 2) + pow(s(1, 0) - s(-1, 0), 2)); });
    u = stencil2(u, boundary::clamp, ease, boundary::clamp, [](auto s, auto e) {
      const auto flow = [&](int i, int j) { return e(i, j) * (s(i, j) - s(0, 0)); };
      return s(0, 0) + 0.2F * (flow(-1, 0) + flow(1, 0) + flow(0, -1) + flow(0, 1));
    });
  }
  return timed(u);
}

Application unsharp(const Inputs& inputs) {
  const Cube image = inputs.get<3>("image");
  const Matrix grey =
      0.3F * slice(image, 0, all, all) + 0.6F * slice(image, 1, all, all) + 0.1F * slice(image, 2, all, all);
  return timed(Cube(image * (2 * grey - smoothed(grey, boundary::mirror))));
}

Application edges(const Inputs& inputs) {
  const Matrix soft = smoothed(inputs.get<2>("image"), boundary::clamp);
  const Matrix x = slope_across(soft), y = slope_down(soft);
  return timed(stencil(Matrix(sqrt(x * x + y * y)), boundary::clamp,
                       [](auto s) { return max(s(0, 0) - min(max(s(-1, 0), s(1, 0)), max(s(0, -1), s(0, 1))), 0); }));
}

/// The right-hand side of Cahn and Hilliard's equation, twice, as a midpoint step on a torus.
Application phases(const Inputs& inputs) {
  const auto laplacian = [](const Matrix& f) -> Matrix {
    return roll(f, 1, axis<0>) + roll(f, -1, axis<0>) + roll(f, 1) + roll(f, -1) - 4 * f;
  };
  const auto rate = [&](const Matrix& c) { return laplacian(c * c * c - c - laplacian(c)); };
  const Matrix c = inputs.get<2>("image");
  return timed(Matrix(c + 0.002F * rate(c + 0.001F * rate(c))));
}

template <class E, class Axis>
Acc<float, E> softmax(const Acc<float, E>& x, Axis along) {
  const Acc<float, E> powers = exp(x - maximum(x, along, keepdims));
  return powers / sum(powers, along, keepdims);
}

Application column_softmax(const Inputs& inputs) { return timed(softmax(inputs.get<2>("m"), axis<0>)); }

Application channel_norm(const Inputs& inputs) {
  const Acc<float, Dims<4>> x = inputs.get<4>("x");
  const Acc<float, Dims<4>> centred = x - mean(x, axis<1>, keepdims);
  return timed(Acc<float, Dims<4>>(centred / sqrt(mean(centred * centred, axis<1>, keepdims) + 1e-5F)));
}

Cube attend(const Cube& q, const Cube& k, const Cube& v) {
  return matmul(softmax(Cube(0.125F * matmul(q, transpose(k, axis<0>, axis<2>, axis<1>))), axis<-1>), v);
}

Application attention(const Inputs& inputs) {
  return timed(attend(inputs.get<3>("q"), inputs.get<3>("k"), inputs.get<3>("v")));
}

Application gradient_of(Cube (*function)(const Cube&, const Cube&, const Cube&), const Inputs& inputs) {
  const auto [q, k, v] = grad(std::tuple(inputs.get<3>("q"), inputs.get<3>("k"), inputs.get<3>("v")),
                              [=](auto x) { return sum(pow(std::apply(function, x), 2)); });
  const std::tuple all(q, k, v);
  return {[all] { static_cast<void>(synchronize(launch(all))); }, timed(Cube(q + k + v)).answer};
}

Application attention_gradient(const Inputs& inputs) { return gradient_of(attend, inputs); }

Cube attend_to_earlier(const Cube& q, const Cube& k, const Cube& v) {
  const Cube scores = 0.125F * matmul(q, transpose(k, axis<0>, axis<2>, axis<1>));
  const auto is_seen = slice(iota(q.extent(1)), all, newaxis) >= iota(k.extent(1));
  return matmul(softmax(Cube(cond(is_seen, scores, -INFINITY)), axis<-1>), v);
}

Application causal_attention(const Inputs& inputs) {
  return timed(attend_to_earlier(inputs.get<3>("q"), inputs.get<3>("k"), inputs.get<3>("v")));
}

Application causal_gradient(const Inputs& inputs) { return gradient_of(attend_to_earlier, inputs); }

/// Several texts are packed into one sequence, and each token sees the earlier ones of its own.
Application packed_attention(const Inputs& inputs) {
  const Acc<int> text = inputs.get<1, int>("text");
  const Cube scores = einsum<"hid,hjd->hij">(inputs.get<3>("q"), inputs.get<3>("k"));
  const Cube masked = generate(scores.extents(), [&](auto h, auto i, auto j) {
    return cond(j > i || text(i) != text(j), -1e30F, scores(h, i, j) / 8);
  });
  return timed(einsum<"hij,hjd->hid">(softmax(masked, axis<2>), inputs.get<3>("v")));
}

/// Each head has a penalty that grows with the distance between the tokens.
Application biased_attention(const Inputs& inputs) {
  const Cube scores = einsum<"hid,hjd->hij">(inputs.get<3>("q"), inputs.get<3>("k"));
  const Cube biased = generate(scores.extents(), [&](auto h, auto i, auto j) {
    return 0.125F * scores(h, i, j) - 0.01F * cast<float>(h) * cast<float>(abs(i - j));
  });
  return timed(einsum<"hij,hjd->hid">(softmax(biased, axis<2>), inputs.get<3>("v")));
}

Application nearest_centres(const Inputs& inputs) {
  const Matrix points = inputs.get<2>("points"), centres = inputs.get<2>("centres");
  return timed(minimum(sum(pow(slice(points, all, newaxis, all) - centres, 2), axis<2>), axis<1>));
}

Application k_means(const Inputs& inputs) {
  const Matrix points = inputs.get<2>("points"), centres = inputs.get<2>("centres");
  const auto nearest = argmin(sum(pow(slice(points, all, newaxis, all) - centres, 2), axis<2>), axis<1>);
  const auto totals = permute(
      points, fill(centres.extents(), 0.F), [&](auto i, auto j) { return index(nearest(i), j); }, std::plus{});
  return timed(Matrix(totals / slice(cast<float>(max(histogram(nearest, centres.extent(0)), 1)), all, newaxis)));
}

Application min_plus(const Inputs& inputs) {
  const Matrix a = inputs.get<2>("a"), b = inputs.get<2>("b");
  return timed(minimum(slice(a, all, all, newaxis) + b, axis<1>));
}

Application laplace_kernel(const Inputs& inputs) {
  const Matrix x = inputs.get<2>("x"), y = inputs.get<2>("y");
  const Cube apart = generate(extents(x.extent(0), y.extent(0), x.extent(1)),
                              [&](auto i, auto j, auto k) { return abs(x(i, k) - y(j, k)); });
  return timed(matmul(Matrix(exp(-0.05F * sum(apart, axis<2>))), inputs.get<1>("weights")));
}

}  // namespace

int main(int argc, char** argv) {
#define WEFT_ROW(name) \
  { #name, name }
  const Applications applications{WEFT_ROW(corners),
                                  WEFT_ROW(pyramid),
                                  WEFT_ROW(diffusion),
                                  WEFT_ROW(unsharp),
                                  WEFT_ROW(edges),
                                  WEFT_ROW(phases),
                                  WEFT_ROW(column_softmax),
                                  WEFT_ROW(channel_norm),
                                  WEFT_ROW(attention),
                                  WEFT_ROW(attention_gradient),
                                  WEFT_ROW(causal_attention),
                                  WEFT_ROW(causal_gradient),
                                  WEFT_ROW(packed_attention),
                                  WEFT_ROW(biased_attention),
                                  WEFT_ROW(k_means),
                                  WEFT_ROW(nearest_centres),
                                  WEFT_ROW(min_plus),
                                  WEFT_ROW(laplace_kernel)};
#undef WEFT_ROW
  return time_application(applications, argc, argv);
}
