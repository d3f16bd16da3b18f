// Lets heat spread over a plate whose edges wrap around. Usage: heat [OUTPUT.png]
// The steps of an `iterate` are fused, so that a tile goes through several before it is stored.
#include "picture.hpp"

int main(int argc, char** argv) try {
  using namespace weft;
  using Plate = Acc<float, Dims<2>>;
  constexpr int side = 1024, waves = 4, steps = 2000;
  constexpr float conductivity = 0.2F, angle = 2 * std::numbers::pi_v<float> * waves / side;

  const auto step = [](Plate plate) {
    return stencil(plate, boundary::wrap, [](auto s) {
      return s(0, 0) + conductivity * (s(-1, 0) + s(1, 0) + s(0, -1) + s(0, 1) - 4 * s(0, 0));
    });
  };
  const Plate ripple = generate(
      extents(side, side), [=](auto i, auto j) { return sin(angle * cast<float>(i)) * sin(angle * cast<float>(j)); });

  auto plate = synchronize(launch(ripple));
  for (int done = steps / 4; done <= steps; done += steps / 4) {
    plate = synchronize(launch(iterate(steps / 4, use(std::move(plate)), step)));
    fmt::print("step {:4} of {}: hottest {:.4f}\n", done, steps, run(maximum(use(plate))).value());
    static_cast<void>(std::fflush(stdout));
  }
  save_png(argc > 1 ? argv[1] : "heat.png", 0.5F + use(plate) / 2);

  // Each step scales such a ripple by a known factor.
  const double decay = std::pow(1 - 4 * conductivity * (1 - std::cos(double{angle})), steps);
  const float error = run(maximum(abs(use(plate) - decay * ripple))).value();
  fmt::print("at most {:.1e} from the exact solution\n", error);
  return error < 1e-4 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
