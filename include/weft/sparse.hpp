// Sparse matrices as compressed rows, and iterative solvers over any linear function.
#pragma once

#include "weft/linalg/krylov.hpp"

namespace weft::inline WEFT_ABI::sparse {

/// Row i has the entries from `offsets(i)` up to `offsets(i + 1)`, in any order. Those at one place add up. The members
/// are expressions, so whatever makes the values fuses into a product.
template <class T>
struct Csr {
  using Index = std::int32_t;  // of a column

  Acc<std::int64_t> offsets;
  Acc<Index> columns;
  Acc<T> values;
  Exp<std::int64_t> column_count;

  /// The offsets and the columns may be of any integer types. All three arrays are checked when they are used.
  template <std::integral O, class A, std::integral C, class B, class V, detail::ShapeLike S>
  Csr(Acc<O, A> row_offsets, Acc<C, B> entry_columns, Acc<T, V> entry_values, const S& shape,
      const detail::CallSite& where = {})
      : offsets(weft::cast<std::int64_t>(std::move(row_offsets))),
        columns(narrowed(Acc<C>(std::move(entry_columns)))),
        values(std::move(entry_values)),
        column_count(detail::wrap<std::int64_t>({detail::to_shape(shape).extents.back()})) {
    using namespace detail;
    static_assert(ExtentsOf<S>::rank() == 2, "weft: a sparse matrix has two extents.");
    const NodeList given = to_shape(shape).extents;
    const NodeRef most = make_index_constant(std::numeric_limits<Index>::max());
    const NodeList length{given.front() + 1};
    const NodeList checks{requirement(is_inside(given.front(), most + 1) & is_inside(given.back(), most + 1),
                                      make_fail(FaultKind::sparse_extents, where, given, {most})),
                          same_shapes(shape_of(offsets.weft_node()), length, where)};
    offsets = {Adopt{}, make_generate(make_list(length), checks,
                                      [this](const Frame& frame) { return frame.element(offsets.weft_node()); })};
  }

  [[nodiscard]] Exp<std::int64_t> extent(std::size_t axis) const {
    static_cast<void>(Dims<2>().extent(axis));  // It throws if there is no such axis.
    return axis == 0 ? Exp<std::int64_t>(offsets.size() - 1) : column_count;
  }

  /// The row of each entry.
  [[nodiscard]] Acc<std::int64_t> rows(const detail::CallSite& where = {}) const {
    // Each end is stored, so that all are checked and not only those that a search meets.
    const Acc<std::int64_t> ends(
        detail::Adopt{},
        detail::select_fields(detail::segments_of(values, weft::offsets(offsets), where).bounds(true), 1, 1));
    return weft::searchsorted(weft::compute(ends), weft::iota(values.size()), Side::right);
  }

