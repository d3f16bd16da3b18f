// Recovers the speed of sound inside a medium from the waves that cross it. Usage: inversion [OUTPUT.png]
// The picture has the true medium on the left, and what was recovered on the right.
#include <weft/autodiff.hpp>

#include "picture.hpp"

using namespace weft;
using Medium = Acc<float, Dims<2>>;
using Field = Acc<float, Dims<3>>;  // one wave for each shot

namespace {

constexpr int side = 64, shots = 6, receivers = 48, steps = 200, rounds = 60;
constexpr float background = 0.5F, turn = 2 * std::numbers::pi_v<float>;

/// A bell of some width about a place.
Medium bell(Exp<float> y, Exp<float> x, float width) {
  return generate(extents(side, side), [=](auto i, auto j) {
    return exp(-(pow(cast<float>(i) - y, 2) + pow(cast<float>(j) - x, 2)) / (width * width));
  });
}

/// What a ring of receivers hears in each step, of pulses that start at places on that ring.
Field listen(const Medium& speed) {
  const auto on_ring = [](auto fraction) {
    return std::tuple(side / 2 + 28 * sin(turn * fraction), side / 2 + 28 * cos(turn * fraction));
  };
  const Field pulses = vmap(cast<float>(iota(shots)) / shots, [&](auto fraction) {
    const auto [y, x] = on_ring(the(fraction));
    return bell(y, x, 3);
  });
  const auto laplacian = [](auto s) { return s(0, -1, 0) + s(0, 1, 0) + s(0, 0, -1) + s(0, 0, 1) - 4 * s(0, 0, 0); };
  const auto [last, heard] = unfold(steps, std::tuple(pulses, pulses), [&](auto /*step*/, auto state) {
    const Field now = get<0>(state);
    const Field next = 2 * now - get<1>(state) + speed * speed * stencil(now, boundary::constant(0), laplacian);
    return std::tuple(std::tuple(next, now), generate(extents(shots, receivers), [&](auto shot, auto receiver) {
                        const auto [y, x] = on_ring(cast<float>(receiver) / receivers);
                        return next(shot, cast<int>(y), cast<int>(x));
                      }));
  });
  return heard;
}

}  // namespace

int main(int argc, char** argv) try {
  const Medium truth = background + 0.06F * bell(24.F, 25.F, 7) - 0.06F * bell(40.F, 38.F, 6);
  const Field observed = use(launch(listen(truth)));
  const auto misfit = [&](const Medium& speed) { return sum(pow(listen(speed) - observed, 2)); };
  const auto error_of = [&](const Medium& speed) { return run(sqrt(mean(pow(speed - truth, 2)))).value(); };

  // Each step goes along a running mean of the gradient, and is a little shorter than the last.
  Medium speed = fill(extents(side, side), background), direction = 0 * speed;
  const float first_error = error_of(speed);
  for (int round = 0; round != rounds; ++round) {
    const auto [value, gradient] = value_and_grad(speed, misfit);
    const Medium mean_gradient = 0.7F * direction + gradient / maximum(abs(gradient));
    auto [left, next_direction, next_speed] =
        launch(value, mean_gradient, speed - 0.003F * std::pow(0.95F, static_cast<float>(round)) * mean_gradient);
    direction = use(std::move(next_direction));
    speed = use(std::move(next_speed));
    if (round % 5 == 0) fmt::print("round {:2} of {}: misfit {:.4f}\n", round, rounds, run(use(left)).value());
    static_cast<void>(std::fflush(stdout));
  }
  save_png(argc > 1 ? argv[1] : "inversion.png", 0.5F + 8 * (concat(truth, speed) - background));

  const float share = error_of(speed) / first_error;
  fmt::print("{:.0f}% of the first guess's error is left\n", 100 * share);
  return share < 0.1F ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
