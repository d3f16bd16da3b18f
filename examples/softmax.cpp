// The softmax of each row, written as in NumPy. It is one kernel, and each row stays on chip.
// Usage: softmax [INPUT.npy OUTPUT.npy], for a matrix of float32
#include <weft/weft.hpp>

using namespace weft;
using Matrix = Acc<float, Dims<2>>;

Matrix softmax(Matrix scores) {
  const Matrix powers = exp(scores - maximum(scores, axis<-1>, keepdims));
  return powers / sum(powers, axis<-1>, keepdims);
}

int main(int argc, char** argv) try {
  const Matrix scores =
      argc > 1 ? use(load_npy<float, Dims<2>>(argv[1])) : use(launch(10 * random_normal(extents(4096, 1000), 1)));
  fmt::print("{}\n", explain(default_device(), softmax(scores)));

  const Profiler profiler;
  const Matrix shares = use(launch(softmax(scores)));
  fmt::print("{}\n", profiler);
  if (argc > 2) save_npy(argv[2], run(shares));

  const bool right = run(all_of(abs(sum(shares, axis<1>) - 1) < 1e-4F)).value();
  fmt::print("each row adds up to 1: {}\n", right);
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
