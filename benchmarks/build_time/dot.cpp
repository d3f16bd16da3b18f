// The README's dot product, whose time to compile is measured.
#include <vector>
#include <weft/weft.hpp>

float dot(const std::vector<float>& xs, const std::vector<float>& ys) {
  auto products = weft::zip_with(weft::use(xs), weft::use(ys), [](auto x, auto y) { return x * y; });
  return weft::run(weft::fold(products, 0.F, std::plus{})).value();
}
