// The parts of the table of programs that a C++ compiler is apt to leave scalar.
#pragma once

#include "side_by_side.hpp"

using Byte = std::uint8_t;

/// `loop` fills in `count` elements of its result for each of `rows` numbers.
template <class T, class Make, class Loop>
void row(std::string_view name, Index rows, Index count, Make make, Loop loop) {
  std::vector<T> expected(static_cast<std::size_t>(rows * count));
  const auto by_openmp = [&, results = expected.data()] {
#pragma omp parallel for schedule(static)
    for (Index r = 0; r < rows; ++r) loop(r, results + r * count);
  };
  compare(name, make, by_openmp, expected);
}

inline constexpr Index side = 1024, cells = side * side;

void images();
void mixed_types();
void lattice();
void escape_times();
void simulations();
void products();
void narrow_products();
void set_aside();
