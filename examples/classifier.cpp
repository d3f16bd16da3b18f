// Trains a small network to tell three interlocking spirals apart, to an accuracy of 97% on points that it has not
// seen.
#include <numbers>
#include <weft/autodiff.hpp>

using namespace weft;
using Matrix = Acc<float, Dims<2>>;
using Layers = std::vector<Matrix>;  // the weights of each layer, and then its biases as one row

namespace {

constexpr int classes = 3, hidden = 32, steps = 500;

struct Sample {
  Matrix points;
  Acc<std::int64_t> labels;
};

Sample spirals(int count, int seed) {
  const auto labels = iota(count) % classes;
  const Acc<float> radius = 0.1F + random_uniform(count, seed);
  const Acc<float> angle = 6 * radius + cast<float>(labels) * (2 * std::numbers::pi_v<float> / classes) +
                           0.25F * random_normal(count, seed, 1);
  return {use(launch(stack({radius * cos(angle), radius * sin(angle)}, axis<1>))), labels};
}

Matrix scores(const Layers& layers, Matrix x) {
  for (std::size_t k = 0; k != layers.size(); k += 2)
    x = matmul(k == 0 ? x : tanh(x), layers[k]) + slice(layers[k + 1], 0, all);
  return x;
}

auto cross_entropy(const Layers& layers, const Sample& sample) {
  const Matrix raw = scores(layers, sample.points);
  const Matrix shifted = raw - stop_gradient(maximum(raw, axis<1>, keepdims));
  return mean(log(sum(exp(shifted), axis<1>)) -
              generate(sample.labels.size(), [&](auto i) { return shifted(i, sample.labels(i)); }));
}

}  // namespace

int main() try {
  const Sample training = spirals(1500, 1), unseen = spirals(3000, 2);
  Layers layers, velocities;
  for (const auto& [inputs, outputs] : {std::pair(2, hidden), std::pair(hidden, hidden), std::pair(hidden, classes)}) {
    layers.push_back(random_normal(extents(inputs, outputs), 3, layers.size()) *
                     std::sqrt(2.F / static_cast<float>(inputs)));
    layers.push_back(fill(extents(1, outputs), 0.F));
  }
  for (const Matrix& layer : layers) velocities.push_back(0 * layer);

  // Gradient descent with momentum. The gradient is an expression like any other, so a hundred steps are one launch.
  const auto step = [&](std::tuple<Layers, Layers> state) {
    auto& [weights, speeds] = state;
    const Layers gradient = grad(weights, [&](const Layers& at) { return cross_entropy(at, training); });
    for (std::size_t k = 0; k != weights.size(); ++k) {
      speeds[k] = 0.9F * speeds[k] - 0.1F * gradient[k];
      weights[k] = weights[k] + speeds[k];
    }
    return state;
  };
  double accuracy = 0;
  for (int done = 100; done <= steps; done += 100) {
    auto [next, next_velocities] = launch(iterate(100, std::tuple(layers, velocities), step));
    for (std::size_t k = 0; k != layers.size(); ++k)
      layers[k] = use(std::move(next[k])), velocities[k] = use(std::move(next_velocities[k]));
    const auto [loss, right] =
        run(cross_entropy(layers, training), mean(argmax(scores(layers, unseen.points), axis<1>) == unseen.labels));
    accuracy = right.value();
    fmt::print("step {} of {}: loss {:.4f}, accuracy on unseen points {:.3f}\n", done, steps, loss.value(), accuracy);
    static_cast<void>(std::fflush(stdout));
  }
  return accuracy > 0.97 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
