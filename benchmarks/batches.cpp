// Times batches of small problems, as a user of JAX would first write them, on the default device. Each peer gives
// every problem to a thread under OpenMP, with its sizes known to the compiler, and small matrices are Eigen's. Usage:
// weft_batches [WORD]
#include <array>
#include <eigen3/Eigen/Core>

#include "batches.hpp"

namespace {

using Vector = Acc<float>;
using Matrix = Acc<float, Dims<2>>;

using Eigen::Map;
using Eigen::Vector3f;
using Eigen::Vector4f;
template <int N>
using Square = Eigen::Matrix<float, N, N, Eigen::RowMajor>;

/// Tracks of constant velocity in a plane, of which the first coordinate is observed.
void kalman_filters() {
  static constexpr Index count = 20'000, steps = 50;
  const Input<float> seen(count * steps, 0, 1, 1), covariances(10 * count * 16, 0, 1, 2);
  const std::vector<float> sensor{1, 0.5F, 0, 0};
  const std::vector<float> moves{1, 0, 0.1F, 0, 0, 1, 0, 0.1F, 0, 0, 1, 0, 0, 0, 0, 1};
  const Matrix f = use(stored(use(moves, extents(4, 4))));
  const Vector h = use(stored(use(sensor)));
  const Matrix identity = generate(extents(4, 4), [](auto i, auto j) { return cast<float>(i == j); });
  const Matrix observations = shaped(seen, count, steps);
  const auto track = [&](Vector z) {
    const auto step = [&](auto t, std::tuple<Vector, Matrix> state) {
      const Vector x = matmul(f, std::get<0>(state));
      const Matrix p = matmul(matmul(f, std::get<1>(state)), transpose(f)) + 0.01F * identity;
      const Vector ph = matmul(p, h), gain = ph / (sum(h * ph) + 0.1F);
      return std::tuple(Vector(x + gain * (slice(z, t) - sum(h * x))), Matrix(p - slice(gain, all, newaxis) * ph));
    };
    return std::get<0>(iterate(steps, std::tuple(Vector(fill(4, 0.F)), identity), step));
  };
  // The peers do not know the model's numbers either.
  const Square<4> a(moves.data());
  const Vector4f w(sensor.data());
  batch_row(
      "Kalman filters of 50 steps", count, 4, [&] { return vmap(observations, track); },
      [&, z = seen.at](Index n, float* out) {
        Vector4f x = Vector4f::Zero();
        Square<4> p = Square<4>::Identity();
        for (Index t = 0; t != steps; ++t) {
          x = a * x, p = a * p * a.transpose() + 0.01F * Square<4>::Identity();
          const Vector4f ph = p * w, gain = ph / (w.dot(ph) + 0.1F);
          x += gain * (z[n * steps + t] - w.dot(x));
          p.noalias() -= gain * ph.transpose();
        }
        std::copy_n(x.data(), 4, out);
      });

  const auto all_p = shaped(covariances, 10 * count, 4, 4);
  batch_row(
      "One prediction of 200,000 covariances", 10 * count, 16,
      [&] { return vmap(all_p, [&](Matrix p) { return matmul(matmul(f, p), transpose(f)) + 0.01F * identity; }); },
      [&, given = covariances.at](Index n, float* out) {
        Map<Square<4>>(out).noalias() =
            a * Map<const Square<4>>(given + 16 * n) * a.transpose() + 0.01F * Square<4>::Identity();
      });
}

void tuned() {
  kalman_filters();
  static constexpr Index count = 20'000;
  static constexpr float dt = 0.002F;
  const Input<float> starts(3 * count, 1, 2, 3);
  const Matrix points = shaped(starts, count, 3);
  const auto slope = [](Vector v) -> Vector {
    const auto x = slice(v, 0), y = slice(v, 1), z = slice(v, 2);
    return stack({10 * (y - x), x * (28 - z) - y, x * y - 2.667F * z});
  };
  const auto runge_kutta = [&](Vector y) -> Vector {
    const Vector a = slope(y), b = slope(y + dt / 2 * a), c = slope(y + dt / 2 * b), d = slope(y + dt * c);
    return y + dt / 6 * (a + 2 * b + 2 * c + d);
  };
  batch_row(
      "Lorenz systems, by Runge-Kutta", count, 3,
      [&] { return vmap(points, [&](Vector start) { return iterate(100, start, runge_kutta); }); },
      [given = starts.at](Index n, float* out) {
        using Point = std::array<float, 3>;
        const auto along = [](const Point& p, float h, const Point& k) {
          const float x = p[0] + h * k[0], y = p[1] + h * k[1], z = p[2] + h * k[2];
          return Point{10 * (y - x), x * (28 - z) - y, x * y - 2.667F * z};
        };
        Point y{given[3 * n], given[3 * n + 1], given[3 * n + 2]};
        for (int step = 0; step != 100; ++step) {
          const Point a = along(y, 0, y), b = along(y, dt / 2, a), c = along(y, dt / 2, b), d = along(y, dt, c);
          for (std::size_t k = 0; k != 3; ++k) y[k] += dt / 6 * (a[k] + 2 * b[k] + 2 * c[k] + d[k]);
        }
        std::ranges::copy(y, out);
      });

  const Input<double> radii(10 * count, 2, 50, 4);
  const auto meet = [](Acc<double, Extents<>> r) {
    using Pair = Acc<double>;
    const auto residual = [&](const Pair& v) -> Pair {
      return stack({sum(v * v) - r, slice(v, 0) * slice(v, 1) - 0.5});
    };
    return awhile(
        Pair(stack({r, r * 0})), [&](Pair v) { return maximum(abs(residual(v))) > 1e-10; },
        [&](Pair v) -> Pair {
          const Pair e = residual(v);
          const auto x = slice(v, 0), y = slice(v, 1), a = slice(e, 0), b = slice(e, 1);
          return v - stack({x * a - 2 * y * b, 2 * x * b - y * a}) / (2 * (x * x - y * y));
        });
  };
  batch_row<double>(
      "Newton's method in two unknowns", 10 * count, 2, [&] { return vmap(radii.array, meet); },
      [given = radii.at](Index n, double* out) {
        for (double x = given[n], y = 0;;) {
          const double a = x * x + y * y - given[n], b = x * y - 0.5, det = 2 * (x * x - y * y);
          out[0] = x, out[1] = y;
          if (std::max(std::abs(a), std::abs(b)) <= 1e-10) return;
          y -= (2 * x * b - y * a) / det, x -= (x * a - 2 * out[1] * b) / det;
        }
      });

  static constexpr Index puts = 1000, levels = 500;
  const Input<float> strikes(puts, 80, 120, 5), prices(2 * levels + 1, 50, 150, 6);
  const auto value = [&](auto strike) {
    const auto exercised = [&](auto level) {
      return strike - slice(prices.array, range(levels - level, levels + level + 1, 2));
    };
    const auto back = [&](auto round, Vector v) {
      const auto level = levels - 1 - round;
      return max(0.4997F * slice(v, range(0, level + 1)) + 0.5002F * slice(v, range(1, level + 2)), exercised(level));
    };
    return slice(iterate(levels, max(exercised(levels), 0.F), back), 0);
  };
  batch_row(
      "Binomial lattices", puts, 1, [&] { return vmap(strikes.array, value); },
      [k = strikes.at, s = prices.at](Index n, float* out) {
        float v[levels + 1];
        for (Index j = 0; j <= levels; ++j) v[j] = std::max(k[n] - s[2 * j], 0.F);
        for (Index level = levels; level-- > 0;)
          for (Index j = 0; j <= level; ++j)
            v[j] = std::max(0.4997F * v[j] + 0.5002F * v[j + 1], k[n] - s[levels - level + 2 * j]);
        *out = v[0];
      });

  const Input<float> rates(10 * count, 2.5, 2.9, 7);
  batch_row(
      "A logistic map, on a whole array", 10 * count, 1,
      [&] { return iterate(200, fill(10 * count, 0.3F), [&](Vector x) { return rates.array * x * (1 - x); }); },
      [r = rates.at](Index n, float* out) {
        float x = 0.3F;
        for (int step = 0; step != 200; ++step) x = r[n] * x * (1 - x);
        *out = x;
      });
}

/// The library was not tuned on these.
void set_aside() {
  static constexpr Index count = 20'000, steps = 100;
  const Input<float> angles(2 * count, 0.1, 1, 8);
  const Matrix swings = shaped(angles, count, 2);
  const auto swing = [](const Matrix& s) -> Matrix {
    const Vector speed = slice(s, all, 1) - 0.01F * sin(slice(s, all, 0));
    return stack({slice(s, all, 0) + 0.01F * speed, speed}, axis<1>);
  };
  const auto swing_by_hand = [given = angles.at](Index n, float* out, Index stride) {
    float angle = given[2 * n], speed = given[2 * n + 1];
    for (Index step = 0; step != steps; ++step) {
      speed -= 0.01F * std::sin(angle), angle += 0.01F * speed;
      out[step * stride] = angle, out[step * stride + 1] = speed;
    }
  };
  batch_row(
      "Pendulums, as the columns of a matrix", count, 2, [&] { return iterate(steps, swings, swing); },
      [&](Index n, float* out) { swing_by_hand(n, out, 0); });

  const auto path = [&](Vector start) {
    return std::get<1>(unfold(steps, start, [](auto, Vector s) {
      const auto speed = slice(s, 1) - 0.01F * sin(slice(s, 0));
      const Vector next = stack({slice(s, 0) + 0.01F * speed, speed});
      return std::tuple(next, next);
    }));
  };
  batch_row(
      "Their whole paths, by `unfold`", count, 2 * steps, [&] { return vmap(swings, path); },
      [&](Index n, float* out) { swing_by_hand(n, out, 2); });

  const Input<float> entries(count * 9, 0, 1, 9);
  const auto matrices = shaped(entries, count, 3, 3);
  const auto dominant = [](Matrix a) {
    return iterate(30, fill(3, 1.F), [&](Vector v) -> Vector {
      const Vector w = matmul(a, v);
      return w / sqrt(sum(w * w));
    });
  };
  batch_row(
      "Power iterations on 3×3 matrices", count, 3, [&] { return vmap(matrices, dominant); },
      [given = entries.at](Index n, float* out) {
        const Square<3> a(given + 9 * n);
        Vector3f v = Vector3f::Ones();
        for (int step = 0; step != 30; ++step) v = (a * v).normalized();
        std::copy_n(v.data(), 3, out);
      });

  static constexpr Index side = 6;
  const Input<double> noise(count * side * side, 0, 1, 10);
  using Doubles = Acc<double, Dims<2>>;
  const auto systems = shaped(noise, count, side, side);
  const auto factor = [](Doubles a) {
    a = a + generate(a.extents(), [](auto i, auto j) { return cond(i == j, 6.0, 0.0); });
    return iterate(side - 1, a, [](auto k, Doubles m) {
      const auto rest = range(k + 1, side);
      m = update(m, rest, k, slice(m, rest, k) / m(k, k));
      return update(m, rest, rest, slice(m, rest, rest) - slice(slice(m, rest, k), all, newaxis) * slice(m, k, rest));
    });
  };
  batch_row<double>(
      "LU of 6×6 matrices", count, side * side, [&] { return vmap(systems, factor); },
      [given = noise.at](Index n, double* m) {
        for (Index k = 0; k != side * side; ++k) m[k] = given[n * side * side + k] + (k % (side + 1) == 0 ? 6 : 0);
        for (Index k = 0; k != side - 1; ++k) {
          for (Index i = k + 1; i != side; ++i) {
            const double scale = m[i * side + k] /= m[k * side + k];
            for (Index j = k + 1; j != side; ++j) m[i * side + j] -= scale * m[k * side + j];
          }
        }
      });

  static constexpr Index rods = 2000, cells = 300;
  const Input<float> heat(rods * cells, 0, 1, 11);
  const Matrix temperatures = shaped(heat, rods, cells);
  const auto cool = [](Vector rod) {
    return iterate(steps, rod, [](Vector u) {
      const auto in = range(1, cells - 1);
      return update(u, in, 0.5F * slice(u, in) + 0.25F * (slice(u, range(0, cells - 2)) + slice(u, range(2, cells))));
    });
  };
  batch_row(
      "Heat in 2,000 rods", rods, cells, [&] { return vmap(temperatures, cool); },
      [given = heat.at](Index n, float* u) {
        std::copy_n(given + n * cells, cells, u);
        for (Index step = 0; step != steps; ++step) {
          float v[cells];
          std::copy_n(u, cells, v);
          for (Index i = 1; i != cells - 1; ++i) u[i] = 0.5F * v[i] + 0.25F * (v[i - 1] + v[i + 1]);
        }
      });

  static constexpr Index width = 100;
  const Input<float> scores(rods * width, 0.5, 1.5, 12);
  const Matrix fitness = shaped(scores, rods, width);
  const auto evolve = [](Vector f) {
    return iterate(steps, fill(width, 1.F), [&](Vector share) { return share * (9 + f) / sum(share * (9 + f)); });
  };
  batch_row(
      "Replicator dynamics of 100 species", rods, width, [&] { return vmap(fitness, evolve); },
      [given = scores.at](Index n, float* share) {
        std::fill_n(share, width, 1.F);
        for (Index step = 0; step != steps; ++step) {
          float total = 0;
#pragma omp simd reduction(+ : total)
          for (Index k = 0; k < width; ++k) total += share[k] *= 9 + given[n * width + k];
          for (Index k = 0; k != width; ++k) share[k] /= total;
        }
      });
}

}  // namespace

int main(int argc, char** argv) {
  return print_table(argc, argv, [] {
    tuned();
    print_mean("those");
    set_aside();
    print_mean("those set aside");
  });
}
