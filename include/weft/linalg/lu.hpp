// Gaussian elimination with partial pivoting, and what follows from its factors.
#pragma once

#include "weft/linalg/triangular.hpp"

namespace weft::inline WEFT_ABI::detail::matrices {

template <Field T>
class Lu {
 public:
  /// The packed factors; the row with which each step has swapped its own; and the row of the matrix that each row of
  /// the factors stands for.
  using Parts = std::tuple<Matrix<T>, Acc<std::int64_t>, Acc<std::int64_t>>;

  /// A column with no pivot is left as it is, with 0 on the diagonal.
  explicit Lu(const Matrix<T>& a)
      : Lu(a,
           offering(Routine::getrf, a.extent(0), eliminated(a, Pivots::largest), [&] { return by_library::lu(a); })) {}

  [[nodiscard]] Matrix<T> solve(const Matrix<T>& b) const {
    const Matrix<T> halfway = solve_lower<T>(packed_, take(b, order_, axis<0>), Diagonal::ones, Order::columns);
    const Matrix<T> x = solve_upper(packed_, halfway, Diagonal::given, Order::columns);
    const auto solve_adjoint = [this](const Matrix<T>& right) {
      return unordered(solve_upper(adjoint(packed_), solve_lower(adjoint(packed_), right), Diagonal::ones));
    };
    return as_solution<T>(a_, b, x, solve_adjoint, [](const Matrix<T>& all_of_it) { return all_of_it; });
  }

  /// The packed factors, with their adjoint.
  [[nodiscard]] Matrix<T> factors() const {
    return with_adjoint(a_, packed_, [this](const Matrix<T>& cotangent) {
      const Matrix<T> l = lower_part(packed_, -1) + identity<T>(a_.extent(0), a_.extent(0));
      const Matrix<T> u = upper_part(packed_);
      const Matrix<T> middle = lower_part<T>(matmul(adjoint(l), lower_part(cotangent, -1)), -1) +
                               upper_part<T>(matmul(upper_part(cotangent), adjoint(u)));
      return unordered(adjoint(solve_upper(u, adjoint(solve_upper(adjoint(l), middle, Diagonal::ones)))));
    });
  }

  [[nodiscard]] const Acc<std::int64_t>& swaps() const { return swaps_; }

  /// The determinant of the swaps.
  [[nodiscard]] Number<Real<T>> sign() const {
    return weft::cast<Real<T>>(1 - 2 * (weft::sum(swaps_ != iota(swaps_.size())) & 1));
  }

  /// Each element is in a product that a pivot is left from. Only a library might skip that, for a factor of zero.
  [[nodiscard]] Verdict is_finite() const {
    return may_take(Routine::getrf, a_.extent(0)) ? finiteness(packed_) : finiteness(diagonal_of(packed_));
  }

  /// A pivot fails if it is no larger than the rounding of the sum that it is left from. That test does not depend on
  /// how the rows or the columns are scaled.
  [[nodiscard]] Verdict is_regular() const {
    const Matrix<Real<T>> sizes = size_of_parts(stop_gradient(packed_));
    const Matrix<Real<T>> terms = generate(sizes.extents(), [&](Index k, Index j) {
      return cond(j < k, 2 * epsilon<T> * sizes(k, j) * sizes(j, k), lit<0>);
    });
    Verdict by_sums = first_where(diagonal_of(sizes) <= weft::sum(terms, axis<1>));
    // Those sums read a large matrix across its rows. Since no part of L is above 2, its largest element bounds them.
    const auto unless_bounded = [&]() -> Verdict {
      const auto bound = 8 * epsilon<T> * weft::cast<Real<T>>(a_.extent(0)) * fold_all(sizes, Real<T>{0}, ops::max);
      return acond(all_of(diagonal_of(sizes) > bound), Verdict(unit(succeeded)), by_sums);
    };
    return min(is_finite(), by_size<Verdict>(
                                a_.extent(0) <= wide_panel, [&] { return by_sums; }, unless_bounded));
  }

 private:
  using Rows = Acc<std::int64_t>;
  using Function = std::function<Parts(const Matrix<T>&)>;

  enum class Pivots : std::uint8_t { largest, diagonal };

  /// Where two pivots are nearly equal, a library may take the other one. So a derivative of a higher order goes
  /// through an elimination that keeps to the order of the rows which has been found.
  Lu(const Matrix<T>& a, const Parts& parts)
      : a_(a),
        swaps_(with_extents(get<1>(parts), a.extent(1))),
        order_(with_extents(get<2>(parts), a.extent(0))),
        packed_(may_take(Routine::getrf, a.extent(0))
                    ? differentiated_as(a.extents(), get<0>(parts),
                                        get<0>(eliminated(take(a, order_, axis<0>), Pivots::diagonal)))
                    : with_extents(get<0>(parts), a.extents())) {}