 private:
  /// A column that does not fit stays out of range.
  template <std::integral C>
  static Acc<Index> narrowed(const Acc<C>& given) {
    Acc<Index> low = weft::cast<Index>(given);
    if constexpr (sizeof(C) <= sizeof(Index)) return low;
    return weft::cond(weft::cast<C>(low) == given, low, -1);
  }
};

template <class O, class A, class C, class B, class T, class V, class S>
Csr(Acc<O, A>, Acc<C, B>, Acc<T, V>, const S&) -> Csr<T>;

/// The matrix that has each value at its row and column. Values at one place are added, and each row is sorted.
template <std::integral R, class A, std::integral C, class B, class T, class V, detail::ShapeLike S>
Csr<T> from_triplets(Acc<R, A> rows, Acc<C, B> columns, Acc<T, V> values, const S& shape,
                     const detail::CallSite& where = {}) {
  using namespace detail;
  static_assert(A::rank() == 1 && B::rank() == 1 && V::rank() == 1,
                "weft: the triplets of a sparse matrix are three vectors.");
  static_assert(ExtentsOf<S>::rank() == 2, "weft: a sparse matrix has two extents.");
  const NodeList given = to_shape(shape).extents;
  const Acc<std::int64_t> places(
      Adopt{}, make_map({rows.weft_node(), columns.weft_node()}, where, [&](const Frame& frame) {
        const NodeRef i = make_convert(ScalarType::i64, frame.element(rows.weft_node()).front());
        const NodeRef j = make_convert(ScalarType::i64, frame.element(columns.weft_node()).front());
        return NodeList{checked(is_inside(i, given.front()) & is_inside(j, given.back()),
                                make_index_constant(1LL << 31) * i + j,
                                make_fail(FaultKind::sparse_entry, where, {frame.index(0), i, j}, given))};
      }));
  const auto [sorted, terms] = weft::sort_by_key(places, Acc<T>(std::move(values)));
  const auto [keys, sums] = weft::reduce_by_key(sorted, terms, [](auto a, auto b) { return a + b; });
  const Acc<std::int64_t> starts = weft::iota(weft::max(wrap<std::int64_t>({given.front()}), 0) + 1) << 31;
  return {weft::searchsorted(keys, starts), weft::cast<std::int32_t>(keys & ((1LL << 31) - 1)), sums, shape, where};
}

/// The product with a vector, or with a dense matrix.
template <class T, class U, class E>
auto matmul(const Csr<T>& a, Acc<U, E> dense, const detail::CallSite& where = {}) {
  using namespace detail;
  require_same_element<T, U>();
  static_assert(E::rank() == 1 || E::rank() == 2, "weft: a sparse matrix multiplies a vector or a matrix.");
  const NodeList& given = shape_of(dense.weft_node());
  const NodeList own{lower(a.extent(0)).front(), lower(a.extent(1)).front()};
  const NodeRef fits =
      requirement(equals(own.back(), given.front()), make_fail(FaultKind::product_shapes, where, own, given));
  const NodeRef entry_count = shape_of(a.columns.weft_node()).front();
  const NodeRef has_columns = requirement(~equals(given.front(), 0) | equals(entry_count, 0),
                                          make_fail(FaultKind::sparse_no_columns, where, {entry_count}));
  const NodeRef x = make_generate(shape_node(dense.weft_node()), {fits, has_columns},
                                  [&](const Frame& frame) { return frame.element(dense.weft_node()); });
  // A column that fails its check becomes 0, so the read needs no guard of its own for each of the dense columns.
  const auto dense_at = [&](const Exp<std::int32_t>& column, const NodeList& rest) {
    const NodeRef j = make_convert(ScalarType::i64, lower(column).front());
    const NodeRef row =
        checked(is_inside(j, given.front()), j, make_fail(FaultKind::index, where, {j}, {given.front()}));
    return wrap<T>(make_read(x, joined({row}, rest), read_repeated));
  };
  const auto total = [&](const auto& terms) {
    return weft::fold_seg(terms, weft::offsets(a.offsets), T(0), std::plus{}, where);
  };
  if constexpr (E::rank() == 1) {
    return Acc<T>(total(weft::zip_with(
        a.values, a.columns, [&](Exp<T> value, Exp<std::int32_t> j) { return value * dense_at(j, {}); }, where)));
  } else {
    const Acc<std::tuple<T, std::int32_t>> entries = weft::zip(a.values, a.columns);
    const auto terms = weft::generate(weft::extents(dense.extent(1), entries.size()),
                                      [&](Exp<std::int64_t> k, Exp<std::int64_t> entry) {
                                        return get<0>(entries(entry)) * dense_at(get<1>(entries(entry)), lower(k));
                                      });
    return Acc<T, Extents<dyn, E::static_extent(1)>>(Adopt{}, weft::transpose(total(terms)).weft_node());
  }
}

template <class T>
Csr<T> transpose(const Csr<T>& a, const detail::CallSite& where = {}) {
  return sparse::from_triplets(a.columns, a.rows(where), a.values, weft::extents(a.extent(1), a.extent(0)), where);
}

template <class T>
Acc<T, Dims<2>> to_dense(const Csr<T>& a, const detail::CallSite& where = {}) {
  return weft::scatter(a.values, weft::zip(a.rows(where), weft::cast<std::int64_t>(a.columns)),
                       weft::fill(weft::extents(a.extent(0), a.extent(1)), T(0)), std::plus{}, where);
}

using SolverOptions = detail::matrices::SolverOptions;

/// Solves `apply(x) == b` by conjugate gradients. `apply` must be linear, Hermitian and positive definite.
template <class F, class T, class E>
Acc<T, E> cg(F apply, Acc<T, E> b, const SolverOptions& options = {}, const detail::CallSite& where = {}) {
  const detail::matrices::Krylov<T> solver(apply, b, options, where);
  return {detail::Adopt{}, solver.by_conjugate_gradients().weft_node()};
}

/// The same for any regular linear function, by restarted GMRES.
template <class F, class T, class E>
Acc<T, E> gmres(F apply, Acc<T, E> b, const SolverOptions& options = {}, const detail::CallSite& where = {}) {
  const detail::matrices::Krylov<T> solver(apply, b, options, where);
  return {detail::Adopt{}, solver.by_least_residuals().weft_node()};
}

}  // namespace weft::inline WEFT_ABI::sparse
