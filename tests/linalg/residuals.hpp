// Matrices of a chosen condition, and residuals that are scaled as LAPACK's tests scale them.
#pragma once

#include <weft/linalg.hpp>

#include "support/test.hpp"

using Wide = std::complex<double>;

/// A matrix on the host. Its arithmetic shares nothing with weft's.
struct Plain {
  i64 rows, columns;
  std::vector<Wide> cells = std::vector<Wide>(static_cast<std::size_t>(rows * columns));

  Wide& operator()(i64 i, i64 j) { return cells.begin()[i * columns + j]; }
  Wide operator()(i64 i, i64 j) const { return cells.begin()[i * columns + j]; }

  template <class F>
  static Plain of(i64 rows, i64 columns, F element) {
    Plain made{rows, columns};
    for (i64 k = 0; k != rows * columns; ++k) made.cells.begin()[k] = element(k / columns, k % columns);
    return made;
  }

  static Plain identity(i64 side) {
    return of(side, side, [](i64 i, i64 j) { return i == j ? 1.0 : 0.0; });
  }
  [[nodiscard]] Plain adjoint() const {
    return of(columns, rows, [this](i64 i, i64 j) { return std::conj((*this)(j, i)); });
  }
  /// The diagonal matrix of a column.
  [[nodiscard]] Plain spread() const {
    return of(rows, rows, [this](i64 i, i64 j) { return i == j ? (*this)(i, 0) : 0.0; });
  }
  [[nodiscard]] Plain scaled(double factor) const {
    return of(rows, columns, [&](i64 i, i64 j) { return (*this)(i, j) * factor; });
  }

  /// The largest sum of a column's magnitudes, or NaN.
  [[nodiscard]] double norm() const {
    double largest = 0;
    for (i64 j = 0; j != columns; ++j) {
      double total = 0;
      for (i64 i = 0; i != rows; ++i) total += std::abs((*this)(i, j));
      largest = total > largest || std::isnan(total) ? total : largest;
    }
    return largest;
  }

  friend Plain operator-(const Plain& a, const Plain& b) {
    return of(a.rows, a.columns, [&](i64 i, i64 j) { return a(i, j) - b(i, j); });
  }
  friend Plain operator*(const Plain& a, const Plain& b) {
    return of(a.rows, b.columns, [&](i64 i, i64 j) {
      Wide total;
      for (i64 k = 0; k != a.columns; ++k) total += a(i, k) * b(k, j);
      return total;
    });
  }
};

template <class T>
inline constexpr bool is_complex = !std::is_floating_point_v<T>;
template <class T>
inline constexpr double roundoff = std::numeric_limits<decltype(std::abs(T()))>::epsilon();

template <class T>
Plain random_matrix(i64 rows, i64 columns, unsigned seed) {
  const std::vector<double> parts = random_values<double>(2 * rows * columns, -(1 << 20), 1 << 20, seed);
  return Plain::of(rows, columns, [&](i64 i, i64 j) {
    const auto own = parts.begin() + 2 * (i * columns + j);
    return Wide(own[0], is_complex<T> ? own[1] : 0) * 0x1p-20;
  });
}

/// The product of two random reflections.
template <class T>
Plain random_unitary(i64 side, unsigned seed) {
  const auto reflection = [side](const Plain& v) {
    return Plain::identity(side) - (v * v.adjoint()).scaled(2 / (v.adjoint() * v).norm());
  };
  return reflection(random_matrix<T>(side, 1, seed)) * reflection(random_matrix<T>(side, 1, seed + 100));
}

/// Its singular values are `value` of their numbers. It is Hermitian if it is square and the seeds are equal.
template <class T, class F>
Plain with_values(i64 rows, i64 columns, F value, unsigned left = 1, unsigned right = 2) {
  return random_unitary<T>(rows, left) *
         Plain::of(rows, columns, [&](i64 i, i64 j) { return i == j ? value(i) : 0.0; }) *
         random_unitary<T>(columns, right).adjoint();
}

/// Values that fall evenly in their logarithms, from 1 to 1 / `condition`.
inline auto falling(i64 count, double condition) {
  return [=](i64 k) {
    return std::pow(condition, -static_cast<double>(k) / static_cast<double>(std::max<i64>(count - 1, 1)));
  };
}

template <class T>
Acc<T, Dims<2>> on_device(const Plain& m) {
  std::vector<T> cells;
  for (const Wide cell : m.cells) {
    if constexpr (is_complex<T>)
      cells.emplace_back(cell);
    else
      cells.push_back(static_cast<T>(cell.real()));
  }
  return use(std::move(cells), extents(m.rows, m.columns));
}

/// A vector becomes a column.
template <class T, class E>
Plain on_host(const Array<T, E>& array) {
  const i64 columns = E::rank() == 1 ? 1 : array.extent(E::rank() - 1);
  return Plain::of(array.extent(0), columns, [&](i64 i, i64 j) { return Wide(array.data()[i * columns + j]); });
}

/// LAPACK's tests pass a residual below 30 times the roundoff of `size`, for each row or column.
template <class T>
bool is_small(const Plain& residual, double size) {
  const double bound =
      30 * roundoff<T> * static_cast<double>(std::max({residual.rows, residual.columns, i64{1}})) * size;
  UNSCOPED_INFO("a residual is " << residual.norm() << ", and its bound " << bound);
  return residual.norm() <= bound;
}

template <class T>
bool has_orthonormal_columns(const Plain& q) {
  return is_small<T>(q.adjoint() * q - Plain::identity(q.columns),
                     std::max(1.0, static_cast<double>(q.rows) / static_cast<double>(std::max<i64>(q.columns, 1))));
}
