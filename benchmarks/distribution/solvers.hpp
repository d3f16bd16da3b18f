// The programs that are timed on ranks, and whose scaling is modelled. Each is written as for one device.
#pragma once

#include <weft/weft.hpp>

using Plate = weft::Acc<float, weft::Dims<2>>;
using Vector = weft::Acc<double>;

inline constexpr float conductivity = 0.2F;

inline Plate heat(const Plate& start, int rounds) {
  return iterate(rounds, start, [](Plate plate) {
    return stencil(plate, weft::boundary::wrap, [](auto s) {
      return s(0, 0) + conductivity * (s(-1, 0) + s(1, 0) + s(0, -1) + s(0, 1) - 4 * s(0, 0));
    });
  });
}

/// Some rounds towards the solution of `times_matrix(x) == b`.
template <class Array, std::invocable<Array> F>
Array conjugate_gradients(F times_matrix, const Array& b, int rounds) {
  const auto step = [&](auto state) {
    const auto [x, residual, direction, error] = state;
    const Array image = times_matrix(direction);
    const auto length = error / sum(direction * image);
    const Array next_residual = residual - length * image;
    const auto next_error = sum(next_residual * next_residual);
    return std::tuple(x + length * direction, next_residual, next_residual + next_error / error * direction,
                      next_error);
  };
  return std::get<0>(iterate(rounds, std::tuple(Array(b * 0.0), b, b, sum(b * b)), step));
}

using Field = weft::Acc<double, weft::Dims<2>>;

inline Field poisson(const Field& load, int rounds) {
  const auto laplacian = [](const Field& x) -> Field {
    return stencil(x, weft::boundary::constant(0.0),
                   [](auto s) { return 4 * s(0, 0) - s(-1, 0) - s(1, 0) - s(0, -1) - s(0, 1); });
  };
  return conjugate_gradients(laplacian, load, rounds);
}
