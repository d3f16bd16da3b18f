// A block's sum with one barrier missing. On a GPU it may well give the right answer; the simulator says what is wrong.
#include <fmt/format.h>

#include <exception>
#include <weft/weft.hpp>

namespace {

int block_sum(bool with_barrier) {
  using namespace weft;
  const auto code = kernel("block_sum", [&](In<int> xs, Out<int> total) {
    const auto t = thread_idx_x();
    const auto partial = shared_array<int>(128);
    partial(t) = xs(t);
    sync_threads();
    for (int half = 64; half != 0; half /= 2) {
      if_then(t < half, [&] { partial(t) += partial(t + half); });
      if (with_barrier || half > 32) sync_threads();  // the last warp is not in lock step
    }
    if_then(t == 0, [&] { total(0) = partial(0); });
  });
  return download(synchronize(launch(device("simulator"), Launch1D<128, 128>{}, code, fill(128, 1), fill(1, 0))))(0);
}

}  // namespace

int main() try {
  try {
    block_sum(false);
    return 1;
  } catch (const weft::KernelError& error) {
    fmt::print("{}\n", error.what());
  }
  const int total = block_sum(true);
  fmt::print("with the barrier it is clean, and gives {}\n", total);
  return total == 128 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
