// Gravity among 4,096 bodies. All pairs are written as a matrix, which is never stored.
#include <weft/weft.hpp>

using namespace weft;

struct Body {
  float x, y, u, v;  // its place and its velocity
};
WEFT_RECORD(Body, x, y, u, v)

constexpr int count = 4096, steps = 250;
constexpr float mass = 1.F / count, softening = 0.01F, tick = 0.002F;

/// `f` of each other body's offset and inverse distance, as a matrix with a row for each body.
template <class F>
auto pairs(Acc<Body> bodies, F f) {
  return zip_with(replicate(bodies, all, count), replicate(bodies, count, all), [&](auto own, auto other) {
    const auto dx = other.x - own.x, dy = other.y - own.y;
    return f(dx, dy, rsqrt(dx * dx + dy * dy + softening));
  });
}

/// One leapfrog step: drift, kick, drift.
Acc<Body> step(Acc<Body> bodies) {
  const auto drift = [](auto b) { return Exp<Body>(b.x + tick / 2 * b.u, b.y + tick / 2 * b.v, b.u, b.v); };
  const auto pull = [](auto dx, auto dy, auto inverse) {
    const auto strength = mass * inverse * inverse * inverse;
    return tuple(dx * strength, dy * strength);
  };
  bodies = compute(map(bodies, drift));
  const auto [ax, ay] = unzip(pairs(bodies, pull));
  const auto kick = [](auto b, auto du, auto dv) { return Exp<Body>(b.x, b.y, b.u + tick * du, b.v + tick * dv); };
  return map(zip_with(bodies, sum(ax, axis<1>), sum(ay, axis<1>), kick), drift);
}

float energy(Acc<Body> bodies) {
  const auto kinetic = sum(map(bodies, [](auto b) { return b.u * b.u + b.v * b.v; }));
  const auto potential = sum(sum(pairs(bodies, [](auto, auto, auto inverse) { return inverse; }), axis<1>));
  return run(mass / 2 * (kinetic - mass * potential)).value();
}

int main() try {
  const auto circling = [](auto x, auto y) { return Exp<Body>(x, y, -0.3F * y, 0.3F * x); };
  Buffer<Body> bodies = synchronize(launch(zip_with(random_normal(count, 1), random_normal(count, 2), circling)));
  const float before = energy(use(bodies));
  float after = before;
  for (int done = 50; done <= steps; done += 50) {
    bodies = synchronize(launch(iterate(50, use(std::move(bodies)), step)));
    after = energy(use(bodies));
    fmt::print("step {:3} of {}: energy {:.5f}, from {:.5f}\n", done, steps, after, before);
    static_cast<void>(std::fflush(stdout));
  }
  return std::abs(after / before - 1) < 1e-3 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
