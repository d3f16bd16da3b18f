// Conjugate gradients and GMRES. Each restarts from the true residual, so a solution that it gives has met its
// tolerance, whatever its own recurrences have made of that.
#pragma once

#include "weft/linalg/norms.hpp"
#include "weft/linalg/triangular.hpp"

namespace weft::inline WEFT_ABI::detail::matrices {

struct SolverOptions {
  double tolerance = 1e-5;          // of the residual's norm, over that of the right-hand side
  std::int64_t max_iterations = 0;  // If it is 0, the limit is ten times the number of unknowns.
  std::int64_t restart = 20;        // the iterations of GMRES between two restarts
};

template <class T>
class Krylov {
  static_assert(Field<T>, "weft: linear algebra needs float, double or their complex forms; convert with cast<T>(x).");

 public:
  using Vector = Acc<T>;
  using Linear = std::function<Vector(const Vector&)>;

  template <class F, class E>
  Krylov(F& apply, const Acc<T, E>& b, const SolverOptions& options, Location where)
      : b_(b), options_(options), where_(where) {
    if (!(options.tolerance >= 0) || options.max_iterations < 0 || options.restart < 1)
      throw_error<ArithmeticError>(
          "a solver needs a tolerance and a limit of at least 0, and a restart of at least 1, but they are {}, {} and "
          "{}",
          options.tolerance, options.max_iterations, options.restart);
    apply_ = [&apply, b, where](const Vector& x) {
      const Vector image = apply(Acc<T, E>(Adopt{}, with_extents(x, b.extents()).weft_node()));
      return weft::zip_with(
          b, image, [](auto /*right*/, auto own) { return own; }, CallSite(where));
    };
  }

  [[nodiscard]] Vector by_conjugate_gradients() const { return with_rule(&Krylov::conjugate_gradients, apply_); }

  /// A function that has no derivative, such as a hand-written kernel, has no adjoint, and then neither has the
  /// solution.
  [[nodiscard]] Vector by_least_residuals() const {
    try {
      return with_rule(&Krylov::least_residuals,
                       [this](const Vector& x) -> Vector { return get<1>(vjp(stop_gradient(b_), x, apply_)); });
    } catch (const Error&) {
      return without_derivative(restarted(&Krylov::least_residuals, apply_, b_));
    }
  }

 private:
  using R = Real<T>;
  using Count = Number<std::int64_t>;
  /// It takes a residual of length 1, the length to bring that to, and the iterations that are left. It gives the
  /// change of the solution, and the iterations that it has made.
  using Method = std::tuple<Vector, Count> (Krylov::*)(const Linear&, const Vector&, const Number<R>&,
                                                       const Count&) const;

  static Number<T> dot(const Vector& a, const Vector& b) { return weft::sum(conjugate(a) * b); }

  /// The solution moves as the adjoint's solution for the residual does. That holds to the first order only, so the
  /// rule has a factor of 1 that has no derivative.
  [[nodiscard]] Vector with_rule(Method method, const Linear& apply_adjoint) const {
    const Vector x = stop_gradient(restarted(method, apply_, b_));
    const Vector residual = b_ - apply_(x);
    const Vector ones = without_derivative(Vector(residual * 0 + 1));
    return with_adjoint(residual, x,
                        [&](const Vector& by) -> Vector { return restarted(method, apply_adjoint, by) * ones; });
  }

  [[nodiscard]] Vector restarted(Method method, const Linear& apply, const Vector& b) const {
    using State = std::tuple<Vector, Vector, Number<R>, Count>;  // the solution, its residual and the length of that
    const Number<R> start = euclidean_norm(b);
    const Number<R> wanted = start * static_cast<R>(options_.tolerance);
    const Index most = options_.max_iterations != 0 ? Index(options_.max_iterations) : Index(10 * b.size());
    const State last = awhile(
        State(fill(b.size(), T(0)), b, start, unit(std::int64_t{0})),
        [&](const State& state) { return get<2>(state) > wanted && get<3>(state) < most; },
        [&](const State& state) -> State {
          const auto [change, count] =
              (this->*method)(apply, get<1>(state) / get<2>(state), wanted / get<2>(state), most - get<3>(state));
          const Vector x = get<0>(state) + change * get<2>(state);
          const Vector residual = b - apply(x);
          return {x, residual, euclidean_norm(residual), get<3>(state) + max(count, 1)};
        });
    const NodeRef is_solved = lower(the(get<2>(last) <= wanted && isfinite(start))).front();
    const auto bits = [](const Exp<double>& number) { return signed_bits(lower(number).front()); };
    const NodeRef fail = make_fail(FaultKind::unsolved, where_,
                                   {lower(the(get<3>(last))).front(),
                                    bits(weft::cast<double>(the(get<2>(last) / start))), bits(options_.tolerance)});
    return {Adopt{}, make_map(with_extents(get<0>(last), b.extents()).weft_node(), [&](NodeList x) {
              for (NodeRef& part : x) part = checked(is_solved, part, fail);
              return x;
            })};
  }

