// weft's side of layers.py: convolution and pooling layers in several layouts, and their gradients.
#include <weft/autodiff.hpp>

#include "arrays/harness.hpp"

namespace {

using Cube = Acc<float, Dims<3>>;
using Tensor = Acc<float, Dims<4>>;

/// The 3×3 windows of images whose channels come first.
Acc<float, Dims<6>> windows_of(const Tensor& x) {
  const Tensor padded = pad(pad(x, 1, 1, boundary::constant(0)), 1, 1, boundary::constant(0), axis<-2>);
  return generate(extents(x.extent(0), x.extent(1), x.extent(2), x.extent(3), 3, 3),
                  [&](auto n, auto c, auto y, auto z, auto i, auto j) { return padded(n, c, y + i, z + j); });
}

/// Windows at every second pixel, with no padding, of images whose channels come last.
Acc<float, Dims<6>> strided_windows_of(const Tensor& x, int side) {
  return generate(
      extents(x.extent(0), (x.extent(1) - side) / 2 + 1, (x.extent(2) - side) / 2 + 1, side, side, x.extent(3)),
      [&](auto n, auto y, auto z, auto i, auto j, auto c) { return x(n, 2 * y + i, 2 * z + j, c); });
}

Tensor dense(const Tensor& x, const Tensor& filters) {
  return max(einsum<"ocij,ncyzij->noyz">(filters, windows_of(x)), 0);
}

Tensor depthwise(const Tensor& x, const Cube& filters) { return einsum<"cij,ncyzij->ncyz">(filters, windows_of(x)); }

Tensor pooled(const Tensor& x) {
  const auto squares = reshape(x, extents(x.extent(0), x.extent(1), x.extent(2) / 2, 2, x.extent(3) / 2, 2));
  return maximum(squares, axis<3>, axis<5>);
}

Tensor strided(const Tensor& x, const Tensor& filters) {
  return tanh(einsum<"nyzijc,ijco->nyzo">(strided_windows_of(x, 5), filters));
}

Tensor overlapping(const Tensor& x) { return maximum(strided_windows_of(x, 3), axis<3>, axis<4>); }

/// A causal convolution of sequences, whose taps are four steps apart.
Cube dilated(const Cube& x, const Cube& filters) {
  const Tensor taps =
      generate(extents(x.extent(0), x.extent(1), filters.extent(2), x.extent(2)), [&](auto n, auto c, auto k, auto t) {
        const auto from = t - 4 * (filters.extent(2) - 1 - k);
        return cond(from >= 0, x(n, c, from), 0.F);
      });
  return einsum<"ock,nckt->not">(filters, taps);
}

/// The gradient of the squares of a layer's outputs, by each of its arguments.
template <class Layer, class... Arrays>
Application gradient(Layer layer, const Arrays&... arguments) {
  const auto parts = grad(std::tuple(arguments...), [&](auto at) { return sum(pow(std::apply(layer, at), 2)); });
  const auto joined = [](const auto&... part) { return timed(concat(std::vector<Acc<float>>{flatten(part)...})); };
  return {[parts] { static_cast<void>(synchronize(launch(parts))); }, std::apply(joined, parts).answer};
}

/// Adds a layer and its gradient. The ranks are those of its input and of its filters, if it has any.
template <std::size_t Rank, std::size_t... Filters, class Layer>
void add(Applications& applications, const std::string& name, Layer layer) {
  const auto arguments = [](const Inputs& inputs) {
    return std::tuple(inputs.get<Rank>("x"), inputs.get<Filters>("filters")...);
  };
  applications[name] = [=](const Inputs& inputs) { return timed(std::apply(layer, arguments(inputs))); };
  applications[name + "_gradient"] = [=](const Inputs& inputs) {
    return std::apply([&](const auto&... at) { return gradient(layer, at...); }, arguments(inputs));
  };
}

}  // namespace

int main(int argc, char** argv) {
  Applications applications;
  add<4, 4>(applications, "dense", dense);
  add<4, 3>(applications, "depthwise", depthwise);
  add<4>(applications, "pooled", pooled);
  add<4, 4>(applications, "strided", strided);
  add<4>(applications, "overlapping", overlapping);
  add<3, 3>(applications, "dilated", dilated);
  return time_application(applications, argc, argv);
}
