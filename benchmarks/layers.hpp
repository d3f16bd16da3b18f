// Convolution and pooling layers in several layouts, as windows under an `einsum` or a `maximum`.
#pragma once

#include <weft/autodiff.hpp>

namespace layers {

using namespace weft;
using Cube = Acc<float, Dims<3>>;
using Tensor = Acc<float, Dims<4>>;

/// The 3×3 windows of images whose channels come first.
inline Acc<float, Dims<6>> windows_of(const Tensor& x) {
  const Tensor padded = pad(pad(x, 1, 1, boundary::constant(0)), 1, 1, boundary::constant(0), axis<-2>);
  return generate(extents(x.extent(0), x.extent(1), x.extent(2), x.extent(3), 3, 3),
                  [&](auto n, auto c, auto y, auto z, auto i, auto j) { return padded(n, c, y + i, z + j); });
}

/// Windows at every second pixel, with no padding, of images whose channels come last.
inline Acc<float, Dims<6>> strided_windows_of(const Tensor& x, int side) {
  return generate(
      extents(x.extent(0), (x.extent(1) - side) / 2 + 1, (x.extent(2) - side) / 2 + 1, side, side, x.extent(3)),
      [&](auto n, auto y, auto z, auto i, auto j, auto c) { return x(n, 2 * y + i, 2 * z + j, c); });
}

inline Tensor dense(const Tensor& x, const Tensor& filters) {
  return max(einsum<"ocij,ncyzij->noyz">(filters, windows_of(x)), 0);
}

inline Tensor depthwise(const Tensor& x, const Cube& filters) {
  return einsum<"cij,ncyzij->ncyz">(filters, windows_of(x));
}

inline Tensor pooled(const Tensor& x) {
  const auto squares = reshape(x, extents(x.extent(0), x.extent(1), x.extent(2) / 2, 2, x.extent(3) / 2, 2));
  return maximum(squares, axis<3>, axis<5>);
}

inline Tensor strided(const Tensor& x, const Tensor& filters) {
  return tanh(einsum<"nyzijc,ijco->nyzo">(strided_windows_of(x, 5), filters));
}

inline Tensor overlapping(const Tensor& x) { return maximum(strided_windows_of(x, 3), axis<3>, axis<4>); }

/// A causal convolution of sequences, whose taps are four steps apart.
inline Cube dilated(const Cube& x, const Cube& filters) {
  const Tensor taps =
      generate(extents(x.extent(0), x.extent(1), filters.extent(2), x.extent(2)), [&](auto n, auto c, auto k, auto t) {
        const auto from = t - 4 * (filters.extent(2) - 1 - k);
        return cond(from >= 0, x(n, c, from), 0.F);
      });
  return einsum<"ock,nckt->not">(filters, taps);
}

/// The gradient of the squares of a layer's outputs, by each of its arguments.
template <class Layer, class... Arrays>
std::tuple<Arrays...> gradient_of(Layer layer, const Arrays&... arguments) {
  return grad(std::tuple(arguments...), [&](auto at) { return sum(pow(std::apply(layer, at), 2)); });
}

}  // namespace layers
