// Solves a sparse system by conjugate gradients. The matrix is a grid's Laplacian, in compressed rows.
#include <vector>
#include <weft/weft.hpp>

int main() try {
  using namespace weft;
  using Vector = Acc<double>;
  constexpr int side = 200, size = side * side;

  std::vector<int> row_starts{0}, columns;
  std::vector<double> entries;
  for (int row = 0; row != size; ++row) {
    for (const int column : {row - side, row - 1, row, row + 1, row + side}) {
      if (column < 0 || column >= size || (column / side != row / side && column % side != row % side)) continue;
      columns.push_back(column);
      entries.push_back(column == row ? 4 : -1);
    }
    row_starts.push_back(static_cast<int>(columns.size()));
  }
  const auto times_matrix = [starts = use(row_starts), at = use(columns), values = use(entries)](Vector x) -> Vector {
    return fold_seg(values * gather(x, at), offsets(starts), 0.0, std::plus{});
  };

  const Vector solution = random_uniform<double>(size, 1);
  const Vector b = times_matrix(solution);
  const auto step = [&](auto state) {
    const auto [x, residual, direction, error] = state;
    const Vector image = times_matrix(direction);
    const auto length = error / sum(direction * image);
    const Vector next_residual = residual - length * image;
    const auto next_error = sum(next_residual * next_residual);
    return std::tuple(x + length * direction, next_residual, next_residual + next_error / error * direction,
                      next_error);
  };
  const auto too_far = [](auto state) { return std::get<3>(state) > 1e-20; };
  const Vector x = std::get<0>(awhile(std::tuple(fill(size, 0.0), b, b, sum(b * b)), too_far, step));

  const double error = run(maximum(abs(x - solution))).value();
  fmt::print("{} unknowns, each within {:.1e} of the solution\n", size, error);
  return error < 1e-7 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
