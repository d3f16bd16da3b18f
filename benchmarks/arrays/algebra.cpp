// weft's side of algebra.py: large factorisations and conjugate gradients.
#include <weft/linalg.hpp>
#include <weft/sparse.hpp>

#include "arrays/harness.hpp"

namespace {

using Matrix = Acc<double, Dims<2>>;

Matrix matrix_of(const Inputs& inputs) { return inputs.get<2, double>("a"); }

sparse::Csr<double> sparse_of(const Inputs& inputs) {
  const auto offsets = inputs.get<1, std::int64_t>("offsets");
  const auto rows = static_cast<std::int64_t>(inputs.vector<std::int64_t>("offsets").size()) - 1;
  return {offsets, inputs.get<1, int>("columns"), inputs.get<1, double>("values"), extents(rows, rows)};
}

Application conjugate_gradients(const Inputs& inputs) {
  const sparse::Csr<double> a = sparse_of(inputs);
  return timed(sparse::cg([&](const Acc<double>& x) { return sparse::matmul(a, x); }, inputs.get<1, double>("b"),
                          {.tolerance = 1e-8}));
}

}  // namespace

int main(int argc, char** argv) {
  const Applications applications{
      {"cholesky", [](const Inputs& in) { return timed(linalg::cholesky(matrix_of(in))); }},
      {"solve", [](const Inputs& in) { return timed(linalg::solve(matrix_of(in), in.get<1, double>("b"))); }},
      {"inv", [](const Inputs& in) { return timed(linalg::inv(matrix_of(in))); }},
      {"qr", [](const Inputs& in) { return timed(get<0>(linalg::qr(matrix_of(in)))); }},
      {"eigh", [](const Inputs& in) { return timed(get<0>(linalg::eigh(matrix_of(in)))); }},
      {"svdvals", [](const Inputs& in) { return timed(linalg::svdvals(matrix_of(in))); }},
      {"inverses", [](const Inputs& in) { return timed(linalg::inv(in.get<3, double>("a"))); }},
      {"conjugate_gradients", conjugate_gradients}};
  return time_application(applications, argc, argv);
}
