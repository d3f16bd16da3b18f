// The same steps by LAPACK or cuSOLVER. Each is offered beside weft's own algorithm, and the planner chooses.
#pragma once

#include "weft/linalg/matrices.hpp"
// These come after the header that sets how the engine is compiled.
#include "weft/builders/factorisations.hpp"
#ifndef WEFT_COMPILED
#include "weft/algorithms/factorisation.ipp"
#endif

namespace weft::inline WEFT_ABI::detail::matrices {

/// Whether a routine might ever take a matrix of so many rows.
inline bool may_take(Routine routine, const Index& rows) {
  return known_index(lower(rows).front()).value_or(max_elements) >= fewest_rows_for(routine);
}

/// The arrays of `own`, or else those that `by_library` makes with `routine`. If there is that choice, they have no
/// derivatives.
template <Arrays S>
S offering(Routine routine, const Index& rows, const S& own, FunctionRef<std::type_identity_t<S>()> by_library) {
  if (!may_take(routine, rows)) return own;
  return branch_of(make_bool(false), branch_offers_library, stop_gradient(by_library()), stop_gradient(own));
}

/// The same for a matrix that is the same whichever way it is found, and so can have the derivatives of `own`.
template <Field T>
Matrix<T> offering_matrix(Routine routine, const Matrix<T>& own,
                          FunctionRef<std::type_identity_t<Matrix<T>>()> by_library) {
  if (!may_take(routine, own.extent(0))) return own;
  return differentiated_as(own.extents(), offering(routine, own.extent(0), own, by_library), own);
}

/// One call of a routine.
template <Field T>
class Called {
 public:
  /// `shape` is that of the first matrix that it writes, as the library sees that.
  template <ShapeLike S>
  Called(Routine routine, const S& shape, const NodeList& arrays, std::uint8_t triangle = 0)
      : results_(make_routine_call({routine, std::same_as<Real<T>, double>, Complex<T>, triangle},
                                   to_shape(shape).extents.front(), to_shape(shape).extents.back(), arrays)) {}

  [[nodiscard]] const NodeRef& operator[](std::size_t which) const { return results_[which]; }

  /// A matrix in the order of memory, which is the transpose of what the library sees.
  [[nodiscard]] Matrix<T> matrix(std::size_t which) const {
    const NodeRef& parts = results_[which];
    if constexpr (!Complex<T>) return {Adopt{}, parts};
    return {Adopt{}, make_generate(make_list(without_last(shape_of(parts))), {}, [&](const Frame& frame) {
              return joined(make_read(parts, joined(frame.indices(), {make_index_constant(0)})),
                            make_read(parts, joined(frame.indices(), {make_index_constant(1)})));
            })};
  }

  [[nodiscard]] Acc<Real<T>> values() const { return {Adopt{}, results_[1]}; }
  [[nodiscard]] Number<int> status() const { return {Adopt{}, results_.back()}; }

