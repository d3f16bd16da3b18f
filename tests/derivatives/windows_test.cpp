// Gradients through the windows of convolutions and of pooling.
#include "derivatives/check.hpp"
#include "fuzz/dice.hpp"

namespace {

using Images = Acc<double, Dims<4>>;  // by image, row, column and channel

struct Sliding {
  i64 taps, stride, dilation, padding;

  [[nodiscard]] i64 places(i64 extent) const { return (extent + 2 * padding - dilation * (taps - 1) - 1) / stride + 1; }
  [[nodiscard]] Exp<i64> at(Exp<i64> place, Exp<i64> tap) const { return stride * place + dilation * tap - padding; }
};

Acc<double, Dims<6>> windows_of(const Images& x, Sliding down, Sliding across, i64 height, i64 width) {
  return generate(extents(x.extent(0), down.places(height), across.places(width), down.taps, across.taps, x.extent(3)),
                  [&](auto n, auto y, auto z, auto i, auto j, auto c) -> Exp<double> {
                    const Exp<i64> row = down.at(y, i), column = across.at(z, j);
                    if (down.padding + across.padding == 0) return x(n, row, column, c);
                    return cond(row >= 0 && row < height && column >= 0 && column < width, x(n, row, column, c), 0.0);
                  });
}

Images images_of(const Vector& numbers, i64 count, i64 height, i64 width, i64 channels) {
  return reshape(numbers, extents(count, height, width, channels));
}

}  // namespace

TEST_CASE("convolutions and pooling have derivatives under any stride, dilation and padding") {
  for (std::uint64_t seed = 0; seed != (runs_kernels() ? 2 : 30); ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    const auto draw = [&] {
      return Sliding{dice.pick({1, 2, 3}), dice.pick({1, 1, 2, 3}), dice.pick({1, 1, 2}), dice.pick({0, 0, 1})};
    };
    const Sliding down = seed == 0 ? Sliding{3, 2, 1, 1} : draw(), across = seed == 0 ? Sliding{2, 1, 2, 1} : draw();
    const Images filters = images_of(generic(down.taps * across.taps * 6, 5), down.taps, across.taps, 2, 3);
    const bool pools = seed % 4 == 1, masks = dice.one_in(2);
    const Function layer = [&](const Vector& x) -> Vector {
      const auto windows = windows_of(images_of(x, 2, 5, 6, 2), down, across, 5, 6);
      if (pools) return flatten(maximum(windows, axis<3>, axis<4>));
      const Images y = einsum<"nyzijc,ijco->nyzo">(windows, filters);
      return flatten(masks ? Images(cond(y > 0.1, y, 0.0)) : y);
    };
    seed < 3 ? check_derivatives(generic(120), layer) : check_first_order(generic(120), layer);
  }
}

TEST_CASE("an element that no window of a convolution reads has no part in the gradient") {
  const Images filters = images_of(generic(8, 5, 1, 2), 1, 2, 2, 2);
  for (const Sliding across : {Sliding{2, 2, 1, 0}, Sliding{2, 3, 1, 0}}) {
    // The slope of the root is infinite in the one column that is left out.
    const i64 skipped = across.stride == 2 ? 4 : 2;
    const Vector x = cond(iota(10) / 2 == skipped, 0.0, generic(10, 1, 1, 2));
    const std::vector<double> found = values(grad(x, [&](const Vector& at) {
      return sum(einsum<"nyzijc,ijco->nyzo">(windows_of(images_of(sqrt(at), 1, 1, 5, 2), {1, 1, 1, 0}, across, 1, 5),
                                             filters));
    }));
    for (i64 k = 0; k != 10; ++k) CHECK((k / 2 == skipped ? found.begin()[k] == 0 : found.begin()[k] > 0));
  }
}

TEST_CASE("the gradient of a convolution stores no windows") {
  for (const Sliding sliding : {Sliding{5, 1, 1, 2}, Sliding{7, 2, 1, 0}}) {
    const i64 size = 4 * 33 * 33 * 16;
    const std::tuple arguments(
        images_of(compute(fill(extents(size), 1.0)), 4, 33, 33, 16),
        images_of(generic(sliding.taps * sliding.taps * 256), sliding.taps, sliding.taps, 16, 16));
    const auto gradient = grad(arguments, [&](const auto& at) {
      return sum(sin(einsum<"nyzijc,ijco->nyzo">(windows_of(get<0>(at), sliding, sliding, 33, 33), get<1>(at))));
    });
    CHECK(explain(device("cpu"), gradient).temporary_bytes < 5 * size * sizeof(double));
  }
}
