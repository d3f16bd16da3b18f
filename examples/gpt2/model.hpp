// GPT-2's forward pass, with a cache of keys and values that each call extends in place.
#pragma once

#include <weft/weft.hpp>

#include "weights.hpp"

namespace gpt2 {

using namespace weft;
using Matrix = Acc<float, Dims<2>>;
using Heads = Acc<float, Dims<3>>;  // head x position x feature

inline Matrix linear(const Matrix& x, const Weights& weights, const std::string& name) {
  return matmul(x, weights.matrix(name + ".weight")) + weights.vector(name + ".bias");
}

inline Matrix layer_norm(const Matrix& x, const Weights& weights, const std::string& name) {
  const Matrix normal = (x - mean(x, axis<-1>, keepdims)) / sqrt(variance(x, axis<-1>, keepdims) + weights.epsilon);
  return normal * weights.vector(name + ".weight") + weights.vector(name + ".bias");
}

inline Matrix gelu(const Matrix& x) { return 0.5F * x * (1 + tanh(0.7978845608F * (x + 0.044715F * x * x * x))); }

inline Heads softmax(const Heads& x) {
  const Heads powers = exp(x - maximum(x, axis<-1>, keepdims));
  return powers / sum(powers, axis<-1>, keepdims);
}

/// The logits after each of `tokens`, of which the first is at position `start`; and the cache with them added. It has
/// the keys and then the values of each layer.
inline std::tuple<Matrix, std::vector<Heads>> forward(const Weights& weights, const Acc<int>& tokens,
                                                      const Exp<std::int64_t>& start, std::vector<Heads> cache) {
  const auto count = tokens.size();
  const auto end = start + count;
  const std::int64_t width = weights.width;
  const std::int64_t head_width = width / weights.heads;
  const auto is_visible = iota(end) <= slice(iota(count), all, newaxis) + start;

  Matrix x =
      take(weights.matrix("wte.weight"), tokens, axis<0>) + slice(weights.matrix("wpe.weight"), range(start, end), all);
  for (std::size_t layer = 0; layer != weights.layers; ++layer) {
    const std::string name = fmt::format("h.{}.", layer);
    const auto qkv = reshape(linear(layer_norm(x, weights, name + "ln_1"), weights, name + "attn.c_attn"),
                             extents(count, 3, weights.heads, head_width));
    const auto part = [&](int which) -> Heads {
      return transpose(slice(qkv, all, which, all, all), axis<1>, axis<0>, axis<2>);
    };
    Heads& keys = cache[2 * layer];
    Heads& values = cache[2 * layer + 1];
    keys = update(keys, all, range(start, end), all, part(1));
    values = update(values, all, range(start, end), all, part(2));

    const Heads scores = einsum<"htd,hsd->hts">(part(0), slice(keys, all, range(0, end), all)) /
                         std::sqrt(static_cast<float>(head_width));
    const auto mixed =
        einsum<"hts,hsd->thd">(softmax(cond(is_visible, scores, -1e10F)), slice(values, all, range(0, end), all));
    x += linear(reshape(mixed, extents(count, width)), weights, name + "attn.c_proj");
    x += linear(gelu(linear(layer_norm(x, weights, name + "ln_2"), weights, name + "mlp.c_fc")), weights,
                name + "mlp.c_proj");
  }
  return {matmul(layer_norm(x, weights, "ln_f"), transpose(weights.matrix("wte.weight"))), std::move(cache)};
}

inline auto compile_forward(const Weights& weights) {
  return compile(weights.device, VectorLengths{2 * weights.layers},
                 [&weights](Acc<int> tokens, Exp<std::int64_t> start, std::vector<Heads> cache) {
                   return forward(weights, tokens, start, std::move(cache));
                 });
}

using Logits = Pending<Buffer<float, Dims<2>>>;

/// A text of at most `length` tokens, which is fed to the model piece by piece.
class Reader {
 public:
  Reader(const Weights& weights, std::int64_t length) : forward_(compile_forward(weights)) {
    while (cache_.size() != 2 * weights.layers)
      cache_.push_back(
          launch(weights.device, fill(extents(weights.heads, length, weights.width / weights.heads), 0.F)));
  }

  /// The logits after each of `tokens`. It does not wait for them.
  Logits feed(const std::vector<int>& tokens) {
    // The cache is moved in, so its updates take no copy.
    auto [logits, cache] = forward_(tokens, position_, std::exchange(cache_, {}));
    position_ += std::ssize(tokens);
    cache_ = std::move(cache);
    return std::move(logits);
  }

  /// Forgets all but the first `count` tokens.
  void keep_first(std::int64_t count) { position_ = std::min(position_, count); }

 private:
  decltype(compile_forward(std::declval<const Weights&>())) forward_;
  std::vector<Pending<Buffer<float, Dims<3>>>> cache_;
  std::int64_t position_ = 0;
};

/// The token that is likeliest to come after the last.
inline int likeliest(const Logits& logits) {
  const Matrix all_rows = use(logits);
  return static_cast<int>(run(logits.device(), argmax(slice(all_rows, all_rows.extent(0) - 1, all))).value());
}

}  // namespace gpt2
