// The programs that are timed on ranks, and whose scaling is modelled. Each is written as for one device.
#pragma once

#include <weft/weft.hpp>

#include "conjugate_gradients.hpp"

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

using Field = weft::Acc<double, weft::Dims<2>>;

inline Field poisson(const Field& load, int rounds) {
  const auto laplacian = [](const Field& x) -> Field {
    return stencil(x, weft::boundary::constant(0.0),
                   [](auto s) { return 4 * s(0, 0) - s(-1, 0) - s(1, 0) - s(0, -1) - s(0, 1); });
  };
  return conjugate_gradients(laplacian, load, rounds);
}
