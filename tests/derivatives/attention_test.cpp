// Attention and its gradient on a GPU, which computes the scores a band at a time.
#include "derivatives/check.hpp"
#include "support/eager_stages.hpp"

namespace attention {
namespace {

template <class T>
using Heads = Acc<T, Dims<3>>;

template <class T>
Heads<T> attend(const Heads<T>& q, const Heads<T>& k, const Heads<T>& v) {
  const Heads<T> scores = matmul(q, transpose(k, axis<0>, axis<2>, axis<1>));
  const auto masked = generate(
      scores.extents(), [&](auto h, auto i, auto j) { return cond(j <= i, scores(h, i, j), -Limits<T>::infinity()); });
  // The heads share a bias that is too costly to fuse.
  const auto biased =
      masked + generate(extents(q.extent(1), k.extent(1)), [](auto i, auto j) { return sin(cast<T>(i - j)); });
  const auto powers = exp(biased - maximum(biased, axis<2>, keepdims));
  return matmul(powers / sum(powers, axis<2>, keepdims), v);
}

/// The second layer needs all of the first, so the first one's scores are computed again on the way back.
template <class T>
Heads<T> gradient_of_layers(const Heads<T>& tokens, int layers) {
  return grad(tokens, [&](Heads<T> x) {
    for (int layer = 0; layer != layers; ++layer) x = attend<T>(x, x * T(0.5), x + 1);
    return sum(x * x);
  });
}

}  // namespace

TEST_CASE("the temporaries of attention and of its gradient grow as the tokens do") {
  const auto bytes = [](i64 heads, i64 tokens, int layers) {
    const Heads<float> x = compute(cast<float>(random_normal(extents(heads, tokens, 64), 1)));
    return explain(layers == 0 ? attend(x, x, x) : gradient_of_layers(x, layers)).temporary_bytes;
  };
  CHECK(bytes(1, 4096, 0) <= 26 << 20);
  for (const auto& [heads, layers] : {std::pair(1, 0), std::pair(1, 1), std::pair(32, 1), std::pair(5, 2)}) {
    CAPTURE(heads, layers);
    CHECK(bytes(heads, 16384, layers) <= 5 * bytes(heads, 4096, layers));
  }
}

TEST_CASE("the gradient of attention is the same in bands of rows and of heads") {
  if (default_device().kind() != DeviceKind::simulator) return;
  const Device gpu = device("simulator:43");
  stage_small_arrays(detail::tunings_of(*gpu.weft_state()));
  detail::tunings_of(*gpu.weft_state()).band_rows = 4;
  for (const i64 heads : {1, 5}) {
    CAPTURE(heads);
    const auto gradient = gradient_of_layers<double>(reshape(generic(heads * 19 * 3), extents(heads, 19, 3)), 2);
    CHECK(explain(gpu, gradient).launches > explain(gpu, gradient).kernels);
    const std::vector<double> got = run(gpu, gradient).to_vector();
    const std::vector<double> wanted = run(device("reference"), gradient).to_vector();
    CHECK(std::ranges::equal(got, wanted, [](double a, double b) { return is_near(a, b, 1e-10); }));
  }
}

}  // namespace attention