  [[nodiscard]] Matrix<T> unordered(const Matrix<T>& rows) const { return take(rows, inverse_of(order_), axis<0>); }

  static Parts eliminated(const Matrix<T>& a, Pivots pivots) {
    return by_panels(
        a.extent(1), [pivots](const Matrix<T>& panel) { return whole(panel, pivots); }, in_panels, a);
  }

  static Parts start(const Matrix<T>& panel) { return {panel, iota(panel.extent(1)), iota(panel.extent(0))}; }

  /// The first row from `k` on with the largest element in column `k`. Any will do for a NaN, which spares the work
  /// that `argmax` spends on those.
  static Index largest_from(const Index& k, const Matrix<T>& a) {
    const Index rows = a.extent(0);
    const Acc<Real<T>> sizes = generate(rows, [&](Index i) { return cond(i < k, lit<0>, size_of_parts(a(i, k))); });
    const Exp<Real<T>> largest = the(weft::maximum(sizes));
    // The last row always counts, which shows the planner that the result is in range.
    const Acc<std::int64_t> places = generate(
        rows, [&](Index i) { return cond(i + 1 == rows, i, cond(i < k || sizes(i) < largest, lit<max_elements>, i)); });
    return the(weft::minimum(places));
  }

  /// A panel has at least as many rows as columns.
  static Parts whole(const Matrix<T>& panel, Pivots pivots) {
    return iterate(panel.extent(1), start(panel), [pivots](Index k, const Parts& state) -> Parts {
      const Matrix<T>& a = get<0>(state);
      const Rows& swaps = get<1>(state);
      const Rows& order = get<2>(state);
      const Index p = pivots == Pivots::diagonal ? k : largest_from(k, a);
      const Acc<T> row = generate(a.extent(1), [&](Index j) { return a(p, j); });
      const Acc<T> column = generate(a.extent(0), [&](Index i) {
        return cond(i == p, a(k, k), a(i, k)) / cond(row(k) == lit<0>, lit<1>, row(k));
      });
      const auto element = [&](Index i, Index j) {
        const Exp<T> x = cond(i == p, a(k, j), a(i, j));
        return cond(
            i < k, a(i, j),
            cond(i == k, row(j), cond(j < k, x, cond(j == k, column(i), less_product<T>(x, column(i), row(j))))));
      };
      return {
          generate(a.extents(), element), generate(swaps.extents(), [&](Index j) { return cond(j == k, p, swaps(j)); }),
          generate(order.extents(), [&](Index i) { return cond(i == k, order(p), cond(i == p, order(k), order(i))); })};
    });
  }

  /// Crout's order: a panel, and then the rows of U to its right, each subtract all earlier steps in one product.
  static Parts in_panels(std::int64_t width, const Function& inner, const Matrix<T>& panel) {
    return for_each_panel(
        panel.extent(1), width, start(panel), [&](const Parts& state, Index first, Index end) -> Parts {
          const Matrix<T>& a = get<0>(state);
          const auto own = range(first, end), below = range(first, from_end(0)), done = range(0, first),
                     right = range(end, from_end(0));
          const Parts parts = inner(slice(a, below, own) - matmul(slice(a, below, done), slice(a, done, own)));
          const Rows& order = get<2>(parts);
          // Only the panel's own rows, and those that they were swapped with, have moved.
          const Rows moved = concat(iota(end - first), get<1>(parts));
          const Matrix<T> sent = compute(take(slice(a, below), take(order, moved), axis<0>));
          const Matrix<T> swapped = permute(
              sent, a, [&](Index i, Index j) { return weft::index(first + moved(i), j); }, ops::overwrite);
          const Matrix<T> with_panel = update(swapped, below, own, get<0>(parts));
          const Matrix<T> rest =
              slice(with_panel, own, right) - matmul(slice(with_panel, own, done), slice(with_panel, done, right));
          const Matrix<T> square = with_extents<T>(Matrix<T>(slice(get<0>(parts), range(0, end - first))),
                                                   extents(end - first, end - first));
          return {update(with_panel, own, right, substituted(square, rest, Diagonal::ones)),
                  update(get<1>(state), own, get<1>(parts) + first),
                  update(get<2>(state), below, take(slice(get<2>(state), below), order))};
        });
  }

  Matrix<T> a_;
  Rows swaps_, order_;
  Matrix<T> packed_;
};

}  // namespace weft::inline WEFT_ABI::detail::matrices
