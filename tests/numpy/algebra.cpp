// Computes each operation of linear algebra on each case of inputs, for algebra_test.py.
// Usage: numpy_algebra STEM... It reads STEM.npz, and a result goes to STEM-NAME.npy.
#include <weft/interop/npz.hpp>
#include <weft/linalg.hpp>
#include <weft/sparse.hpp>

using namespace weft;

namespace {

void compute_algebra(const std::string& stem) {
  const auto save = [&](const char* name, const auto& program) {
    save_npy(fmt::format("{}-{}.npy", stem, name), run(program));
  };
  const auto matrices = [&](const char* name) { return use(load_npz<double, Dims<3>>(stem + ".npz", name)); };
  const auto a = matrices("a"), b = matrices("b"), definite = matrices("definite"), tall = matrices("tall");
  const auto wide = transpose(tall, axis<0>, axis<2>, axis<1>);
  save("cholesky", linalg::cholesky(definite));
  save("factors", get<0>(linalg::lu(a)));
  save("pivots", get<1>(linalg::lu(a)));
  save("solve", linalg::solve(a, b));
  save("solve_triangular", linalg::solve_triangular(definite, b, linalg::Triangle::upper));
  save("inv", linalg::inv(a));
  save("sign", get<0>(linalg::slogdet(a)));
  save("logarithm", get<1>(linalg::slogdet(a)));
  save("q", get<0>(linalg::qr(tall)));
  save("wide_r", get<1>(linalg::qr(wide)));
  save("eigenvalues", get<0>(linalg::eigh(definite)));
  save("svdvals", linalg::svdvals(tall));
  save("lstsq", linalg::lstsq(wide, b));
  const auto integers = [&](const char* name) { return use(load_npz<std::int64_t>(stem + ".npz", name)); };
  const auto thin = sparse::from_triplets(integers("rows"), integers("columns"),
                                          use(load_npz<double>(stem + ".npz", "values")), slice(a, 0).extents());
  save("sparse_columns", thin.columns);
  save("sparse_product", sparse::matmul(sparse::transpose(thin), slice(b, 0)));
}

}  // namespace

int main(int argc, char** argv) try {
  for (int k = 1; k != argc; ++k) compute_algebra(argv[k]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
