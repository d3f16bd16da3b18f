// Times loops over cells, rows and small grids, as a NumPy user would first write them, on the default device, beside
// plain C++ loops. Usage: weft_loops [WORD]
#include "side_by_side.hpp"
#include "time_steps.hpp"

namespace {

using Matrix = Acc<double, Dims<2>>;
using Vector = Acc<double>;
using Grid = Acc<float, Dims<2>>;

/// The peer changes a copy of `start` in place.
template <class T, class Make, class Loop>
void row(std::string_view name, const std::vector<T>& start, Make make, Loop loop) {
  std::vector<T> state;
  compare(
      name, make, [&] { loop((state = start).data()); }, state);
}

/// It is symmetric, and its diagonal dominates.
std::vector<double> definite(Index n) {
  std::vector<double> a = uniform_values<double>(n * n, 0, 1, 1);
  for (Index i = 0; i != n; ++i) {
    for (Index j = 0; j != i; ++j) a.data()[j * n + i] = a.data()[i * n + j];
    a.data()[i * n + i] += static_cast<double>(n);
  }
  return a;
}

template <class T>
Acc<T, Dims<2>> held(const std::vector<T>& values, Index rows) {
  return use(stored(use(values, extents(rows, std::ssize(values) / rows))));
}

void by_cells() {
  constexpr Index n = 256;
  const std::vector<double> a = definite(n);
  const Matrix start = held(a, n);
  row(
      "Gauss-Seidel, cell by cell", a,
      [&] {
        return iterate(10, start, [&](Matrix swept) {
          return iterate(n - 2, swept, [&](auto i, Matrix rows) {
            return iterate(n - 2, rows, [&](auto j, Matrix u) {
              return update(u, i + 1, j + 1, (u(i, j + 1) + u(i + 2, j + 1) + u(i + 1, j) + u(i + 1, j + 2)) * 0.25);
            });
          });
        });
      },
      [](double* u) {
        for (int sweep = 0; sweep != 10; ++sweep)
          for (Index i = 1; i != n - 1; ++i)
            for (Index j = 1; j != n - 1; ++j)
              u[i * n + j] = (u[(i - 1) * n + j] + u[(i + 1) * n + j] + u[i * n + j - 1] + u[i * n + j + 1]) * 0.25;
      });

  constexpr Index length = 700, side = length + 1;
  const Input<int> first(length, 0, 4, 2), second(length, 0, 4, 3);
  row(
      "A longest common subsequence, cell by cell", std::vector<int>(side * side),
      [&] {
        return iterate(length, fill(extents(side, side), 0), [&](auto i, Acc<int, Dims<2>> rows) {
          return iterate(length, rows, [&](auto j, Acc<int, Dims<2>> t) {
            return update(t, i + 1, j + 1,
                          cond(first.array(i) == second.array(j), t(i, j) + 1, max(t(i, j + 1), t(i + 1, j))));
          });
        });
      },
      [x = first.at, y = second.at](int* t) {
        for (Index i = 0; i != length; ++i)
          for (Index j = 0; j != length; ++j)
            t[(i + 1) * side + j + 1] =
                x[i] == y[j] ? t[i * side + j] + 1 : std::max(t[i * side + j + 1], t[(i + 1) * side + j]);
      });

  row(
      "Cholesky, with a dot product for each cell", a,
      [&] {
        return iterate(n, start, [&](auto i, Matrix m) {
          m = iterate(i, m, [&](auto j, Matrix l) {
            return update(l, i, j,
                          (slice(l, i, j) - sum(slice(l, i, range(0, j)) * slice(l, j, range(0, j)))) / l(j, j));
          });
          const Vector own = slice(m, i, range(0, i));
          return update(m, i, i, sqrt(slice(m, i, i) - sum(own * own)));
        });
      },
      [](double* l) {
        for (Index i = 0; i != n; ++i) {
          for (Index j = 0; j <= i; ++j) {
            const double rest = l[i * n + j] - std::inner_product(l + i * n, l + i * n + j, l + j * n, 0.0);
            l[i * n + j] = j == i ? std::sqrt(rest) : rest / l[j * n + j];
          }
        }
      });
}

void by_rows() {
  constexpr Index rows = 20'000;
  const Input<int> lengths(rows, 1, 32, 4);
  std::vector<int> ends(rows + 1);
  std::partial_sum(lengths.values.begin(), lengths.values.end(), ends.begin() + 1);
  const Input<int> columns(ends.back(), 0, rows, 5);
  const Input<double> entries(ends.back(), 0, 1, 6), xs(rows, 0, 1, 7);
  const Acc<int> starts = use(stored(use(ends)));
  row(
      "A sparse product, row by row", std::vector<double>(rows),
      [&] {
        return iterate(rows, fill(rows, 0.0), [&](auto i, Vector y) {
          const auto own = range(starts(i), starts(i + 1));
          return update(y, i, sum(slice(entries.array, own) * gather(xs.array, slice(columns.array, own))));
        });
      },
      [&, e = ends.data(), c = columns.at, a = entries.at, x = xs.at](double* y) {
#pragma omp parallel for
        for (Index i = 0; i < rows; ++i) {
          double total = 0;
          for (int k = e[i]; k != e[i + 1]; ++k) total += a[k] * x[c[k]];
          y[i] = total;
        }
      });

  constexpr Index n = 300;
  const std::vector<double> a = definite(n);
  const Matrix start = held(a, n);
  row(
      "Elimination, row by row", a,
      [&] {
        return iterate(n - 1, start, [&](auto k, Matrix m) {
          return iterate(n - 1 - k, m, [&](auto below, Matrix u) {
            const auto i = k + 1 + below;
            const auto rest = range(k + 1, n);
            return update(u, i, rest, slice(u, i, rest) - u(i, k) / u(k, k) * slice(u, k, rest));
          });
        });
      },
      [](double* u) {
        for (Index k = 0; k != n - 1; ++k) {
          for (Index i = k + 1; i != n; ++i) {
            const double factor = u[i * n + k] / u[k * n + k];
            for (Index j = k + 1; j != n; ++j) u[i * n + j] -= factor * u[k * n + j];
          }
        }
      });
}

void small_grids() {
  constexpr Index n = 61;
  const Input<float> field(n * n, 0, 1, 8);
  row(
      "Diffusion on 61×61 cells, with boundary rows", field.values,
      [&] { return time_steps::heat(reshape(field.array, extents(n, n)), n, 5000); },
      [](float* u) {
        std::vector<float> old(n * n);
        for (int step = 0; step != 5000; ++step) {
          const float* const v = old.data();
          std::copy_n(u, n * n, old.data());
          for (Index i = 1; i != n - 1; ++i)
            for (Index j = 1; j != n - 1; ++j)
              u[i * n + j] = 0.25F * (v[(i - 1) * n + j] + v[(i + 1) * n + j] + v[i * n + j - 1] + v[i * n + j + 1]);
          for (Index i = 0; i != n; ++i) u[i * n + n - 1] = u[i * n + n - 2];
          std::copy_n(u + n, n, u);
          std::fill_n(u + (n - 1) * n, n, 1.F);
        }
      });
}

/// The library was not tuned on these.
void set_aside() {
  constexpr Index n = 1000;
  const std::vector<double> a = definite(n);
  const Matrix lower = held(a, n);
  const Input<double> right(n, 0, 1, 9);
  row(
      "Forward substitution", right.values,
      [&] {
        return iterate(n, right.array, [&](auto i, Vector x) {
          return update(x, i, (slice(x, i) - sum(slice(lower, i, range(0, i)) * slice(x, range(0, i)))) / lower(i, i));
        });
      },
      [l = a.data()](double* x) {
        for (Index i = 0; i != n; ++i) x[i] = (x[i] - std::inner_product(x, x + i, l + i * n, 0.0)) / l[i * n + i];
      });

  constexpr Index items = 2000, room = 2000;
  const Input<int> weights(items, 1, 50, 10), prices(items, 1, 100, 11);
  row(
      "A knapsack, item by item", std::vector<int>(room),
      [&] {
        return iterate(items, fill(room, 0), [&](auto k, Acc<int> best) {
          const auto w = weights.array(k);
          return update(best, range(w, room),
                        max(slice(best, range(w, room)), slice(best, range(0, room - w)) + prices.array(k)));
        });
      },
      [w = weights.at, p = prices.at](int* best) {
        for (Index k = 0; k != items; ++k)
          for (Index c = room - 1; c >= w[k]; --c) best[c] = std::max(best[c], best[c - w[k]] + p[k]);
      });

  constexpr Index side = 128, out = side - 4;
  const Input<float> pixels(side * side, 0, 1, 12), taps(25, 0, 1, 13);
  const Grid image = reshape(pixels.array, extents(side, side)), filter = reshape(taps.array, extents(5, 5));
  row(
      "A convolution, window by window", std::vector<float>(out * out),
      [&] {
        return iterate(out, fill(extents(out, out), 0.F), [&](auto i, Grid rows) {
          return iterate(out, rows, [&](auto j, Grid g) {
            return update(g, i, j, sum(slice(image, range(i, i + 5), range(j, j + 5)) * filter));
          });
        });
      },
      [p = pixels.at, t = taps.at](float* g) {
        for (Index i = 0; i != out; ++i)
          for (Index j = 0; j != out; ++j)
            for (Index k = 0; k != 25; ++k) g[i * out + j] += p[(i + k / 5) * side + j + k % 5] * t[k];
      });

  constexpr Index nodes = 200;
  const Input<float> lengths(nodes * nodes, 1, 100, 14);
  row(
      "Floyd-Warshall, as a `generate` of the matrix", lengths.values,
      [&] {
        return iterate(nodes, reshape(lengths.array, extents(nodes, nodes)), [&](auto k, Grid d) {
          return generate(d.extents(), [&](auto i, auto j) { return min(d(i, j), d(i, k) + d(k, j)); });
        });
      },
      [&](float* d) {
        for (Index k = 0; k != nodes; ++k) {
#pragma omp parallel for
          for (Index i = 0; i < nodes; ++i) {
            const float through = d[i * nodes + k];
            if (i == k) continue;
            for (Index j = 0; j != nodes; ++j)
              d[i * nodes + j] = std::min(d[i * nodes + j], through + d[k * nodes + j]);
          }
        }
      });

  constexpr Index masses = 40;
  const Input<double> displaced(masses, 7, 9, 15);
  row(
      "Euler's steps on a ring of 40 cells", displaced.values,
      [&] {
        return iterate(50'000, displaced.array,
                       [](Vector x) { return x + 1e-5 * ((roll(x, -1) - roll(x, 2)) * roll(x, 1) - x + 8); });
      },
      [](double* x) {
        for (int step = 0; step != 50'000; ++step) {
          double v[masses + 3]{x[masses - 2], x[masses - 1]};
          *std::copy_n(x, masses, v + 2) = x[0];
          for (Index i = 0; i != masses; ++i) x[i] += 1e-5 * ((v[i + 3] - v[i]) * v[i + 1] - v[i + 2] + 8);
        }
      });

  constexpr Index small = 48;
  const std::vector<double> b = definite(small);
  const Matrix system = held(b, small);
  row(
      "Richardson's iteration until it converges", std::vector<double>(small),
      [&] {
        const auto residual = [&](const Vector& x) { return 1 - matmul(system, x); };
        return awhile(
            fill(small, 0.0), [&](Vector x) { return maximum(abs(residual(x))) > 1e-9; },
            [&](Vector x) { return x + 1e-4 * residual(x); });
      },
      [m = b.data()](double* x) {
        for (double residual[small];;) {
          for (Index i = 0; i != small; ++i) residual[i] = 1 - std::inner_product(x, x + small, m + i * small, 0.0);
          if (std::ranges::all_of(residual, [](double r) { return std::abs(r) <= 1e-9; })) return;
          for (Index i = 0; i != small; ++i) x[i] += 1e-4 * residual[i];
        }
      });
}

}  // namespace

int main(int argc, char** argv) {
  return print_table(argc, argv, [] {
    by_cells();
    by_rows();
    small_grids();
    print_mean("those");
    set_aside();
    print_mean("those set aside");
  });
}
