// Finds the edges in a picture by Canny's method. Usage: canny [PICTURE [OUTPUT.png]]
// With no picture it draws a noisy disc, whose edge is known.
#include "picture.hpp"

using namespace weft;
using Grey = Acc<float, Dims<2>>;
using Mask = Acc<bool, Dims<2>>;

Grey blur(Grey image) {
  const auto across = [](auto s) { return (s(0, -2) + 4 * s(0, -1) + 6 * s(0, 0) + 4 * s(0, 1) + s(0, 2)) / 16; };
  const auto down = [](auto s) { return (s(-2, 0) + 4 * s(-1, 0) + 6 * s(0, 0) + 4 * s(1, 0) + s(2, 0)) / 16; };
  return stencil(stencil(image, boundary::clamp, across), boundary::clamp, down);
}

/// The gradient's size where it peaks along its own direction, and 0 elsewhere.
Grey ridges(Grey image) {
  const auto gradient = stencil(image, boundary::clamp, [](auto s) {
    const auto x = s(-1, 1) + 2 * s(0, 1) + s(1, 1) - s(-1, -1) - 2 * s(0, -1) - s(1, -1);
    const auto y = s(1, -1) + 2 * s(1, 0) + s(1, 1) - s(-1, -1) - 2 * s(-1, 0) - s(-1, 1);
    return tuple(x, y, sqrt(x * x + y * y));
  });
  return stencil(gradient, boundary::clamp, [](auto s) {
    const auto [x, y, size] = s(0, 0);
    const auto peaks = [&](int i, int j) {
      return get<2>(s(0, 0)) > get<2>(s(i, j)) && get<2>(s(0, 0)) >= get<2>(s(-i, -j));
    };
    const auto diagonal = cond(x * y > 0, peaks(1, 1), peaks(1, -1));
    return cond(cond(abs(y) < 0.414F * abs(x), peaks(0, 1), cond(abs(x) < 0.414F * abs(y), peaks(1, 0), diagonal)),
                size, 0);
  });
}

/// The weak edges that are connected to a strong one.
Mask connected(Mask strong, Mask weak) {
  const auto touches = [](auto s) {
    return s(-1, -1) || s(-1, 0) || s(-1, 1) || s(0, -1) || s(0, 0) || s(0, 1) || s(1, -1) || s(1, 0) || s(1, 1);
  };
  const auto spread = [&](auto state) {
    const Mask grown =
        iterate(16, std::get<0>(state), [&](Mask edges) { return weak && stencil(edges, boundary::clamp, touches); });
    return std::tuple(grown, any_of(grown != std::get<0>(state)));
  };
  return std::get<0>(awhile(
      std::tuple(strong, unit(true)), [](auto state) { return std::get<1>(state); }, spread));
}

int main(int argc, char** argv) try {
  const Grey from_rim = generate(
      extents(400, 600), [](auto i, auto j) { return hypot(cast<float>(i) - 200, cast<float>(j) - 300) - 150; });
  const Grey image = argc > 1 ? cast<float>(use(load_picture(argv[1]))) / 255
                              : cast<float>(from_rim < 0) / 2 + random_uniform(from_rim.extents(), 1) / 8;

  const Grey strength = ridges(blur(image));
  const Mask strong = strength > 0.4F, weak = strength > 0.15F;
  const Mask edges = use(launch(connected(strong, weak)));
  save_png(argc > 2 ? argv[2] : "edges.png", cast<float>(edges));

  const auto [count, consistent] = run(sum(edges), all_of((edges || !strong) && (weak || !edges)));
  fmt::print("{} pixels are on an edge\n", count);
  const bool found_rim = argc > 1 || (count.value() > 800 && run(all_of(!edges || abs(from_rim) < 2)).value());
  return consistent.value() && found_rim ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
