// Times batches of small factorisations beside Eigen's of fixed sizes, which OpenMP shares out among the threads, and
// sparse products beside a plain loop. Usage: weft_small_matrices [WORD]
#include <eigen3/Eigen/Dense>
#include <weft/linalg.hpp>
#include <weft/sparse.hpp>

#include "batches.hpp"

namespace {

template <class T, int Rows, int Columns = Rows>
using Fixed = Eigen::Matrix<T, Rows, Columns, Columns == 1 ? Eigen::ColMajor : Eigen::RowMajor>;
using Eigen::Map;

enum class Kind : std::uint8_t { needs_pivots, definite };

/// Matrices that are far from singular.
template <class T, int N>
struct Squares {
  Squares(Index count, Kind kind) : values(uniform_values<T>(count * N * N, -1, 1, N)) {
    for (Index k = 0; k != count; ++k) {
      Map<Fixed<T, N>> a(values.data() + k * N * N);
      if (kind == Kind::definite) a = (a + a.transpose()).eval();
      for (Index i = 0; i != N; ++i) a(kind == Kind::definite ? i : (i + k) % N, i) += 2 * N;
    }
    array = use(stored(use(values, extents(count, N, N))));
  }

  Map<const Fixed<T, N>> operator[](Index k) const { return Map<const Fixed<T, N>>(values.data() + k * N * N); }

