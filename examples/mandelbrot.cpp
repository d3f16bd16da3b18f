// Draws the Mandelbrot set, with a scalar loop in each pixel, and measures its area. Usage: mandelbrot [OUTPUT.png]
#include "picture.hpp"

int main(int argc, char** argv) try {
  using namespace weft;
  constexpr int height = 1000, width = 1200, most_rounds = 500;
  constexpr float pixel = 2.5F / height;

  const auto escape_time = [](auto row, auto column) {
    const auto c = complex(cast<float>(column) * pixel - 2.2F, cast<float>(row) * pixel - 1.25F);
    const auto stays = [](auto state) { return norm(get<0>(state)) <= 4 && get<1>(state) < most_rounds; };
    const auto step = [&](auto state) { return tuple(get<0>(state) * get<0>(state) + c, get<1>(state) + 1); };
    return get<1>(while_loop(tuple(c, 0), stays, step));
  };
  const auto rounds = use(launch(generate(extents(height, width), escape_time)));

  save_png(argc > 1 ? argv[1] : "mandelbrot.png", cond(rounds == most_rounds, 0, sqrt(cast<float>(rounds) / 80)));
  const double area = static_cast<double>(run(sum(rounds == most_rounds)).value()) * pixel * pixel;
  fmt::print("area {:.3f}; with more rounds it tends to 1.507\n", area);
  return area > 1.5 && area < 1.53 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