  [[nodiscard]] std::tuple<Vector, Count> conjugate_gradients(const Linear& apply, const Vector& residual,
                                                              const Number<R>& wanted, const Count& most) const {
    using State = std::tuple<Vector, Vector, Vector, Number<R>, Count>;
    const State last = awhile(
        State(fill(residual.size(), T(0)), residual, residual, weft::sum(squared(residual)), unit(std::int64_t{0})),
        [&](const State& state) { return get<3>(state) > wanted * wanted && get<4>(state) < most; },
        [&](const State& state) -> State {
          const auto& [x, r, direction, square, count] = state;
          const Vector image = apply(direction);
          const Number<R> step = square / real_part(dot(direction, image));
          const Vector next = r - step * image;
          const Number<R> next_square = weft::sum(squared(next));
          return {x + step * direction, next, next + next_square / square * direction, next_square, count + 1};
        });
    return {get<0>(last), get<4>(last)};
  }

  /// One cycle of GMRES (Saad and Schultz, 1986). The basis is made orthogonal twice by products. `turn` has all of
  /// Givens's rotations so far, which leave the Hessenberg matrix triangular.
  [[nodiscard]] std::tuple<Vector, Count> least_residuals(const Linear& apply, const Vector& residual,
                                                          const Number<R>& wanted, const Count& most) const {
    using State = std::tuple<Matrix<T>, Matrix<T>, Matrix<T>, Count>;  // the basis as rows, `turn` and the triangle
    const Index size = min(Index(options_.restart), residual.size());
    const State first(update(Matrix<T>(fill(extents(size + 1, residual.size()), T(0))), 0, residual),
                      identity<T>(size + 1, size + 1), identity<T>(size, size), unit(std::int64_t{0}));
    const auto goes_on = [&](const State& state) {
      return abs(slice(get<1>(state), the(get<3>(state)), 0)) > wanted && get<3>(state) < min(most, size);
    };
    const State last = awhile(first, goes_on, [&](const State& state) -> State {
      const Matrix<T>& basis = get<0>(state);
      const Matrix<T>& turn = get<1>(state);
      const Index k = the(get<3>(state));
      const Matrix<T> known = slice(basis, range(0, k + 1));
      const Vector image = apply(slice(basis, k));
      const Vector parts = matmul(conjugate(known), image);
      const Vector rough = image - matmul(parts, known);
      const Vector more = matmul(conjugate(known), rough);
      const Vector fresh = rough - matmul(more, known);
      const Exp<R> length = the(euclidean_norm(fresh));
      const Vector column = matmul(slice(turn, all, range(0, k + 1)), parts + more);
      const Exp<T> head = column(k);
      const Exp<R> pivot = hypot(abs(head), length);
      const auto turned = [&](Index i, Index j) {
        return cond(i == k, (conjugate(head) * turn(k, j) + length * turn(k + 1, j)) / pivot,
                    cond(i == k + 1, (head * turn(k + 1, j) - length * turn(k, j)) / pivot, turn(i, j)));
      };
      const auto triangle = [&](Index i, Index j) {
        return cond(j != k || i > k, get<2>(state)(i, j), cond(i == k, weft::cast<T>(pivot), column(i)));
      };
      return {update(basis, k + 1, cond(length == 0, 0, fresh / length)), generate(turn.extents(), turned),
              generate(extents(size, size), triangle), get<3>(state) + 1};
    });
    const Matrix<T> right = generate(
        extents(size, 1), [&](Index i, Index /*j*/) { return cond(i < the(get<3>(last)), get<1>(last)(i, 0), 0); });
    const Vector weights = slice(solve_upper(with_extents(get<2>(last), extents(size, size)), right), all, 0);
    return {matmul(weights, slice(get<0>(last), range(0, size))), get<3>(last)};
  }

  Vector b_;
  SolverOptions options_;
  Location where_;
  Linear apply_;
};

}  // namespace weft::inline WEFT_ABI::detail::matrices