  std::vector<T> values;
  Acc<T, Dims<3>> array = fill(extents(0, 0, 0), T{0});
};

template <class T, int N, int Sides = 1>
void solves(std::string_view name, Index count) {
  const Squares<T, N> a(count, Kind::needs_pivots);
  const Input<T> right(count * N * Sides, 0, 1, 1);
  const Acc<T, Dims<3>> b = shaped(right, count, N, Sides);
  using Right = Fixed<T, N, Sides>;
  batch_row<T>(
      name, count, N * Sides, [&] { return linalg::solve(a.array, b); },
      [&](Index k, T* out) {
        Map<Right>{out} =
            Eigen::PartialPivLU<Eigen::Matrix<T, N, N>>(a[k]).solve(Map<const Right>(right.at + k * N * Sides));
      });
}

void cholesky_solves() {
  static constexpr Index count = 100'000;
  const Squares<double, 6> a(count, Kind::definite);
  const Input<double> right(count * 6, 0, 1, 1);
  const Acc<double, Dims<2>> b = shaped(right, count, 6);
  const auto one = [](Acc<double, Dims<2>> matrix, Acc<double> side) {
    const auto l = linalg::cholesky(matrix);
    return linalg::solve_triangular(transpose(l), linalg::solve_triangular(l, side, linalg::Triangle::lower),
                                    linalg::Triangle::upper);
  };
  batch_row<double>(
      "Cholesky solves of 6×6", count, 6, [&] { return vmap(a.array, b, one); },
      [&](Index k, double* out) {
        Map<Fixed<double, 6, 1>>{out} = a[k].llt().solve(Map<const Fixed<double, 6, 1>>(right.at + k * 6));
      });
}

void sparse_product(std::string_view name, Index rows, Index width) {
  static constexpr Index each = 20;
  const Input<double> values(rows * each, 0, 1, 1), dense(rows * width, 0, 1, 2);
  const Input<int> columns(rows * each, 0, static_cast<double>(rows - 1), 3);
  std::vector<std::int64_t> starts{0};
  for (Index i = 1; i <= rows; ++i) starts.push_back(i * each - (i == rows ? 0 : i * 7919 % each));
  const sparse::Csr<double> a(use(stored(use(starts))), columns.array, values.array, extents(rows, rows));
  const auto row = [&, offsets = starts.data()](Index i, double* __restrict out) {
    if (width == 1) {
      double total = 0;
      for (Index k = offsets[i]; k != offsets[i + 1]; ++k) total += values.at[k] * dense.at[columns.at[k]];
      *out = total;
      return;
    }
    std::fill_n(out, width, 0.0);
    for (Index k = offsets[i]; k != offsets[i + 1]; ++k) {
      const double *const line = dense.at + columns.at[k] * width, value = values.at[k];
#pragma omp simd
      for (Index j = 0; j < width; ++j) out[j] += value * line[j];
    }
  };
  const Acc<double, Dims<2>> matrix = shaped(dense, rows, width);
  if (width == 1)
    batch_row<double>(
        name, rows, 1, [&] { return sparse::matmul(a, dense.array); }, row);
  else
    batch_row<double>(
        name, rows, width, [&] { return sparse::matmul(a, matrix); }, row);
}

void tuned() {
  solves<double, 4>("Solves of 4×4", 200'000);
  solves<double, 8>("Solves of 8×8", 50'000);
  solves<double, 16>("Solves of 16×16", 10'000);
  solves<float, 8>("Solves of 8×8 floats", 50'000);
  cholesky_solves();
}

/// Parabolas through ten points each, by the normal equations.
void fits() {
  static constexpr Index count = 100'000;
  const Input<double> xs(count * 10, -1, 1, 1), ys(count * 10, 0, 1, 2);
  const Acc<double, Dims<2>> x = shaped(xs, count, 10), y = shaped(ys, count, 10);
  const auto fit = [](Acc<double> at, Acc<double> heights) {
    const auto basis = stack({Acc<double>(at * 0 + 1), at, Acc<double>(at * at)});
    return linalg::solve(matmul(basis, transpose(basis)), matmul(basis, heights));
  };
  batch_row<double>(
      "Fits of parabolas", count, 3, [&] { return vmap(x, y, fit); },
      [&](Index k, double* out) {
        const Map<const Fixed<double, 1, 10>> at(xs.at + k * 10);
        Fixed<double, 3, 10> basis;
        basis << Fixed<double, 1, 10>::Ones(), at, at.cwiseProduct(at);
        Map<Fixed<double, 3, 1>>{out} =
            (basis * basis.transpose()).partialPivLu().solve(basis * Map<const Fixed<double, 10, 1>>(ys.at + k * 10));
      });
}

/// Backward Euler's steps of dx/dt = -A x - x³, with one step of Newton's method each.
void implicit_steps() {
  static constexpr Index count = 10'000, steps = 20;
  using Vector = Acc<double>;
  const Squares<double, 5> a(count, Kind::definite);
  const auto evolve = [](Acc<double, Dims<2>> m) {
    return iterate(steps, fill(5, 1.0), [&](Vector x) -> Vector {
      return x - linalg::solve(m + linalg::eye<double>(5) * (100 + 3 * x * x), matmul(m, x) + x * x * x);
    });
  };
  batch_row<double>(
      "Implicit steps of 5 unknowns", count, 5, [&] { return vmap(a.array, evolve); },
      [&](Index k, double* out) {
        Fixed<double, 5, 1> x = Fixed<double, 5, 1>::Ones();
        for (Index step = 0; step != steps; ++step) {
          Eigen::Matrix<double, 5, 5> slopes = a[k];
          slopes.diagonal().array() += 100 + 3 * x.array().square();
          x -= slopes.partialPivLu().solve(a[k] * x + x.array().cube().matrix());
        }
        Map<Fixed<double, 5, 1>>{out} = x;
      });
}

void set_aside() {
  solves<float, 12, 3>("Solves of 12×12 floats, with three sides", 20'000);
  static constexpr Index count = 100'000;
  const Squares<float, 5> five(count, Kind::needs_pivots);
  batch_row(
      "Inverses of 5×5 floats", count, 25, [&] { return linalg::inv(five.array); },
      [&](Index k, float* out) { Map<Fixed<float, 5>>{out} = five[k].inverse(); });
  const Squares<double, 7> seven(count, Kind::needs_pivots);
  batch_row<double>(
      "Determinants of 7×7", count, 1, [&] { return linalg::det(seven.array); },
      [&](Index k, double* out) { *out = seven[k].determinant(); });
  const Squares<double, 4> four(count, Kind::definite);
  batch_row<double>(
      "Eigenvalues of 4×4", count, 4, [&] { return get<0>(linalg::eigh(four.array)); },
      [&](Index k, double* out) {
        Map<Fixed<double, 4, 1>>{out} =
            Eigen::SelfAdjointEigenSolver<Eigen::Matrix4d>(four[k], Eigen::EigenvaluesOnly).eigenvalues();
      });
  fits();
  implicit_steps();
}

}  // namespace

int main(int argc, char** argv) {
  return print_table(argc, argv, [] {
    tuned();
    print_mean("those");
    set_aside();
    print_mean("those set aside");
    sparse_product("A sparse matrix by a vector", 200'000, 1);
    sparse_product("A sparse matrix by 32 columns", 50'000, 32);
  });
}
