// Strengthens a picture's detail at several scales, through a Laplacian pyramid.
// Usage: local_contrast [PICTURE [OUTPUT.png]]. With no picture it draws soft rings.
//
// The program names some twenty arrays and no schedule. On a CPU they run as stages, a band of rows at a time.
#include "picture.hpp"

using namespace weft;
using Grey = Acc<float, Dims<2>>;

Grey halved(Grey image) {
  const auto along = [](int i, int j) {
    return [=](auto s) { return (s(-2 * i, -2 * j) + s(2 * i, 2 * j) + 4 * (s(-i, -j) + s(i, j)) + 6 * s(0, 0)) / 16; };
  };
  const Grey soft = stencil(stencil(image, boundary::mirror, along(1, 0)), boundary::mirror, along(0, 1));
  return slice(soft, range(0, image.extent(0), 2), range(0, image.extent(1), 2));
}

/// Interpolates `coarse` to the shape of `fine`.
Grey doubled(Grey coarse, Grey fine) {
  const Grey wide = generate(extents(coarse.extent(0), fine.extent(1)), [&](auto i, auto j) {
    return (coarse(i, j / 2) + coarse(i, min((j + 1) / 2, coarse.extent(1) - 1))) / 2;
  });
  return generate(fine.extents(), [&](auto i, auto j) {
    return (wide(i / 2, j) + wide(min((i + 1) / 2, coarse.extent(0) - 1), j)) / 2;
  });
}

/// Faint detail is multiplied by up to 1 + `gain`, and strong edges are left nearly as they are.
Grey enhanced(Grey image, int levels, float gain) {
  if (levels == 0) return image;
  const Grey coarse = halved(image);
  const Grey detail = image - doubled(coarse, image);
  return doubled(enhanced(coarse, levels - 1, gain), image) + detail + gain * detail / (1 + 20 * abs(detail));
}

int main(int argc, char** argv) try {
  const Grey rings = generate(extents(1001, 1503), [](auto i, auto j) {
    return 0.5F + 0.05F * sin(hypot(cast<float>(i) - 500, cast<float>(j) - 750) / 3);
  });
  const Grey image = use(launch(argc > 1 ? cast<float>(use(load_picture(argv[1]))) / 255 : rings));

  const Grey result = enhanced(image, 3, 2);
  save_png(argc > 2 ? argv[2] : "contrast.png", min(max(result, 0), 1));
  const Report plan = explain(default_device(), result);
  fmt::print("{} kernels move {} bytes, with {} of temporaries\n", plan.kernels, plan.bytes_moved,
             plan.temporary_bytes);

  // With no gain the pyramid gives the picture back.
  const auto [error, before, after] = run(maximum(abs(enhanced(image, 3, 0) - image)), stddev(image), stddev(result));
  fmt::print("the standard deviation goes from {:.4f} to {:.4f}\n", before.value(), after.value());
  return error.value() < 1e-5F && (argc > 1 || after.value() > before.value()) ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
