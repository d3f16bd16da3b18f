// A convolutional layer with a bias and a ReLU. The windows are never stored: they are read as the operand of one
// contraction, whose epilogue is the rest of the layer.
#include <weft/weft.hpp>

using namespace weft;
using Tensor = Acc<float, Dims<4>>;

/// `images` are batch x channel x height x width, and `filters` are output x channel x 3 x 3.
Tensor layer(const Tensor& images, const Tensor& filters, const Acc<float>& bias) {
  const Tensor padded = pad(pad(images, 1, 1, boundary::constant(0)), 1, 1, boundary::constant(0), axis<-2>);
  const auto windows =
      generate(extents(images.extent(0), images.extent(1), images.extent(2), images.extent(3), 3, 3),
               [&](auto n, auto c, auto y, auto x, auto i, auto j) { return padded(n, c, y + i, x + j); });
  return max(einsum<"ocij,ncyxij->noyx">(filters, windows) + slice(bias, all, newaxis, newaxis), 0);
}

int main() try {
  const Tensor images = use(launch(random_normal(extents(4, 16, 40, 40), 1)));
  const Tensor filters = use(launch(random_normal(extents(32, 16, 3, 3), 2)));
  const Acc<float> bias = use(launch(random_normal(32, 3)));
  fmt::print("{}\n", explain(default_device(), layer(images, filters, bias)));

  const auto result = run(layer(images, filters, bias));
  const auto window = slice(images, 2, all, range(9, 12), range(19, 22));
  const auto direct = run(max(sum(filters * window, axis<1>, axis<2>, axis<3>) + bias, 0));
  bool right = true;
  for (int output = 0; output != 32; ++output)
    right = right && std::abs(result(2, output, 10, 20) - direct(output)) < 1e-3F;
  fmt::print("one pixel agrees with its direct sum: {}\n", right);
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
