// The method of conjugate gradients, which the benchmarks and the tests of several ranks share.
#pragma once

#include <weft/weft.hpp>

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
