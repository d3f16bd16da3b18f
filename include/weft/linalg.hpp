// Dense linear algebra, with the meanings of the Python array API standard. Matrices are the last two axes, and any
// leading axes are a batch. A matrix that an algorithm cannot take is a fault, which gives its place in the batch.
#pragma once

#include "weft/linalg/batches.hpp"
#include "weft/linalg/cholesky.hpp"
#include "weft/linalg/lu.hpp"
#include "weft/linalg/spectra.hpp"

namespace weft::inline WEFT_ABI {
namespace detail::matrices {

/// Zeros, but for the elements whose diagonal `is_kept`.
template <class T, class E>
Acc<T, E> with_diagonals(const Acc<T, E>& a, FunctionRef<NodeRef(const NodeRef&)> is_kept) {
  static_assert(E::rank() >= 2, "weft: this operation needs a matrix, or a batch of them in the last two axes.");
  return {Adopt{}, make_generate(shape_node(a.weft_node()), {}, [&](const Frame& frame) {
            return make_cond(is_kept(frame.index(E::rank() - 1) - frame.index(E::rank() - 2)),
                             frame.element(a.weft_node()), zeros_of(a.weft_node()->fields));
          })};
}

template <Field T>
std::tuple<Matrix<T>, Verdict> solution_of(const Matrix<T>& a, const Matrix<T>& b) {
  const Lu<T> lu(a);
  const Matrix<T> x = lu.solve(b);
  const Verdict regularity = lu.is_regular();
  return {x, cond(regularity == succeeded, finiteness(x), regularity)};
}

}  // namespace detail::matrices

namespace linalg {

template <Element T, detail::Operand N>
Acc<T, Extents<detail::static_value<N>, detail::static_value<N>>> eye(const N& side,
                                                                      const detail::CallSite& /*where*/ = {}) {
  return weft::generate(weft::extents(side, side),
                        [](auto i, auto j) { return weft::cond(i == j, Exp<T>(T(1)), Exp<T>(T(0))); });
}

/// The elements on and below diagonal `k`, and zeros above it. Diagonal 1 is just above the main one.
template <class T, class E, detail::Operand K = detail::Literal<0>>
Acc<T, E> tril(Acc<T, E> a, const K& k = {}, const detail::CallSite& /*where*/ = {}) {
  return detail::matrices::with_diagonals(a,
                                          [&](const detail::NodeRef& own) { return own <= detail::lower_extent(k); });
}

template <class T, class E, detail::Operand K = detail::Literal<0>>
Acc<T, E> triu(Acc<T, E> a, const K& k = {}, const detail::CallSite& /*where*/ = {}) {
  return detail::matrices::with_diagonals(a,
                                          [&](const detail::NodeRef& own) { return detail::lower_extent(k) <= own; });
}

/// The elements of diagonal `k` of each matrix.
template <class T, class E, detail::Operand K = detail::Literal<0>>
auto diagonal(Acc<T, E> a, const K& k = {}, const detail::CallSite& /*where*/ = {}) {
  using namespace detail;
  using matrices::extent_from_end;
  static_assert(E::rank() >= 2, "weft: this operation needs a matrix, or a batch of them in the last two axes.");
  constexpr std::int64_t length = static_value<K> == 0 ? std::min(extent_from_end<E>(1), extent_from_end<E>(2)) : dyn;
  NodeList shape = without_last(shape_of(a.weft_node()));
  const NodeRef zero = make_index_constant(0), columns = shape_of(a.weft_node()).back();
  const NodeRef offset = minimum_of(maximum_of(lower_extent(k), -shape.back()), columns);
  const NodeRef down = maximum_of(-offset, zero), across = maximum_of(offset, zero);
  shape.back() = minimum_of(shape.back() - down, columns - across);
  return Acc<T, ExtentsFrom<matrices::batch_and<E, length>()>>(
      Adopt{}, make_generate(make_list(shape), {}, [&](const Frame& frame) {
        const NodeRef own = frame.index(E::rank() - 2);
        return make_read(a.weft_node(), joined(without_last(frame.indices()), {own + down, own + across}));
      }));
}

template <class T, class A, class U, class B>
auto outer(Acc<T, A> x, Acc<U, B> y, const detail::CallSite& /*where*/ = {}) {
  static_assert(A::rank() == 1 && B::rank() == 1, "weft: outer needs two vectors.");
  return weft::slice(std::move(x), all, newaxis) * std::move(y);
}

/// The Euclidean norm of all elements, or along the axes that are given as for `sum`. It overflows only if its result
/// does.
template <class T, class E, class... Axes>
auto vector_norm(Acc<T, E> x, Axes... axes) {
  static_assert(detail::matrices::Field<T>,
                "weft: linear algebra needs float, double or their complex forms; convert with cast<T>(x).");
  return detail::matrices::euclidean_norm(x, axes...);
}

/// The lower factor L of the Hermitian matrix L L^H. Only the lower triangle is read.
template <class T, class E>
auto cholesky(Acc<T, E> a, const detail::CallSite& where = {}) {
  using Batch = detail::matrices::Squares<T, E>;
  Batch batch(a, detail::FaultKind::indefinite, where);
  batch.apply(detail::matrices::cholesky_of<T>);
  return batch.template result<T, Batch::static_side, Batch::static_side>(0, {batch.rows(), batch.rows()});
}

/// L below the diagonal, without its ones, and U; and for each row in turn, the one that it was swapped with.
template <class T, class E>
auto lu(Acc<T, E> a, const detail::CallSite& where = {}) {
  using namespace detail::matrices;
  constexpr std::int64_t side = Squares<T, E>::static_side;
  Squares<T, E> batch(a, detail::FaultKind::singular, where);
  batch.apply([](const Matrix<T>& one) {
    const Lu<T> own(one);
    return std::tuple(own.factors(), own.swaps(), own.is_regular());
  });
  return std::tuple(batch.template result<T, side, side>(0, {batch.rows(), batch.rows()}),
                    batch.template result<std::int64_t, side>(1, {batch.rows()}));
}

/// The x for which `matmul(a, x)` is `b`.
template <class T, class E, class U, class B>
auto solve(Acc<T, E> a, Acc<U, B> b, const detail::CallSite& where = {}) {
  return detail::matrices::Squares<T, E>(a, detail::FaultKind::singular, where)
      .solve(b, detail::matrices::solution_of<T>);
}

/// The same for one triangle of `a`. The other is not read.
template <class T, class E, class U, class B>
auto solve_triangular(Acc<T, E> a, Acc<U, B> b, Triangle triangle, const detail::CallSite& where = {}) {
  using namespace detail::matrices;
  const bool is_lower = triangle == Triangle::lower;
  const auto part_of = [=](const Matrix<T>& m) { return is_lower ? lower_part(m) : upper_part(m); };
  return Squares<T, E>(a, detail::FaultKind::singular, where).solve(b, [=](const Matrix<T>& t, const Matrix<T>& right) {
    const auto solve_adjoint = [&](const Matrix<T>& by) {
      return solve_with(is_lower ? Triangle::upper : Triangle::lower, adjoint(t), by, Diagonal::given, Order::columns);
    };
    const Matrix<T> x =
        as_solution<T>(t, right, solve_with(triangle, t, right, Diagonal::given, Order::rows), solve_adjoint, part_of);
    const Verdict regularity = weft::min(finiteness(part_of(t)), first_where(diagonal_of(t) == 0));
    return std::tuple(x, Verdict(weft::cond(regularity == succeeded, finiteness(x), regularity)));
  });
}

template <class T, class E>
auto inv(Acc<T, E> a, const detail::CallSite& where = {}) {
  using namespace detail::matrices;
  constexpr std::int64_t side = Squares<T, E>::static_side;
  Squares<T, E> batch(a, detail::FaultKind::singular, where);
  batch.apply([](const Matrix<T>& one) { return solution_of(one, identity<T>(one.extent(0), one.extent(0))); });
  return batch.template result<T, side, side>(0, {batch.rows(), batch.rows()});
}

/// The x that makes `matmul(a, x) - b` shortest, and is itself the shortest of those.
template <class T, class E, class U, class B>
auto lstsq(Acc<T, E> a, Acc<U, B> b, const detail::CallSite& where = {}) {
  return detail::matrices::Rectangles<T, E>(a, detail::FaultKind::no_convergence, where)
      .solve(b, detail::matrices::least_squares_of<T>);
}

/// A singular matrix is no fault here.
template <class T, class E>
auto det(Acc<T, E> a, const detail::CallSite& where = {}) {
  using namespace detail::matrices;
  Squares<T, E> batch(a, detail::FaultKind::singular, where);
  batch.apply([](const Matrix<T>& one) {
    const Lu<T> own(one);
    return std::tuple(Number<T>(weft::product(diagonal_of(own.factors())) * own.sign() + 0), own.is_finite());
  });
  return batch.template result<T>(0, {});
}

/// The determinant's sign, which has the length 1 or is 0, and the logarithm of its magnitude.
template <class T, class E>
auto slogdet(Acc<T, E> a, const detail::CallSite& where = {}) {
  using namespace detail::matrices;
  Squares<T, E> batch(a, detail::FaultKind::singular, where);
  batch.apply([](const Matrix<T>& one) {
    const Lu<T> own(one);
    const Acc<T> pivots = diagonal_of(own.factors());
    const Acc<T> signs = weft::map(pivots, [](Exp<T> x) { return weft::cond(x == 0, 0, phase(x)); });
    return std::tuple(Number<T>(weft::fold_all(signs, T(1), std::multiplies{}) * own.sign() + 0),
                      Number<Real<T>>(weft::sum(weft::log(weft::abs(pivots)))), own.is_finite());
  });
  return std::tuple(batch.template result<T>(0, {}), batch.template result<Real<T>>(1, {}));
}

/// Q, with orthonormal columns, and the upper triangular R.
template <class T, class E>
auto qr(Acc<T, E> a, const detail::CallSite& where = {}) {
  using Batch = detail::matrices::Rectangles<T, E>;
  Batch batch(a, detail::FaultKind::singular, where);
  batch.apply(detail::matrices::qr_of<T>);
  return std::tuple(
      batch.template result<T, Batch::static_rows, Batch::static_side>(0, {batch.rows(), batch.side()}),
      batch.template result<T, Batch::static_side, Batch::static_columns>(1, {batch.side(), batch.columns()}));
}

/// The rising eigenvalues of a Hermitian matrix, and its vectors as columns. Only the lower triangle is read.
template <class T, class E>
auto eigh(Acc<T, E> a, const detail::CallSite& where = {}) {
  using namespace detail::matrices;
  constexpr std::int64_t side = Squares<T, E>::static_side;
  Squares<T, E> batch(a, detail::FaultKind::no_convergence, where);
  batch.apply(eigh_of<T>);
  return std::tuple(batch.template result<Real<T>, side>(0, {batch.rows()}),
                    batch.template result<T, side, side>(1, {batch.rows(), batch.rows()}));
}

/// U, the falling singular values, and V^H, in their reduced forms.
template <class T, class E>
auto svd(Acc<T, E> a, const detail::CallSite& where = {}) {
  using Batch = detail::matrices::Rectangles<T, E>;
  Batch batch(a, detail::FaultKind::no_convergence, where);
  batch.apply(detail::matrices::svd_of<T>);
  return std::tuple(
      batch.template result<T, Batch::static_rows, Batch::static_side>(0, {batch.rows(), batch.side()}),
      batch.template result<detail::matrices::Real<T>, Batch::static_side>(1, {batch.side()}),
      batch.template result<T, Batch::static_side, Batch::static_columns>(2, {batch.side(), batch.columns()}));
}

template <class T, class E>
auto svdvals(Acc<T, E> a, const detail::CallSite& where = {}) {
  return std::get<1>(linalg::svd(std::move(a), where));
}

}  // namespace linalg
}  // namespace weft::inline WEFT_ABI
