// The pipelines, time steps and layers that are also timed on a CPU.
#include "layers.hpp"
#include "programs/setting.hpp"
#include "tiled_programs.hpp"
#include "time_steps.hpp"

namespace whole {
namespace {

/// The expert makes so many passes, each of which reads and writes the image once.
template <auto Function, int Passes = 1>
Job of_image(Setting& s) {
  const Index n = s.size(8192, 40);
  return s.job({times(8, Passes, n, n), Passes}, Function(s.input(n, n)));
}

/// The expert has a kernel for each level on the way down, and one on the way up.
Job pyramid(Setting& s) {
  const Index n = s.size(8192, 40);
  return s.job({times(19.6, n, n), 6}, tiled::pyramid(s.input(n, n)));
}

Job unsharp(Setting& s) {
  const Index n = s.size(4096, 20);
  return s.job({times(24, n, n)}, tiled::unsharp(s.input(3, n, n)));
}

/// A smoothing along each axis of a volume in turn.
Job smoothed_volume(Setting& s) {
  const Index n = s.size(400, 9);
  const auto along = [](const tiled::Cube& x, int i, int j, int k) -> tiled::Cube {
    return stencil(x, boundary::clamp, [=](auto v) { return 0.25F * (v(-i, -j, -k) + 2 * v(0, 0, 0) + v(i, j, k)); });
  };
  return s.job({times(8, n, n, n)}, along(along(along(s.input(n, n, n), 1, 0, 0), 0, 1, 0), 0, 0, 1));
}

/// The expert makes one pass for every four steps.
template <auto Function, int Fields>
Job of_steps(Setting& s) {
  const Index n = s.size(4096, 12);
  const int steps = static_cast<int>(s.size(40, 5));
  const double passes = times(steps) / 4;
  return s.job({times(8, Fields, passes, n, n), passes}, Function(s.input_within(0, 0.5F, n, n), n, steps));
}

/// Diffusion on a torus, written by indices, with weights that are read from an array.
tiled::Matrix heat_by_indices(const tiled::Matrix& start, Index n, int steps) {
  const Acc<float> weights = slice(start, 0, range(0, 2));
  return iterate(steps, start, [&](const tiled::Matrix& u) {
    return generate(extents(n, n), [&](auto i, auto j) {
      const auto near = u((i + n - 1) % n, j) + u((i + 1) % n, j) + u(i, (j + n - 1) % n) + u(i, (j + 1) % n);
      return weights(0) * u(i, j) + 0.1F * near;
    });
  });
}

/// Three smoothings by slices, each of which leaves out the border.
tiled::Matrix shrinking(tiled::Matrix x) {
  for (int pass = 0; pass != 3; ++pass) {
    const auto part = [&](int i, int j) {
      return slice(x, range(i, x.extent(0) - 2 + i), range(j, x.extent(1) - 2 + j));
    };
    x = 0.125F * (part(0, 1) + part(2, 1) + part(1, 0) + part(1, 2)) + 0.5F * part(1, 1);
  }
  return x;
}

Job column_softmax(Setting& s) {
  const Index n = s.size(1024, 9), columns = s.size(65536, 40);
  return s.job({times(8, n, columns)}, tiled::column_softmax(s.input(n, columns)));
}

Job channel_norm(Setting& s) {
  const Index n = s.size(64, 2), channels = s.size(64, 5), side = s.size(128, 6);
  return s.job({times(8, n, channels, side, side)}, tiled::channel_norm(s.input(n, channels, side, side)));
}

/// Each term takes two instructions, neither of which is a fused multiply-add.
Job min_plus(Setting& s) {
  const Index n = s.size(2048, 20);
  const Matrix a = s.input(n, n), b = s.input(n, n);
  return s.job({times(12, n, n), 1, in_float(times(4, n, n, n))}, tiled::min_plus(a, b));
}

enum class Pass : std::uint8_t { forward, gradient };

/// A layer whose expert is bound by bytes. Its outputs are `part` of its inputs. For a gradient the expert stores
/// those, and then reads both again.
template <class Layer, class... Filters>
Job light_layer(Setting& s, Pass pass, double cells, double part, Layer layer, const layers::Tensor& x,
                const Filters&... filters) {
  if (pass == Pass::forward) return s.job({times(4, 1 + part, cells)}, layer(x, filters...));
  const Expert expert{times(12 + 8 * part, cells), 2};
  return std::apply([&](const auto&... parts) { return s.job(expert, parts...); },
                    layers::gradient_of(layer, x, filters...));
}

template <Pass Which>
Job depthwise(Setting& s) {
  const Index n = s.size(32, 2), c = s.size(128, 3), side = s.size(112, 6);
  const layers::Tensor x = s.input(n, c, side, side);
  return light_layer(s, Which, times(n, c, side, side), 1, layers::depthwise, x, s.input(c, 3, 3));
}

template <Pass Which>
Job pooled(Setting& s) {
  const Index n = s.size(32, 2), c = s.size(128, 3), side = s.size(112, 6);
  return light_layer(s, Which, times(n, c, side, side), 0.25, layers::pooled, s.input(n, c, side, side));
}

template <Pass Which>
Job overlapping(Setting& s) {
  const Index n = s.size(32, 2), c = s.size(128, 3), side = s.size(113, 7);
  return light_layer(s, Which, times(n, c, side, side), 0.25, layers::overlapping, s.input(n, side, side, c));
}

Job convolution_gradient(Setting& s) {
  const Index n = s.size(32, 2), c = s.size(128, 8), side = s.size(56, 6);
  const layers::Tensor x = s.input(n, c, side, side), filters = s.input(c, c, 3, 3);
  const auto [by_x, by_filters] = layers::gradient_of(layers::dense, x, filters);
  return s.job({times(24, n, c, side, side), 3, in_float(times(3 * 18, n, c, c, side, side))}, by_x, by_filters);
}

}  // namespace

std::vector<Program> tiles() {
  return {{"pyramid", pyramid},
          {"diffusion", of_image<tiled::diffusion, 2>},
          {"unsharp", unsharp},
          {"edges", of_image<tiled::edges>},
          {"phases", of_image<tiled::phases>},
          {"shrinking", of_image<shrinking>},
          {"smoothed_volume", smoothed_volume},
          {"heat_with_edges", of_steps<time_steps::heat, 1>},
          {"heat_by_indices", of_steps<heat_by_indices, 1>},
          {"leapfrog", of_steps<time_steps::leapfrog, 2>},
          {"reaction", of_steps<time_steps::reaction, 2>},
          {"shallow_water", of_steps<time_steps::shallow_water, 3>},
          {"column_softmax", column_softmax},
          {"channel_norm", channel_norm},
          {"min_plus", min_plus},
          {"depthwise", depthwise<Pass::forward>},
          {"depthwise_gradient", depthwise<Pass::gradient>},
          {"pooled", pooled<Pass::forward>},
          {"pooled_gradient", pooled<Pass::gradient>},
          {"overlapping", overlapping<Pass::forward>},
          {"overlapping_gradient", overlapping<Pass::gradient>},
          {"conv_float_gradient", convolution_gradient}};
}

}  // namespace whole
