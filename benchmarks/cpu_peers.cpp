#include <algorithm>
#include <execution>
#include <memory>
#include <numeric>

#include "peers.hpp"

namespace {

struct Arrays {
  std::vector<float> x, y, out;
  float total = 0;
};

void saxpy_by_openmp(Arrays& a) {
#pragma omp parallel for simd
  for (std::size_t i = 0; i < a.x.size(); ++i) a.out[i] = saxpy_factor * a.x[i] + a.y[i];
}

void dot_by_openmp(Arrays& a) {
  float total = 0;
#pragma omp parallel for simd reduction(+ : total)
  for (std::size_t i = 0; i < a.x.size(); ++i) total += a.x[i] * a.y[i];
  a.total = total;
}

}  // namespace

Peers cpu_peers(const std::vector<float>& x, const std::vector<float>& y) {
  using std::execution::par_unseq;
  const auto arrays = std::make_shared<Arrays>(Arrays{x, y, x});
  const auto peer = [&](const char* name, bool reduces, void (*body)(Arrays&)) {
    const auto repeat = [=](int count) {
      while (count-- != 0) body(*arrays);
    };
    return Contestant{name, repeat, [=] { return reduces ? std::vector{arrays->total} : arrays->out; }};
  };
  const auto copy = [](Arrays& a) { std::copy(par_unseq, a.x.begin(), a.x.end(), a.out.begin()); };
  const auto saxpy = [](Arrays& a) {
    std::transform(par_unseq, a.x.begin(), a.x.end(), a.y.begin(), a.out.begin(),
                   [](float u, float v) { return saxpy_factor * u + v; });
  };
  const auto dot = [](Arrays& a) {
    a.total = std::transform_reduce(par_unseq, a.x.begin(), a.x.end(), a.y.begin(), 0.F);
  };
  return {peer("copy", false, copy),
          {peer("par_unseq", false, saxpy), peer("OpenMP", false, saxpy_by_openmp)},
          {peer("par_unseq", true, dot), peer("OpenMP", true, dot_by_openmp)}};
}
