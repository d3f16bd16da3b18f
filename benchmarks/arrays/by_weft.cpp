// weft's side of the programs in applications.py and patterns.py.
#include <weft/fft.hpp>

#include "arrays/harness.hpp"
#include "gpt2/files.hpp"
#include "gpt2/model.hpp"
#include "time_steps.hpp"

namespace {

using Matrix = Acc<float, Dims<2>>;
using Tensor = Acc<float, Dims<4>>;

Application matrix_product(const Inputs& inputs) { return timed(matmul(inputs.get<2>("a"), inputs.get<2>("b"))); }

Application matrix_by_vector(const Inputs& inputs) { return timed(matmul(inputs.get<2>("a"), inputs.get<1>("v"))); }

Application logistic_regression(const Inputs& inputs) {
  const Matrix x = inputs.get<2>("x");
  const Acc<float> labels = inputs.get<1>("labels");
  return timed(iterate(20, fill(x.extent(1), 0.F), [&](Acc<float> w) {
    const auto error = 1 / (1 + exp(-matmul(x, w))) - labels;
    return w - matmul(transpose(x), error) / cast<float>(x.extent(0));
  }));
}

Application convolution(const Inputs& inputs) {
  const Tensor images = inputs.get<4>("images");
  const Tensor padded = pad(pad(images, 1, 1, boundary::constant(0)), 1, 1, boundary::constant(0), axis<-2>);
  const auto windows =
      generate(extents(images.extent(0), images.extent(1), images.extent(2), images.extent(3), 3, 3),
               [&](auto n, auto c, auto y, auto x, auto i, auto j) { return padded(n, c, y + i, x + j); });
  return timed(max(einsum<"ocij,ncyxij->noyx">(inputs.get<4>("filters"), windows) +
                       slice(inputs.get<1>("bias"), all, newaxis, newaxis),
                   0));
}

Application poisson(const Inputs& inputs) {
  const auto f = inputs.get<2, double>("f");
  const auto n = f.extent(0);
  const auto down = cast<double>(cond(iota(n) <= n / 2, iota(n), iota(n) - n));
  const auto across = cast<double>(iota(n / 2 + 1));
  const auto squares = slice(down * down, all, newaxis) + across * across;
  return timed(irfft(ifft(fft(rfft(f), axis<0>) * cond(squares == 0, 0, -1 / squares), axis<0>), n));
}

struct LanguageModel {
  LanguageModel(const std::vector<char>& folder, std::vector<int> given)
      : weights(gpt2::read_weights(std::string(folder.begin(), folder.end()))),
        tokens(std::move(given)),
        reader(weights, std::ssize(tokens)) {}

