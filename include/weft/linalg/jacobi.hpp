// Eigenvalues and singular values by Jacobi's rotations. In round r of a sweep, index i is paired with (r - i) mod n.
// The pairs are then disjoint, so a round is one operation on whole arrays, and n rounds meet every pair.
#pragma once

#include "weft/linalg/qr.hpp"

namespace weft::inline WEFT_ABI::detail::matrices {

inline constexpr int most_sweeps = 60;  // About ten suffice at any size.

inline Index partner(const Index& round, const Index& i, const Index& count) {
  return cond(i <= round, round - i, round - i + count);
}

/// The tangent t of the rotation that makes the Hermitian block of `i` and its partner diagonal. The new vector i is a
/// multiple of itself plus t times the partner's. `shared` is the block's element in row `i`.
template <Field T>
Exp<T> tangent_of(const Exp<Real<T>>& own, const Exp<Real<T>>& other, const Exp<T>& shared, const Exp<bool>& is_first) {
  const Exp<Real<T>> half = (own - other) * 0.5;
  const Exp<Real<T>> divisor = abs(half) + hypot(half, abs(shared));
  return cond(shared == 0, 0, conjugate(shared) / cond(half > 0 || (half == 0 && is_first), divisor, -divisor));
}

template <Field T>
Acc<Real<T>> cosines_of(const Acc<T>& tangents) {
  return 1 / sqrt(1 + squared(tangents));
}

/// Rotates the rows in pairs.
template <Field T>
Matrix<T> rotated(const Matrix<T>& rows, const Acc<T>& tangents, const Index& round) {
  const Acc<Real<T>> cosines = cosines_of(tangents);
  return generate(rows.extents(), [&](Index i, Index j) {
    return (rows(i, j) + tangents(i) * rows(partner(round, i, rows.extent(0)), j)) * cosines(i);
  });
}

/// The positions that sort some numbers. To compare all pairs is little beside the rotations, and fuses with them.
template <std::floating_point R>
Acc<std::int64_t> rising_order(const Acc<R>& xs) {
  const auto is_before = [&](Index i, Index j) { return xs(j) < xs(i) || (xs(j) == xs(i) && j < i); };
  return inverse_of(weft::sum(generate(extents(xs.size(), xs.size()), is_before), axis<1>));
}

/// The rising eigenvalues of a Hermitian matrix, and its vectors as columns.
template <Field T>
std::tuple<Acc<Real<T>>, Matrix<T>, Verdict> diagonalised(const Matrix<T>& matrix) {
  using Pair = std::tuple<Matrix<T>, Matrix<T>>;  // the matrix, and the vectors as rows
  const Index n = matrix.extent(0);
  const Exp<Real<T>> scale = balancing_factor(matrix);
  const auto round = [&](Index r, const Pair& state) -> Pair {
    const Matrix<T>& a = get<0>(state);
    const Acc<T> t = generate(n, [&](Index i) {
      const Index q = partner(r, i, n);
      // Both of a pair read one element, so that their rotations agree to the bit.
      const Exp<T> shared = cond(i == q, 0, cond(i < q, a(i, q), conjugate(a(q, i))));
      return tangent_of<T>(real_part(a(i, i)), real_part(a(q, q)), shared, i < q);
    });
    const Acc<Real<T>> c = cosines_of(t);
    const auto element = [&](Index i, Index j) {
      const Index p = partner(r, i, n), q = partner(r, j, n);
      const Exp<T> turned = (a(i, j) + t(j) * a(i, q) + conjugate(t(i)) * (a(p, j) + t(j) * a(p, q))) * (c(i) * c(j));
      return cond(i == j, weft::cast<T>(real_part(a(i, j) + t(j) * a(i, q))), cond(j == p, 0, turned));
    };
    return {generate(a.extents(), element), rotated(get<1>(state), t, r)};
  };
  // The largest element is near 1. What is left off the diagonal is then below the rounding of the largest eigenvalue.
  const auto goes_on = [&](const Matrix<T>& a) -> Number<bool> {
    return any_of(generate(a.extents(), [&](Index i, Index j) {
      return i != j && size_of_parts(a(i, j)) * weft::cast<Real<T>>(n) > epsilon<T>;
    }));
  };
  const auto [last, sweeps] = awhile(
      std::tuple(Pair(matrix * scale, identity<T>(n, n)), 0),
      [&](const auto& state) { return get<1>(state) < most_sweeps && goes_on(get<0>(get<0>(state))); },
      [&](const auto& state) { return std::tuple(iterate(n, get<0>(state), round), get<1>(state) + 1); });
  const Acc<Real<T>> values = real_part(diagonal_of(with_extents(get<0>(last), matrix.extents()))) / scale;
  const Acc<std::int64_t> order = rising_order(values);
  return {take(values, order), weft::transpose(take(with_extents(get<1>(last), matrix.extents()), order, axis<0>)),
          convergence(goes_on(get<0>(last)))};
}

template <Field T>
struct Svd {
  Matrix<T> u;
  Acc<Real<T>> s;
  Matrix<T> v;
};

/// U, the falling singular values and V, of a matrix with at least as many rows as columns. Rotations make the columns
/// of its R orthogonal (Hestenes, 1958). A second QR normalises those, and completes them where their lengths are zero.
template <Field T>
std::tuple<Matrix<T>, Acc<Real<T>>, Matrix<T>, Verdict> decomposed(const Matrix<T>& matrix) {
  using State = std::tuple<Matrix<T>, Matrix<T>, Acc<bool>>;  // those columns and V's as rows, and which have turned
  const Index n = matrix.extent(1);
  const Exp<Real<T>> scale = balancing_factor(matrix);
  const auto [q, r] = reflected<T>(matrix * scale);
  const auto round = [&](Index number, const State& state) -> State {
    const Matrix<T>& w = get<0>(state);
    const Acc<Real<T>> squares = weft::sum(squared(w), axis<1>);
    const Acc<T> shared = weft::sum(
        generate(w.extents(), [&](Index i, Index j) { return conjugate(w(i, j)) * w(partner(number, i, n), j); }),
        axis<1>);
    const Acc<T> t = generate(n, [&](Index i) {
      const Index p = partner(number, i, n);
      const Exp<T> own = cond(i < p, shared(i), conjugate(shared(p)));
      const Exp<bool> is_skew =
          abs(own) > epsilon<T> * sqrt(4 * weft::cast<Real<T>>(n)) * (sqrt(squares(i)) * sqrt(squares(p)));
      const Exp<bool> matters = min(squares(i), squares(p)) > epsilon<T> * epsilon<T> * epsilon<T>;
      return cond(i != p && is_skew && matters, tangent_of<T>(squares(i), squares(p), own, i < p), 0);
    });
    return {rotated(w, t, number), rotated(get<1>(state), t, number), get<2>(state) || t != 0};
  };
  const auto [last, sweeps] = awhile(
      std::tuple(State(weft::transpose(r), identity<T>(n, n), fill(n, true)), 0),
      [](const auto& state) { return get<1>(state) < most_sweeps && any_of(get<2>(get<0>(state))); },
      [&](const auto& state) {
        return std::tuple(iterate(n, State(get<0>(get<0>(state)), get<1>(get<0>(state)), fill(n, false)), round),
                          get<1>(state) + 1);
      });
  const Matrix<T> w = with_extents(get<0>(last), extents(n, n));
  const Acc<Real<T>> lengths = euclidean_norm(w, axis<1>);
  const Acc<std::int64_t> order = rising_order<Real<T>>(-lengths);
  const auto [directions, rest] = reflected<T>(weft::transpose(take(w, order, axis<0>)));
  const Acc<Real<T>> values = take(lengths, order) / scale;
  return {matmul(q, directions * map(diagonal_of(rest), [](Exp<T> x) { return phase(x); })), values,
          weft::transpose(take(with_extents(get<1>(last), extents(n, n)), order, axis<0>)),
          convergence(any_of(get<2>(last)))};
}

}  // namespace weft::inline WEFT_ABI::detail::matrices
