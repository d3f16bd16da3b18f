// Layers of neural networks, mostly in 16 bits.
#include <weft/autodiff.hpp>

#include "programs/setting.hpp"

namespace whole {
namespace {

template <class T, class E>
Acc<T, E> softmax(const Acc<T, E>& x) {
  const auto powers = exp(cast<float>(x - maximum(x, axis<-1>, keepdims)));
  return cast<T>(powers / sum(powers, axis<-1>, keepdims));
}

template <class T, class E>
Acc<T, E> gelu(const Acc<T, E>& x) {
  return 0.5F * x * (1 + tanh(0.7978845608F * (x + 0.044715F * x * x * x)));
}

template <class T>
using Rows = Acc<T, Dims<2>>;

using Heads = Acc<half, Dims<3>>;

Heads attend(const Heads& q, const Heads& k, const Heads& v) {
  return matmul(softmax(Heads(matmul(q, transpose(k, axis<0>, axis<2>, axis<1>)) * 0.125F)), v);
}

Job attention(Setting& s) {
  const Index heads = s.size(32, 2), n = s.size(4096, 16), d = s.size(64, 8);
  const Heads q = s.input<half>(heads, n, d), k = s.input<half>(heads, n, d), v = s.input<half>(heads, n, d);
  return s.job({times(8, heads, n, d), 1, in_16_bits(times(4, heads, n, n, d))}, attend(q, k, v));
}

/// The expert makes two products on the way forward, and five on the way back.
Job attention_gradient(Setting& s) {
  const Index heads = s.size(8, 2), n = s.size(4096, 16), d = s.size(64, 8);
  const std::tuple at{s.input<half>(heads, n, d), s.input<half>(heads, n, d), s.input<half>(heads, n, d)};
  const auto gradient = grad(at, [](const auto& x) { return sum(pow(cast<float>(std::apply(attend, x)), 2)); });
  const Expert expert{times(22, heads, n, d), 2, in_16_bits(times(14, heads, n, n, d))};
  return std::apply([&](const auto&... parts) { return s.job(expert, parts...); }, gradient);
}

Job matmul_half(Setting& s) {
  const Index n = s.size(4096, 16);
  const Rows<half> a = s.input<half>(n, n), b = s.input<half>(n, n);
  return s.job({times(6, n, n), 1, in_16_bits(times(2, n, n, n))}, matmul(a, b));
}

/// A transformer's perceptron, with its residual connection.
template <class T>
struct Perceptron {
  using Parameters = std::tuple<Rows<T>, Acc<T>, Rows<T>, Acc<T>>;

  explicit Perceptron(Setting& s)
      : n(s.size(8192, 16)),
        d(s.size(768, 8)),
        x(s.input<T>(n, d)),
        parameters{s.input_within<T>(-0.2F, 0.2F, d, 4 * d), s.input<T>(4 * d),
                   s.input_within<T>(-0.2F, 0.2F, 4 * d, d), s.input<T>(d)} {}

  [[nodiscard]] Rows<T> output(const Parameters& with) const {
    const auto& [first, first_bias, second, second_bias] = with;
    return x + matmul(gelu(Rows<T>(matmul(x, first) + first_bias)), second) + second_bias;
  }

  Index n, d;
  Rows<T> x;
  Parameters parameters;
};

/// The expert's two products take the rest as their epilogues.
template <class T>
Job perceptron(Setting& s) {
  const Perceptron<T> layer(s);
  const Index n = layer.n, d = layer.d;
  return s.job({times(22, n, d) + times(16, d, d), 2, in_16_bits(times(16, n, d, d))}, layer.output(layer.parameters));
}

/// The gradient of a squared error by the parameters. The expert makes five products, and stores the hidden layer
/// before and after its activation, and its cotangent.
template <class T>
Job perceptron_gradient(Setting& s) {
  const Perceptron<T> layer(s);
  const Index n = layer.n, d = layer.d;
  const Rows<T> wanted = s.input<T>(n, d);
  const auto gradient = grad(layer.parameters, [&](auto parameters) {
    return sum(pow(cast<float>(layer.output(parameters) - wanted), 2)) / static_cast<float>(n);
  });
  const Expert expert{times(70, n, d) + times(40, d, d), 5, in_16_bits(times(40, n, d, d))};
  return std::apply([&](const auto&... parts) { return s.job(expert, parts...); }, gradient);
}

Job linear_batch_32(Setting& s) {
  const Index n = s.size(32, 8), d = s.size(8192, 16);
  const Rows<half> x = s.input<half>(n, d), weights = s.input<half>(d, d);
  return s.job({times(2, d, d) + times(4, n, d), 2}, matmul(gelu(x), weights));
}

template <class T>
Job convolution(Setting& s) {
  using Tensor = Acc<T, Dims<4>>;
  const Index n = s.size(32, 2), c = s.size(128, 8), side = s.size(56, 6);
  const Tensor images = s.input<T>(n, c, side, side), filters = s.input<T>(c, c, 3, 3);
  const Tensor padded = pad(pad(images, 1, 1, boundary::constant(0)), 1, 1, boundary::constant(0), axis<-2>);
  const auto windows = generate(extents(n, c, side, side, 3, 3), [&](auto b, auto m, auto y, auto x, auto i, auto j) {
    return padded(b, m, y + i, x + j);
  });
  const Tensor y =
      max(cast<T>(einsum<"ocij,ncyxij->noyx">(filters, windows)) + slice(s.input<T>(c), all, newaxis, newaxis), 0);
  const double flops = times(18, n, c, c, side, side);
  return s.job({times(2, sizeof(T), n, c, side, side), 1, sizeof(T) == 2 ? in_16_bits(flops) : in_float(flops)}, y);
}

Job gelu_bfloat16(Setting& s) {
  const Index n = s.size(1 << 26, 999);
  return s.job({times(4, n)}, gelu(s.input<bfloat16>(n)));
}

Job softmax_vocabulary(Setting& s) {
  const Index rows = s.size(1024, 3), words = s.size(50257, 77);
  return s.job({times(8, rows, words)}, softmax(s.input(rows, words)));
}

}  // namespace

std::vector<Program> networks() {
  constexpr double in_half = 4e-3, in_bfloat16 = 3e-2;
  return {{"matmul_half", matmul_half, {}, in_half},
          {"mlp_half", perceptron<half>, {}, in_half},
          {"mlp_bfloat16", perceptron<bfloat16>, {}, in_bfloat16},
          {"mlp_half_gradient", perceptron_gradient<half>, {}, in_half},
          {"mlp_bfloat16_gradient", perceptron_gradient<bfloat16>, {}, in_bfloat16},
          {"linear_half_batch_32", linear_batch_32, {}, in_half},
          {"attention_half_d64", attention, {}, in_half},
          {"attention_gradient", attention_gradient, {}, in_half},
          {"conv_float", convolution<float>},
          {"conv_half", convolution<half>, {}, in_half},
          {"gelu_bfloat16", gelu_bfloat16, {}, in_bfloat16},
          {"softmax_vocabulary", softmax_vocabulary}};
}

}  // namespace whole
