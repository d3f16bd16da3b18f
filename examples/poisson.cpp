// Solves Poisson's equation on a periodic square by Fourier transforms, and compares with the exact solution.
#include <numbers>
#include <weft/fft.hpp>

using namespace weft;
using Field = Acc<double, Dims<2>>;

/// The `u` of mean 0 whose Laplacian is `f`, on a square of side 2 pi.
Field solve(const Field& f) {
  const auto n = f.extent(0);
  const auto down = cast<double>(cond(iota(n) <= n / 2, iota(n), iota(n) - n));
  const auto across = cast<double>(iota(n / 2 + 1));
  const Field squares = slice(down * down, all, newaxis) + across * across;
  const auto spectrum = fft(rfft(f), axis<0>) * cond(squares == 0, 0, -1 / squares);
  return irfft(ifft(spectrum, axis<0>), n);
}

int main() try {
  constexpr int n = 300;
  const auto x = linspace(0, 2 * std::numbers::pi * (n - 1) / n, n);
  const auto y = slice(x, all, newaxis);
  const Field exact = sin(3 * x) * cos(2 * y) + cos(x + 5 * y);
  const Field f = -13 * sin(3 * x) * cos(2 * y) - 26 * cos(x + 5 * y);
  fmt::print("{}\n", explain(default_device(), solve(f)));

  const double error = run(maximum(abs(solve(f) - exact))).value();
  fmt::print("the largest error is {:.1e}\n", error);
  return error < 1e-11 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
