#include "programs.hpp"

#include <vector>
#include <weft/autodiff.hpp>
#include <weft/precompile.hpp>

namespace shipped {

using namespace weft;

Acc<float> saxpy(const Exp<float>& a, const Acc<float>& x, const Acc<float>& y) { return a * x + y; }
WEFT_PRECOMPILE(saxpy)

Acc<Pixel> swap_ends(const Acc<Pixel>& pixels) {
  return map(pixels, [](auto pixel) { return Exp<Pixel>(pixel[2], pixel[1], pixel[0]); });
}
WEFT_PRECOMPILE(swap_ends)

Acc<float> attend(const Matrix& a, const Matrix& b) {
  const auto weights = exp(matmul(a, b));
  return sum(weights / sum(weights, axis<1>, keepdims), axis<0>);
}
WEFT_PRECOMPILE(attend)

Matrix diffuse(const Exp<int>& steps, const Matrix& heat) {
  return iterate(steps, heat, [](auto now) {
    return stencil(now, boundary::clamp, [](auto at) { return (at(-1, 0) + at(1, 0) + at(0, -1) + at(0, 1)) * 0.25F; });
  });
}
WEFT_PRECOMPILE(diffuse)

std::tuple<Acc<int>, Acc<int>> sift(const Acc<int>& x) {
  const auto odd = filter(x, x % 2 != 0);
  return {sort(odd), scanl1(1000 / odd, std::plus{})};
}
WEFT_PRECOMPILE(sift)

Matrix slope(const Matrix& weights, const Acc<float>& x) {
  return grad(weights, [&](auto w) { return sum(tanh(matmul(w, x))); });
}
WEFT_PRECOMPILE(slope)

Acc<float> contracted(const Acc<float>& x) { return x * x + 1; }

Acc<int> by_hand(const Acc<int>& x) {
  static const auto mark = kernel("mark", [](Out<int> out) { out(0) = 7; });
  return call_kernel(Launch1D<1, 1>{}, mark, x);
}

WEFT_PRECOMPILE([] {
  run(Options{.contract = true}, contracted(use(std::vector<float>(100))));
  run(by_hand(use(std::vector<int>(3))));
})

}  // namespace shipped