 private:
  NodeList results_;
};

/// An operand of a routine, in the order of its own rows.
template <Field T>
NodeRef in_memory(const Matrix<T>& a) {
  NodeRef array = stop_gradient(a).weft_node();
  if constexpr (!Complex<T>) return array;
  return make_generate(make_list(joined(shape_of(array), {make_index_constant(2)})), {}, [&](const Frame& frame) {
    const NodeList parts = make_read(array, without_last(frame.indices()), read_repeated);
    return NodeList{make_cond(equals(frame.index(2), 0), parts.front(), parts.back())};
  });
}

template <Field T>
NodeRef by_columns(const Matrix<T>& a) {
  return in_memory<T>(weft::transpose(a));
}

/// Room for a result.
template <class T, class... N>
NodeRef room_for(const N&... lengths) {
  return weft::fill(extents(lengths...), T(0)).weft_node();
}

/// LAPACK's iterations may never end on a NaN, and it prints a complaint about one.
template <Field T>
Matrix<T> without_non_finite(const Matrix<T>& a) {
  return cond(isfinite(size_of_parts(a)), a, 0);
}

/// These have the contracts of the algorithms that they stand beside.
namespace by_library {

/// The lower triangle by rows is the upper one of the conjugate by columns, so nothing is transposed.
template <Field T>
Matrix<T> cholesky(const Matrix<T>& a) {
  const Called<T> call(Routine::potrf, a.extents(), {in_memory(lower_part(a)), room_for<int>()});
  const Matrix<T> factor = call.matrix(0);
  const Index failed = the(weft::cast<std::int64_t>(call.status())) - 1;
  return generate(a.extents(), [&](Index i, Index j) { return cond(i == failed, 0, factor(i, j)); });
}

template <Field T>
std::tuple<Matrix<T>, Acc<std::int64_t>, Acc<std::int64_t>> lu(const Matrix<T>& a) {
  const Index n = a.extent(0);
  const Called<T> call(Routine::getrf, a.extents(), {by_columns(a), room_for<int>(n), room_for<int>()});
  const Acc<int> swaps = clamp(Acc<int>(Adopt{}, call[1]) - 1, 0, weft::cast<int>(n - 1));
  // Each row finds where it has come from, by undoing the swaps.
  const Acc<int> order = generate(n, [&](Index i) {
    return for_loop(n, weft::cast<int>(i), [&](Index undone, Exp<int> row) {
      const Exp<int> own = weft::cast<int>(n - 1 - undone), other = swaps(n - 1 - undone);
      return cond(row == own, other, cond(row == other, own, row));
    });
  });
  return {weft::transpose(call.matrix(0)), weft::cast<std::int64_t>(swaps), weft::cast<std::int64_t>(order)};
}

template <Field T>
std::tuple<Matrix<T>, Matrix<T>> qr(const Matrix<T>& a) {
  const Index n = a.extent(1);
  const Called<T> packed(Routine::geqrf, a.extents(),
                         {by_columns(a), room_for<Real<T>>(n * (Complex<T> ? 2 : 1)), room_for<int>()});
  const Called<T> basis(Routine::orgqr, a.extents(), {packed[1], packed[0], room_for<int>()});
  const Matrix<T> columns = packed.matrix(0);
  return {weft::transpose(basis.matrix(0)),
          generate(extents(n, n), [&](Index i, Index j) { return cond(i <= j, columns(j, i), 0); })};
}

template <Field T>
std::tuple<Acc<Real<T>>, Matrix<T>, Verdict> eigh(const Matrix<T>& a) {
  const Called<T> call(Routine::syevd, a.extents(),
                       {by_columns(without_non_finite(a)), room_for<Real<T>>(a.extent(0)), room_for<int>()});
  return {call.values(), weft::transpose(call.matrix(0)), convergence(call.status() != 0)};
}

template <Field T>
std::tuple<Matrix<T>, Acc<Real<T>>, Matrix<T>, Verdict> svd(const Matrix<T>& a) {
  const Index m = a.extent(0), n = a.extent(1);
  const auto room = [&](const Index& length) { return in_memory<T>(fill(extents(n, length), T(0))); };
  const Called<T> call(Routine::gesvd, a.extents(),
                       {by_columns(without_non_finite(a)), room_for<Real<T>>(n), room(m), room(n), room_for<int>()});
  return {weft::transpose(call.matrix(2)), call.values(), conjugate(call.matrix(3)), convergence(call.status() != 0)};
}

/// By rows, T X = B is X^T T^T = B^T by columns. `flags` describe T as the library sees it in `triangle`.
template <Field T>
Matrix<T> substitution(const NodeRef& triangle, int flags, const Matrix<T>& b) {
  return Called<T>(Routine::trsm, extents(b.extent(1), b.extent(0)), {triangle, in_memory(b)},
                   static_cast<std::uint8_t>(flags))
      .matrix(0);
}

}  // namespace by_library
}  // namespace weft::inline WEFT_ABI::detail::matrices
