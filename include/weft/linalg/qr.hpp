// The reduced QR factorisation, by Householder's reflections, with LAPACK's signs.
#pragma once

#include "weft/linalg/norms.hpp"
#include "weft/linalg/triangular.hpp"

namespace weft::inline WEFT_ABI::detail::matrices {

/// Q and R of a matrix that has at least as many rows as columns.
template <Field T>
std::tuple<Matrix<T>, Matrix<T>> reflected(const Matrix<T>& matrix) {
  // A reflection is I - tau v v^H, where v is 1 on the diagonal. The rest of each v is kept below that.
  using State = std::tuple<Matrix<T>, Acc<T>>;
  const auto shape = matrix.extents();
  const Index rows = matrix.extent(0), columns = matrix.extent(1);
  const auto along = [](const Acc<T>& v, const Matrix<T>& m) -> Acc<T> {
    return weft::sum(slice(conjugate(v), all, newaxis) * m, axis<0>);
  };
  const Exp<Real<T>> scale = balancing_factor(matrix);
  const State last =
      iterate(columns, State(matrix * scale, fill(columns, T(0))), [&](Index k, const State& state) -> State {
        const Matrix<T>& a = get<0>(state);
        const Exp<T> head = the(slice(a, k, k));
        const Exp<Real<T>> length =
            the(euclidean_norm(Acc<T>(generate(rows, [&](Index i) { return cond(i < k, 0, a(i, k)); }))));
        const Exp<bool> is_done = the(all_of(generate(rows, [&](Index i) { return i <= k || a(i, k) == 0; }))) &&
                                  head == weft::cast<T>(real_part(head));
        const Exp<Real<T>> opposite = cond(real_part(head) < 0, length, -length);
        // A column that is done already still has the slopes of its neighbours, unless it is all zeros.
        const Exp<bool> stays = length == 0 || (is_done && k + 1 == rows);
        const Exp<T> tau = cond(stays, 0, (opposite - head) / opposite);
        const Acc<T> v = generate(rows, [&](Index i) {
          return cond(i < k, 0, cond(i == k, 1, cond(stays, 0, a(i, k) / (head - opposite))));
        });
        const Acc<T> w = conjugate(tau) * along(v, a);
        const auto element = [&](Index i, Index j) {
          return cond(
              i < k || j < k, a(i, j),
              cond(j > k, a(i, j) - v(i) * w(j), cond(i > k, v(i), cond(stays, head, weft::cast<T>(opposite)))));
        };
        return {generate(a.extents(), element),
                generate(columns, [&](Index j) { return cond(j == k, tau, get<1>(state)(j)); })};
      });
  const Matrix<T> packed = with_extents(get<0>(last), shape);
  const Matrix<T> q =
      iterate_down(0, columns, identity<T>(rows, columns), [&](Index k, const Matrix<T>& later) -> Matrix<T> {
        const Acc<T> v = generate(rows, [&](Index i) { return cond(i < k, 0, cond(i == k, 1, packed(i, k))); });
        const Acc<T> w = slice(get<1>(last), k) * along(v, later);
        return generate(later.extents(), [&](Index i, Index j) { return later(i, j) - v(i) * w(j); });
      });
  return {with_extents(q, shape),
          generate(extents(columns, columns), [&](Index i, Index j) { return cond(i <= j, packed(i, j) / scale, 0); })};
}

/// A wide matrix has the Q of its first square, which then gives the rest of R.
template <Field T>
std::tuple<Matrix<T>, Matrix<T>, Verdict> qr_of(const Matrix<T>& a) {
  using Factors = std::tuple<Matrix<T>, Matrix<T>>;
  const Index side = min(a.extent(0), a.extent(1));
  const Matrix<T> tall = slice(a, all, range(0, side));
  const Factors own = reflected(tall);
  const Factors found = offering(Routine::geqrf, a.extent(0), own, [&] { return by_library::qr(tall); });
  // Where a reflection's first element is nearly zero, a library may take the other sign.
  const auto is_negative = [&](const Matrix<T>& r) {
    return real_part(diagonal_of(with_extents(r, extents(side, side)))) < 0;
  };
  const Acc<Real<T>> signs = cond(is_negative(get<1>(found)) == is_negative(get<1>(own)), Real<T>{1}, Real<T>{-1});
  const Factors plain(
      differentiated_as<T>(tall.extents(), get<0>(found), get<0>(own) * signs),
      differentiated_as<T>(extents(side, side), get<1>(found), slice(signs, all, newaxis) * get<1>(own)));
  const Factors factors = with_adjoint(tall, plain, [&](const Factors& by) {
    const Matrix<T>& q = get<0>(plain);
    const Matrix<T>& r = get<1>(plain);
    const Matrix<T> middle = hermitian<T>(matmul(r, adjoint(upper_part(get<1>(by)))) - matmul(adjoint(get<0>(by)), q));
    return adjoint(solve_upper(r, adjoint<T>(get<0>(by) + matmul(q, middle))));
  });
  const Matrix<T> r =
      concat(get<1>(factors), matmul(adjoint(get<0>(factors)), slice(a, all, range(side, from_end(0)))));
  return {get<0>(factors), r, min(finiteness(a), finiteness(r))};
}

}  // namespace weft::inline WEFT_ABI::detail::matrices
