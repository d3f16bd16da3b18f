// What the tables of many small problems share.
#pragma once

#include "side_by_side.hpp"

/// The peer fills in the answer of each of `count` problems, which is `width` numbers.
template <class T = float, class Make, class Solve>
void batch_row(std::string_view name, Index count, Index width, Make make, Solve solve) {
  std::vector<T> answers(static_cast<std::size_t>(count * width));
  const auto solve_all = [&, at = answers.data()] {
#pragma omp parallel for
    for (Index i = 0; i < count; ++i) solve(i, at + i * width);
  };
  compare(name, make, solve_all, answers);
}

template <class T, class... N>
auto shaped(const Input<T>& input, N... sizes) {
  return use(stored(use(input.values, extents(sizes...))));
}
