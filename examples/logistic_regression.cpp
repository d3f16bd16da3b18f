// Logistic regression by gradient descent, on points that a hidden plane has labelled.
#include <weft/weft.hpp>

using namespace weft;

int main() try {
  constexpr int points = 20'000, features = 64;
  const auto x = use(launch(random_normal(extents(points, features), 1)));
  const auto labels = use(launch(cast<float>(matmul(x, random_normal(features, 2)) > 0)));

  const auto weights = use(launch(iterate(200, fill(features, 0.F), [&](Acc<float> w) {
    const auto error = 1 / (1 + exp(-matmul(x, w))) - labels;
    return w - matmul(transpose(x), error) / points;
  })));

  const double accuracy = run(mean((matmul(x, weights) > 0) == (labels > 0))).value();
  fmt::print("weights: {}\naccuracy: {:.3f}\n", summary(run(weights)), accuracy);
  return accuracy > 0.98 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
