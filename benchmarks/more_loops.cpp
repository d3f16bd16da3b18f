// Times loops over small vectors and tables, as a NumPy user would first write them, beside plain C++ loops.
// Usage: weft_more_loops [WORD]
#include "side_by_side.hpp"

namespace {

using Vector = Acc<double>;
using Matrix = Acc<double, Dims<2>>;

void gram_schmidt() {
  constexpr Index n = 120, length = 400;
  const Input<double> a(n * length, -1, 1, 1);
  std::vector<double> expected;
  const auto orthonormal = [](auto i, const Matrix& rows) {
    const Vector rest = iterate(i, Vector(slice(rows, i, all)), [&](auto j, const Vector& v) -> Vector {
      return v - the(sum(v * slice(rows, j, all))) * slice(rows, j, all);
    });
    return update(rows, i, all, rest / sqrt(the(sum(rest * rest))));
  };
  const auto by_hand = [&] {
    double* const q = (expected = a.values).data();
    for (Index i = 0; i != n; ++i) {
      double* const v = q + i * length;
      for (Index j = 0; j != i; ++j) {
        const double along = std::transform_reduce(v, v + length, q + j * length, 0.0);
        for (Index k = 0; k != length; ++k) v[k] -= along * q[j * length + k];
      }
      const double norm = std::sqrt(std::transform_reduce(v, v + length, v, 0.0));
      for (Index k = 0; k != length; ++k) v[k] /= norm;
    }
  };
  compare(
      "Gram-Schmidt, row by row", [&] { return iterate(n, Matrix(reshape(a.array, extents(n, length))), orthonormal); },
      by_hand, expected);
}

void viterbi() {
  constexpr Index states = 24, steps = 4000;
  const Input<double> moves(states * states, 0, 1, 2), emissions(steps * states, 0, 1, 3);
  const Matrix move = reshape(moves.array, extents(states, states));
  const Matrix emission = reshape(emissions.array, extents(steps, states));
  std::vector<double> expected;
  const auto step = [&](auto t, const Vector& best) -> Vector {
    const auto arrivals = generate(move.extents(), [&](auto to, auto from) { return best(from) + move(from, to); });
    return maximum(arrivals, axis<1>) + slice(emission, t, all);
  };
  const auto by_hand = [&] {
    expected.assign(states, 0);
    for (Index t = 0; t != steps; ++t) {
      std::array<double, states> next{};
      for (Index from = 0; from != states; ++from)
        for (Index to = 0; to != states; ++to)
          next.data()[to] = std::max(next.data()[to], expected.data()[from] + moves.at[from * states + to]);
      for (Index to = 0; to != states; ++to) expected.data()[to] = next.data()[to] + emissions.at[t * states + to];
    }
  };
  compare(
      "Viterbi's scores of 24 states", [&] { return iterate(steps, Vector(fill(states, 0.0)), step); }, by_hand,
      expected);
}

void matrix_chain() {
  constexpr Index n = 200;
  const Input<double> sides(n + 1, 1, 9, 4);
  std::vector<double> expected;
  const auto longer = [&](auto round, const Matrix& shorter) {
    const auto span = round + 1;
    return iterate(n - span, shorter, [&](auto i, const Matrix& cost) {
      const auto j = i + span;
      const auto splits = slice(cost, i, range(i, j)) + slice(cost, range(i + 1, j + 1), j) +
                          sides.array(i) * sides.array(j + 1) * slice(sides.array, range(i + 1, j + 1));
      return update(cost, i, j, the(minimum(splits)));
    });
  };
  const auto by_hand = [&, d = sides.at] {
    expected.assign(n * n, 0);
    double* const cost = expected.data();
    for (Index span = 1; span != n; ++span) {
      for (Index i = 0, j = span; j != n; ++i, ++j) {
        double least = HUGE_VAL;
        for (Index k = i; k != j; ++k)
          least = std::min(least, cost[i * n + k] + cost[(k + 1) * n + j] + d[i] * d[j + 1] * d[k + 1]);
        cost[i * n + j] = least;
      }
    }
  };
  compare(
      "The order of a matrix chain, by diagonals",
      [&] { return iterate(n - 1, Matrix(fill(extents(n, n), 0.0)), longer); }, by_hand, expected);
}

void online_regression() {
  constexpr Index samples = 50'000, features = 16;
  const Input<double> xs(samples * features, -1, 1, 5), ys(samples, 0, 1, 6);
  const Matrix rows = reshape(xs.array, extents(samples, features));
  std::vector<double> expected;
  const auto learn = [&](auto t, const Vector& w) -> Vector {
    const Vector x = slice(rows, t, all);
    return w + 0.01 * (ys.array(t) - the(sum(w * x))) * x;
  };
  const auto by_hand = [&] {
    std::array<double, features> w{};
    for (Index t = 0; t != samples; ++t) {
      const double* const x = xs.at + t * features;
      const double gain = 0.01 * (ys.at[t] - std::transform_reduce(w.begin(), w.end(), x, 0.0));
      for (Index k = 0; k != features; ++k) w.data()[k] += gain * x[k];
    }
    expected.assign(w.begin(), w.end());
  };
  compare(
      "Online regression on 16 features", [&] { return iterate(samples, Vector(fill(features, 0.0)), learn); }, by_hand,
      expected);
}

void bezier_curves() {
  constexpr Index count = 200'000, points = 8;
  const Input<double> controls(count * points, 0, 1, 7);
  std::vector<double> expected(count);
  const auto point_on = [](const Vector& control) {
    const auto blend = [](const Vector& p) -> Vector {
      return 0.7 * slice(p, range(0, p.size() - 1)) + 0.3 * slice(p, range(1, p.size()));
    };
    return slice(iterate(points - 1, control, blend), 0);
  };
  const auto by_hand = [&] {
#pragma omp parallel for simd
    for (Index curve = 0; curve < count; ++curve) {
      double p[points];
      for (Index k = 0; k != points; ++k) p[k] = controls.at[curve * points + k];
      for (Index left = points - 1; left != 0; --left)
        for (Index k = 0; k != left; ++k) p[k] = 0.7 * p[k] + 0.3 * p[k + 1];
      expected.data()[curve] = p[0];
    }
  };
  compare(
      "De Casteljau's points on many curves",
      [&] { return vmap(Matrix(reshape(controls.array, extents(count, points))), point_on); }, by_hand, expected);
}

void bisections() {
  static constexpr Index count = 20'000, payments = 12;
  const Input<double> flows(count * payments, 1, 2, 8);
  std::vector<double> expected(count);
  const auto discount_of = [](const Vector& flow) {
    const auto is_wide = [](const Vector& ends) { return ends(1) - ends(0) > 1e-9; };
    const auto halve = [&](const Vector& ends) -> Vector {
      const auto middle = (ends(0) + ends(1)) / 2;
      const auto value = for_loop(payments, 0.0, [&](auto k, auto total) { return (total + flow(k)) * middle; });
      return update(ends, cond(value > 8, 1, 0), middle);
    };
    return slice(awhile(Vector(use({0.0, 1.0})), is_wide, halve), 0);
  };
  const auto by_hand = [&] {
#pragma omp parallel for
    for (Index bond = 0; bond < count; ++bond) {
      double low = 0, high = 1;
      while (high - low > 1e-9) {
        const double middle = (low + high) / 2;
        double value = 0;
        for (Index k = 0; k != payments; ++k) value = (value + flows.at[bond * payments + k]) * middle;
        (value > 8 ? high : low) = middle;
      }
      expected.data()[bond] = low;
    }
  };
  compare(
      "Yields of many bonds, by bisection",
      [&] { return vmap(Matrix(reshape(flows.array, extents(count, payments))), discount_of); }, by_hand, expected);
}

}  // namespace

int main(int argc, char** argv) {
  return print_table(argc, argv, [] {
    gram_schmidt();
    viterbi();
    matrix_chain();
    online_regression();
    bezier_curves();
    bisections();
    print_mean("those");
  });
}
