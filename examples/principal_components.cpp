// Finds the few directions in which a table of measurements varies, by principal-component analysis.
// Usage: principal_components [TABLE.npy], with a sample in each row. With no table it mixes three hidden factors.
#include <weft/linalg.hpp>

using namespace weft;
using Matrix = Acc<double, Dims<2>>;

int main(int argc, char** argv) try {
  constexpr int factors = 3;
  constexpr double noise = 0.1;
  const auto normal = [](int rows, int columns, int seed) {
    return random_normal<double>(extents(rows, columns), seed);
  };
  const Matrix mixed = matmul(normal(20'000, factors, 1), normal(factors, 24, 2)) + noise * normal(20'000, 24, 3) + 5;
  const Matrix table = use(launch(argc > 1 ? use(load_npy_as<double, Dims<2>>(argv[1])) : mixed));

  const Matrix centred = table - mean(table, axis<0>);
  const auto [variances, directions] =
      linalg::eigh(matmul(transpose(centred), centred) / cast<double>(table.extent(0)));
  // The eigenvalues rise, so the chief directions are the last.
  const auto chief = range(from_end(min(table.extent(1), factors)), from_end(0));
  const Matrix basis = slice(directions, all, chief);
  const Matrix lost = centred - matmul(matmul(centred, basis), transpose(basis));

  const auto [shares, error] = run(reverse(slice(variances, chief)) / sum(variances), stddev(lost));
  for (const double share : shares.to_vector()) fmt::print("a component holds {:.1f}% of the variance\n", 100 * share);
  fmt::print("they give each measurement to within {:.4f}\n", error.value());
  // What is lost is the noise in the other directions.
  return argc > 1 || std::abs(error.value() / (noise * std::sqrt(1 - factors / 24.0)) - 1) < 0.01 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
