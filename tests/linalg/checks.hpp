// Holds each factorisation of one matrix to its residuals.
#pragma once

#include "linalg/residuals.hpp"

template <class T>
void check_solves(const Plain& a) {
  const i64 n = a.rows;
  const Plain b = random_matrix<T>(n, 2, 7).scaled(n == 0 ? 1 : a.norm());
  const auto [packed, swaps] = linalg::lu(on_device<T>(a));
  const auto [x, factors, rows] = run(linalg::solve(on_device<T>(a), on_device<T>(b)), packed, swaps);
  CHECK(is_small<T>(a * on_host(x) - b, a.norm() * on_host(x).norm()));
  Plain swapped = a;
  for (i64 k = 0; k != n * n; ++k) std::swap(swapped(k / n, k % n), swapped(rows(k / n), k % n));
  const Plain both = on_host(factors);
  const Plain l = Plain::of(n, n, [&](i64 i, i64 j) { return j < i ? both(i, j) : i == j ? 1.0 : 0.0; });
  CHECK(is_small<T>(l * Plain::of(n, n, [&](i64 i, i64 j) { return j >= i ? both(i, j) : 0.0; }) - swapped, a.norm()));
}

/// Whatever is above the diagonal must not be read.
inline Plain lower_alone(const Plain& a) {
  return Plain::of(a.rows, a.rows, [&](i64 i, i64 j) { return j <= i ? a(i, j) : std::nan(""); });
}

template <class T>
void check_cholesky(const Plain& a) {
  const Plain l = on_host(run(linalg::cholesky(on_device<T>(lower_alone(a)))));
  CHECK(is_small<T>(l * l.adjoint() - a, a.norm()));
  CHECK(Plain::of(a.rows, a.rows, [&](i64 i, i64 j) { return j > i ? l(i, j) : 0.0; }).norm() == 0);
}

template <class T>
void check_eigenvalues(const Plain& a) {
  const auto [w, v] =
      std::apply([](const auto&... parts) { return run(parts...); }, linalg::eigh(on_device<T>(lower_alone(a))));
  CHECK(std::ranges::is_sorted(w));
  CHECK(has_orthonormal_columns<T>(on_host(v)));
  CHECK(is_small<T>(on_host(v) * on_host(w).spread() * on_host(v).adjoint() - a, a.norm()));
}

template <class T>
void check_rectangle(const Plain& a) {
  const auto [by_q, by_r] = linalg::qr(on_device<T>(a));
  const auto [by_u, by_s, by_vh] = linalg::svd(on_device<T>(a));
  const auto [q, r, u, s, vh] = run(by_q, by_r, by_u, by_s, by_vh);
  CHECK(has_orthonormal_columns<T>(on_host(q)));
  CHECK(is_small<T>(on_host(q) * on_host(r) - a, a.norm()));
  CHECK(Plain::of(r.extent(0), a.columns, [&, &r = r](i64 i, i64 j) { return j < i ? Wide(r(i, j)) : 0.0; }).norm() ==
        0);
  CHECK(std::ranges::is_sorted(s, std::greater{}));
  CHECK(has_orthonormal_columns<T>(on_host(u)));
  CHECK(has_orthonormal_columns<T>(on_host(vh).adjoint()));
  CHECK(is_small<T>(on_host(u) * on_host(s).spread() * on_host(vh) - a, a.norm()));
}