  gpt2::Weights weights;
  std::vector<int> tokens;
  gpt2::Reader reader;
};

/// Feeds a text to the model, `piece` tokens at a time. The answer is the logits of the last piece.
Application language_model(const Inputs& inputs, std::size_t piece) {
  const auto model = std::make_shared<LanguageModel>(inputs.vector<char>("folder"), inputs.vector<int>("tokens"));
  const auto read = [model, piece] {
    model->reader.keep_first(0);
    for (std::span<const int> rest = model->tokens;; rest = rest.subspan(piece)) {
      const std::span<const int> next = rest.first(std::min(piece, rest.size()));
      auto logits = model->reader.feed({next.begin(), next.end()});
      if (rest.size() <= piece) return synchronize(std::move(logits));
    }
  };
  return {read, [read] { return run(cast<double>(flatten(use(read())))); }};
}

Application gpt2_prompt(const Inputs& inputs) { return language_model(inputs, 1024); }
Application gpt2_tokens(const Inputs& inputs) { return language_model(inputs, 1); }

Application perceptron(const Inputs& inputs) {
  const Matrix x = inputs.get<2>("x");
  const Matrix wanted = inputs.get<2>("wanted");
  return timed(get<0>(iterate(10, std::tuple(inputs.get<2>("first"), inputs.get<2>("second")), [&](auto weights) {
    const auto& [u, v] = weights;
    const Matrix hidden = tanh(matmul(x, u));
    const Matrix error = (matmul(hidden, v) - wanted) / cast<float>(x.extent(0));
    return std::tuple(u - 0.1F * matmul(transpose(x), matmul(error, transpose(v)) * (1 - hidden * hidden)),
                      v - 0.1F * matmul(transpose(hidden), error));
  })));
}

Application nearest_neighbours(const Inputs& inputs) {
  const Matrix points = inputs.get<2>("points");
  return timed(
      get<0>(top_k(matmul(2 * inputs.get<2>("queries"), transpose(points)) - sum(points * points, axis<1>), 10)));
}

Application softmax(const Inputs& inputs) {
  const Matrix m = inputs.get<2>("m");
  const Matrix powers = exp(m - maximum(m, axis<-1>, keepdims));
  return timed(powers / sum(powers, axis<-1>, keepdims));
}

Application stencil_3d(const Inputs& inputs) {
  return timed(stencil(inputs.get<3>("cube"), boundary::clamp, [](auto s) {
    return 0.125F * (s(0, 0, 0) + s(-1, 0, 0) + s(1, 0, 0) + s(0, -1, 0) + s(0, 1, 0) + s(0, 0, -1) + s(0, 0, 1));
  }));
}

Application blur(const Inputs& inputs) {
  const auto along = [](int down, int across) {
    return [=](auto s) {
      return (s(-2 * down, -2 * across) + s(2 * down, 2 * across) + 4 * (s(-down, -across) + s(down, across)) +
              6 * s(0, 0)) /
             16;
    };
  };
  return timed(stencil(stencil(inputs.get<2>("m"), boundary::clamp, along(0, 1)), boundary::clamp, along(1, 0)));
}

Application scatter_add(const Inputs& inputs) {
  return timed(scatter(inputs.get<1>("x"), inputs.get<1, int>("keys"), fill(1 << 18, 0.F), std::plus{}));
}

Application sums_by_key(const Inputs& inputs) {
  const auto both = reduce_by_key(inputs.get<1, int>("keys"), inputs.get<1>("x"));
  return {[=] { static_cast<void>(synchronize(launch(both))); }, timed(get<1>(both)).answer};
}

Application half_saxpy(const Inputs& inputs) {
  const Acc<half> x = inputs.get<1, half>("x");
  return timed(2.5F * x + reverse(x));
}

template <auto Steps>
Application stepped(const Inputs& inputs) {
  const time_steps::Grid start = inputs.get<2>("start");
  const std::int64_t n = run(unit(start.extent(0))).value();
  return timed(Steps(start, n, time_steps::steps_for(n)));
}

}  // namespace

int main(int argc, char** argv) {
#define WEFT_ROW(name) \
  { #name, name }
  const Applications applications{
      WEFT_ROW(matrix_product),
      WEFT_ROW(matrix_by_vector),
      WEFT_ROW(logistic_regression),
      WEFT_ROW(convolution),
      WEFT_ROW(poisson),
      WEFT_ROW(gpt2_prompt),
      WEFT_ROW(gpt2_tokens),
      WEFT_ROW(perceptron),
      WEFT_ROW(nearest_neighbours),
      WEFT_ROW(softmax),
      WEFT_ROW(stencil_3d),
      WEFT_ROW(blur),
      WEFT_ROW(scatter_add),
      WEFT_ROW(half_saxpy),
      {"long_transform", [](const Inputs& inputs) { return timed(real(fft(inputs.get<1, double>("x")))); }},
      {"row_transforms", [](const Inputs& inputs) { return timed(real(rfft(inputs.get<2>("m")))); }},
      {"heat", stepped<time_steps::heat>},
      {"maxwell", stepped<time_steps::maxwell>},
      {"reaction", stepped<time_steps::reaction>},
      {"leapfrog", stepped<time_steps::leapfrog>},
      {"shallow_water", stepped<time_steps::shallow_water>},
      {"reduce_by_key", sums_by_key},
      {"transpose", [](const Inputs& inputs) { return timed(transpose(inputs.get<2>("m"))); }},
      {"reversed_axes", [](const Inputs& inputs) { return timed(transpose(inputs.get<3>("cube"))); }},
      {"sort", [](const Inputs& inputs) { return timed(sort(inputs.get<1>("x"))); }},
      {"row_sort", [](const Inputs& inputs) { return timed(sort(inputs.get<2>("m"))); }},
      {"column_scan", [](const Inputs& inputs) { return timed(cumsum(inputs.get<2>("m"), axis<0>)); }},
      {"row_scan", [](const Inputs& inputs) { return timed(cumsum(inputs.get<2>("m"))); }},
      {"running_maximum", [](const Inputs& inputs) { return timed(scanl1(inputs.get<1>("x"), ops::max)); }}};
#undef WEFT_ROW
  return time_application(applications, argc, argv);
}
