// Time steps on a square grid, as a NumPy user would first write them. Each starts all its fields from one grid.
#pragma once

#include <weft/weft.hpp>

namespace time_steps {

using namespace weft;
using Grid = Acc<float, Dims<2>>;

/// Every size gets about equally many cells in all, but for the extremes.
constexpr int steps_for(std::int64_t side) {
  return static_cast<int>(std::clamp<std::int64_t>((std::int64_t{1} << 25) / (side * side), 10, 5000));
}

/// Diffusion, with three edges set after each step.
inline Grid heat(const Grid& start, std::int64_t n, int steps) {
  return iterate(steps, start, [&](Grid u) {
    const auto in = range(1, n - 1), before = range(0, n - 2), after = range(2, n);
    u = update(u, in, in,
               0.25F * (slice(u, before, in) + slice(u, after, in) + slice(u, in, before) + slice(u, in, after)));
    u = update(u, all, n - 1, slice(u, all, n - 2));
    u = update(u, 0, all, slice(u, 1, all));
    return update(u, n - 1, all, 1.F);
  });
}

/// Maxwell's equations on Yee's grid.
inline Grid maxwell(const Grid& start, std::int64_t n, int steps) {
  return std::get<2>(iterate(steps, std::tuple(start, start, start), [&](auto fields) {
    auto [ex, ey, hz] = fields;
    const auto low = range(0, n - 1), high = range(1, n);
    ey = update(ey, high, all, slice(ey, high, all) - 0.5F * (slice(hz, high, all) - slice(hz, low, all)));
    ex = update(ex, all, high, slice(ex, all, high) - 0.5F * (slice(hz, all, high) - slice(hz, all, low)));
    const Grid curl = slice(ex, low, high) - slice(ex, low, low) + slice(ey, high, low) - slice(ey, low, low);
    return std::tuple(ex, ey, update(hz, low, low, slice(hz, low, low) - 0.7F * curl));
  }));
}

inline Grid around(const Grid& u) { return roll(u, 1, axis<0>) + roll(u, -1, axis<0>) + roll(u, 1) + roll(u, -1); }

/// Two species that react and diffuse on a torus.
inline Grid reaction(const Grid& start, std::int64_t /*n*/, int steps) {
  return std::get<0>(iterate(steps, std::tuple(start, start), [](auto fields) {
    const auto& [u, v] = fields;
    const Grid eaten = 0.01F * u * v * v;
    return std::tuple(Grid(0.2F * (u + around(u)) - eaten + 0.002F * (1 - u)),
                      Grid(0.6F * v + 0.1F * around(v) + eaten - 0.003F * (v - 0.2F)));
  }));
}

/// Leapfrog steps within fixed edges.
inline Grid leapfrog(const Grid& start, std::int64_t n, int steps) {
  return std::get<0>(iterate(steps, std::tuple(start, start), [&](auto fields) {
    const auto& [u, earlier] = fields;
    const auto in = range(1, n - 1), before = range(0, n - 2), after = range(2, n);
    const Grid near = slice(u, before, in) + slice(u, after, in) + slice(u, in, before) + slice(u, in, after);
    return std::tuple(update(earlier, in, in, slice(u, in, in) + 0.25F * near - slice(earlier, in, in)), u);
  }));
}

/// The shallow water equations on a torus, by Lax and Friedrichs.
inline Grid shallow_water(const Grid& start, std::int64_t /*n*/, int steps) {
  return std::get<0>(iterate(steps, std::tuple(start, start, start), [](auto fields) {
    const auto& [h, u, v] = fields;
    const auto dx = [](const Grid& f) -> Grid { return roll(f, -1) - roll(f, 1); };
    const auto dy = [](const Grid& f) -> Grid { return roll(f, -1, axis<0>) - roll(f, 1, axis<0>); };
    return std::tuple(Grid(0.25F * around(h) - 0.05F * (dx(h * u) + dy(h * v))),
                      Grid(0.25F * around(u) - 0.05F * (u * dx(u) + v * dy(u) + dx(h))),
                      Grid(0.25F * around(v) - 0.05F * (u * dx(v) + v * dy(v) + dy(h))));
  }));
}

}  // namespace time_steps
