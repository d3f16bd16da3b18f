// Tracks many targets in a plane, each with a Kalman filter of its own, from noisy sightings of their positions.
//
// The filter is written for one target, and `vmap` applies it to all of them.
#include <weft/linalg.hpp>

using namespace weft;
using Vector = Acc<double, Extents<4>>;  // the position, and the velocity
using Matrix = Acc<double, Extents<4, 4>>;

constexpr int targets = 10'000, steps = 50;
constexpr double noise = 0.5;

/// The last estimate, from one sighting in each row.
Vector filtered(Acc<double, Extents<dyn, 2>> sightings) {
  const Matrix same = linalg::eye<double>(lit<4>);
  const Matrix motion = generate(same.extents(), [](auto i, auto j) { return cond(i == j || i + 2 == j, 1.0, 0.0); });
  const auto seen = slice(same, range(lit<0>, lit<2>));
  const auto step = [&](auto t, std::tuple<Vector, Matrix> state) {
    const Vector mean = matmul(motion, std::get<0>(state));
    const Matrix spread = matmul(matmul(motion, std::get<1>(state)), transpose(motion)) + 1e-6 * same;
    const auto shared = matmul(seen, spread);
    const auto surprise = matmul(shared, transpose(seen)) + noise * noise * linalg::eye<double>(lit<2>);
    const auto gain = transpose(linalg::solve(surprise, shared));
    return std::tuple<Vector, Matrix>(mean + matmul(gain, slice(sightings, t) - matmul(seen, mean)),
                                      spread - matmul(gain, shared));
  };
  return std::get<0>(iterate(sightings.extent(0), std::tuple<Vector, Matrix>(fill(lit<4>, 0.0), 100 * same), step));
}

int main() try {
  const auto velocities = random_normal<double>(extents(targets, lit<2>), 1);
  const auto paths = generate(extents(targets, steps, lit<2>),
                              [&](auto target, auto t, auto k) { return velocities(target, k) * cast<double>(t); });
  const auto sightings = paths + noise * random_normal<double>(paths.extents(), 2);

  const auto estimates = slice(vmap(sightings, filtered), all, range(lit<0>, lit<2>));
  const auto last = slice(paths, all, from_end(1));
  const auto [before, after] = run(stddev(slice(sightings, all, from_end(1)) - last), stddev(estimates - last));
  fmt::print("{} targets: a sighting is off by {:.3f}, and an estimate by {:.3f}\n", targets, before.value(),
             after.value());

  // This is the error at the end of a straight line that is fitted by least squares.
  const double best = noise * std::sqrt((4.0 * steps - 2) / (steps * (steps + 1)));
  return std::abs(after.value() / best - 1) < 0.05 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
