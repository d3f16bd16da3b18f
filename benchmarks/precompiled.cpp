// Times functions that were precompiled for no particular sizes, beside the same ones compiled for their sizes at run
// time. Usage: weft_precompiled [WORD]
#include <weft/autodiff.hpp>
#include <weft/precompile.hpp>

#include "gpt2/model.hpp"
#include "side_by_side.hpp"

namespace {

using Vector = Acc<float>;
using Matrix = Acc<float, Dims<2>>;

/// The table has nothing for other options, and `cpu` ignores this one.
constexpr Options at_run_time{.block_size = 256};

Vector saxpy(const Vector& x, const Vector& y) { return 2 * x + y; }
WEFT_PRECOMPILE(saxpy)

Acc<float, Extents<>> distance(const Vector& x, const Vector& y) { return sqrt(sum(pow(x - y, 2))); }
WEFT_PRECOMPILE(distance)

Vector large_ones_in_order(const Vector& x, const Vector& y) { return sort(filter(x, x > y)); }
WEFT_PRECOMPILE(large_ones_in_order)

Matrix softmax_of_rows(const Matrix& x) {
  const auto raised = exp(x - maximum(x, axis<1>, keepdims));
  return raised / sum(raised, axis<1>, keepdims);
}
WEFT_PRECOMPILE(softmax_of_rows)

Matrix standard_columns(const Matrix& x) { return (x - mean(x, axis<0>, keepdims)) / stddev(x, axis<0>, keepdims); }
WEFT_PRECOMPILE(standard_columns)

Matrix heat(const Matrix& start) {
  return iterate(20, start, [](auto now) {
    return stencil(now, boundary::clamp, [](auto at) { return (at(-1, 0) + at(1, 0) + at(0, -1) + at(0, 1)) / 4; });
  });
}
WEFT_PRECOMPILE(heat)

Matrix layer(const Matrix& x, const Matrix& weights) { return max(matmul(x, weights), 0); }
WEFT_PRECOMPILE(layer)

Matrix gradient(const Matrix& x, const Matrix& weights) {
  return grad(weights, [&](auto w) { return mean(pow(tanh(matmul(x, w)), 2)); });
}
WEFT_PRECOMPILE(gradient)

template <class F, class... X>
void row(const std::string& name, F f, const X&... arguments) {
  if (name.find(wanted) == std::string::npos) return;
  const auto specialised = compile(default_device(), at_run_time, f);
  const auto answer = [&](const auto& program) {
    return digest(download(synchronize(program(arguments...))).to_vector()).front();
  };
  const double expected = answer(specialised);
  std::optional<decltype(compile(f))> precompiled;
  const auto by_table = [&] {
    if (!precompiled) precompiled = compile(f);
    release(synchronize((*precompiled)(arguments...)));
  };
  logarithms.push_back(std::log(time_both(name, by_table, [&] { release(synchronize(specialised(arguments...))); })));
  all_right = all_right && std::abs(answer(*precompiled) - expected) <= 1e-3 * expected;
}

template <class E>
auto sample(const E& shape, unsigned seed, double bound = 1) {
  return stored(use(uniform_values<float>(shape.size(), -bound, bound, seed), shape));
}

/// Two layers of GPT-2, with made-up weights.
gpt2::Weights small_model() {
  constexpr Index width = 768;
  gpt2::Weights weights{default_device(), 2, 12, width, 256, 1e-5F};
  const auto add = [&](const std::string& name, Index rows, Index columns) {
    weights.vectors.emplace(name + ".bias", sample(Dims<1>(columns), 1));
    if (rows == 1) return void(weights.vectors.emplace(name + ".weight", sample(Dims<1>(columns), 2)));
    weights.matrices.emplace(name + ".weight", sample(Dims<2>(rows, columns), 3, 0.05));
  };
  add("wte", 5000, width), add("wpe", 256, width), add("ln_f", 1, width);
  for (const std::string layer : {"h.0.", "h.1."}) {
    add(layer + "ln_1", 1, width), add(layer + "attn.c_attn", width, 3 * width),
        add(layer + "attn.c_proj", width, width);
    add(layer + "ln_2", 1, width), add(layer + "mlp.c_fc", width, 4 * width),
        add(layer + "mlp.c_proj", 4 * width, width);
  }
  return weights;
}

auto compile_model(const gpt2::Weights& weights, const Options& options) {
  return compile(weights.device, options, VectorLengths{4},
                 [&](const Acc<int>& tokens, const Exp<Index>& start, std::vector<gpt2::Heads> cache) {
                   auto [logits, next] = gpt2::forward(weights, tokens, start, std::move(cache));
                   return std::tuple(sum(abs(logits)), std::move(next));
                 });
}

/// The sizes of the logits after a prompt and after each of some further tokens, in all.
template <class P>
double read_text(const P& model, Index prompt, Index further) {
  std::vector<Pending<Buffer<float, Dims<3>>>> cache;
  while (cache.size() != 4) cache.push_back(launch(use(std::vector<float>(12 * 256 * 64UL), extents(12, 256, 64))));
  double total = 0;
  for (Index position = 0, count = prompt; position != prompt + further; position += std::exchange(count, 1)) {
    auto [size, next] = model(std::vector<int>(static_cast<std::size_t>(count), 7), position, std::exchange(cache, {}));
    total += download(synchronize(std::move(size))).value();
    cache = std::move(next);
  }
  return total;
}
WEFT_PRECOMPILE([] { read_text(compile_model(small_model(), {}), 64, 2); })

void rows() {
  for (const Index count : {3'000, 3'000'001}) {
    auto x = sample(Dims<1>(count), 1), y = sample(Dims<1>(count), 2);
    row(fmt::format("saxpy, {}", count), saxpy, x, y);
    row(fmt::format("distance, {}", count), distance, x, y);
    row(fmt::format("filter and sort, {}", count), large_ones_in_order, x, y);
    release(std::move(x)), release(std::move(y));
  }
  for (const auto& [height, width] : {std::pair<Index, Index>{50, 70}, {1500, 1000}, {200'000, 5}}) {
    auto x = sample(Dims<2>(height, width), 1), weights = sample(Dims<2>(width, std::min<Index>(width, 200)), 2);
    const std::string size = fmt::format(", {}×{}", height, width);
    row("softmax" + size, softmax_of_rows, x);
    row("standard columns" + size, standard_columns, x);
    row("heat" + size, heat, x);
    row("layer" + size, layer, x, weights);
    row("gradient" + size, gradient, x, weights);
    release(std::move(x)), release(std::move(weights));
  }
  print_mean("those");
  const gpt2::Weights weights = small_model();
  const auto precompiled = compile_model(weights, {}), specialised = compile_model(weights, at_run_time);
  double ours = 0, theirs = 0;
  pair(
      "GPT-2, rehearsed with 64 + 2 tokens, on 45 + 10", [&] { ours = read_text(precompiled, 45, 10); },
      [&] { theirs = read_text(specialised, 45, 10); });
  all_right = all_right && std::abs(ours - theirs) <= 1e-3 * theirs;
}

}  // namespace

int main(int argc, char** argv) { return print_table(argc, argv, rows); }
