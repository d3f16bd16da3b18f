// weft's side of the applications that are timed beside NumPy. by_numpy.py writes their inputs, and runs this.
// Usage: weft_numpy_applications NAME INPUTS.npz ANSWER.npy [--profile]
//
// It prints the seconds of the first run, and the median of the later ones.
#include <weft/fft.hpp>
#include <weft/interop/npz.hpp>

#include "gpt2/model.hpp"
#include "timing.hpp"

namespace {

using namespace weft;
using Matrix = Acc<float, Dims<2>>;
using Tensor = Acc<float, Dims<4>>;

class Inputs {
 public:
  explicit Inputs(std::string path) : path_(std::move(path)) {}

  template <std::size_t Rank, class T = float>
  [[nodiscard]] Acc<T, Dims<Rank>> get(const std::string& name) const {
    return use(upload(default_device(), load_npz<T, Dims<Rank>>(path_, name)));
  }

  template <class T>
  [[nodiscard]] std::vector<T> vector(const std::string& name) const {
    return load_npz<T>(path_, name).to_vector();
  }

 private:
  std::string path_;
};

/// `solve` is what is timed, and `answer` then gives its result.
struct Application {
  std::function<void()> solve;
  std::function<Array<double>()> answer;
};

template <class T, class E>
Application timed(const Acc<T, E>& program) {
  return {[=] { release(synchronize(launch(program))); }, [=] { return run(cast<double>(flatten(program))); }};
}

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
      : weights(std::string(folder.begin(), folder.end())),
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
    model->reader.start_again();
    for (std::span<const int> rest = model->tokens;; rest = rest.subspan(piece)) {
      const std::span<const int> next = rest.first(std::min(piece, rest.size()));
      auto logits = model->reader.feed({next.begin(), next.end()});
      if (rest.size() <= piece) return logits;
    }
  };
  return {read, [read] { return run(cast<double>(flatten(use(read())))); }};
}

Application gpt2_prompt(const Inputs& inputs) { return language_model(inputs, 1024); }
Application gpt2_tokens(const Inputs& inputs) { return language_model(inputs, 1); }

}  // namespace

int main(int argc, char** argv) try {
#define WEFT_ROW(name) \
  { #name, name }
  const std::map<std::string, Application (*)(const Inputs&)> applications{
      WEFT_ROW(matrix_product), WEFT_ROW(matrix_by_vector), WEFT_ROW(logistic_regression), WEFT_ROW(convolution),
      WEFT_ROW(poisson),        WEFT_ROW(gpt2_prompt),      WEFT_ROW(gpt2_tokens)};
#undef WEFT_ROW
  if (argc < 4 || !applications.contains(argv[1]))
    throw std::runtime_error("usage: weft_numpy_applications NAME INPUTS.npz ANSWER.npy [--profile]");
  const Application application = applications.at(argv[1])(Inputs(argv[2]));
  const double first = seconds_of(application.solve);
  std::vector<double> samples(7);
  for (double& sample : samples) sample = seconds_of(application.solve);
  fmt::print("{} {}\n", first, summary(samples).median);
  if (argc > 4) {
    const Profiler profiler;
    application.solve();
    fmt::print(stderr, "{}", profiler);
  }
  save_npy(argv[3], application.answer());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
