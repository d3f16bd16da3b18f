// Solves Poisson's equation on a warped mesh of linear triangles, and draws the solution.
// Usage: finite_elements [OUTPUT.png]
#include <numbers>
#include <weft/sparse.hpp>

#include "picture.hpp"

using namespace weft;
using Integer = Exp<std::int64_t>;
using Real = Exp<double>;

constexpr int cells = 256, side = cells + 1, nodes = side * side, triangles = 2 * cells * cells;
constexpr double half_turn = std::numbers::pi;

/// Each cell of the grid has two triangles, whose corners go the same way round.
Integer node_of(Integer triangle, Integer corner) {
  const Integer cell = triangle / 2;
  const Integer offset = cast<std::int64_t>(cond(corner % 3 == 0, 0, cond(corner % 3 == 1, 1, side)));
  return cell / cells * side + cell % cells + cond(triangle % 2 == 0, offset, side + 1 - offset);
}

Exp<bool> is_inner(Integer node) { return node / side % cells != 0 && node % side % cells != 0; }

int main(int argc, char** argv) try {
  const auto u = cast<double>(iota(nodes) % side) / cells, v = cast<double>(iota(nodes) / side) / cells;
  const auto warp = 0.05 * sin(2 * half_turn * u) * sin(2 * half_turn * v);
  const Acc<double> x = u + warp, y = v - warp;
  const Acc<double> exact = sin(2 * half_turn * x) * sin(3 * half_turn * y);

  // The side that is opposite a corner is the gradient of its hat function, turned and scaled.
  const auto opposite = [](const Acc<double>& axis, Integer t, Integer corner) -> Real {
    return axis(node_of(t, corner + 2)) - axis(node_of(t, corner + 1));
  };
  const Acc<double> areas = generate(triangles, [&](auto t) {
    return abs(opposite(x, t, 0) * opposite(y, t, 1) - opposite(x, t, 1) * opposite(y, t, 0)) / 2;
  });
  const auto pairs = extents(triangles, 3, 3);
  const auto rows = generate(pairs, [](auto t, auto a, auto) { return node_of(t, a); });
  const auto columns = generate(pairs, [](auto t, auto, auto b) { return node_of(t, b); });
  // The equation of a node on the boundary says only that it is 0.
  const auto stiffness = generate(pairs, [&](auto t, auto a, auto b) {
    const Real dot = opposite(x, t, a) * opposite(x, t, b) + opposite(y, t, a) * opposite(y, t, b);
    return cond(a == b || (is_inner(node_of(t, a)) && is_inner(node_of(t, b))), dot / (4 * areas(t)), 0.0);
  });
  const auto matrix = sparse::from_triplets(flatten(rows), flatten(columns), flatten(stiffness), extents(nodes, nodes));

  const auto corners = generate(3 * triangles, [](auto k) { return node_of(k / 3, k); });
  const auto thirds = generate(3 * triangles, [&](auto k) { return areas(k / 3) / 3; });
  const auto masses = scatter(thirds, corners, fill(nodes, 0.0), std::plus{});
  const Acc<double> load = cond(generate(nodes, is_inner), 13 * half_turn * half_turn * exact * masses, 0.0);

  const auto apply = [&](const Acc<double>& heights) { return sparse::matmul(matrix, heights); };
  const Acc<double> solution = use(launch(sparse::cg(apply, load, {.tolerance = 1e-8})));
  save_png(argc > 1 ? argv[1] : "membrane.png", cast<float>(reshape(0.5 + 0.49 * solution, extents(side, side))));

  const double error = run(maximum(abs(solution - exact))).value();
  fmt::print("{} triangles, and each node is within {:.1e} of the exact solution\n", triangles, error);
  return error < 5e-4 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
