// Functions that people differentiate, as plain programs. The benchmarks time and count their gradients.
#pragma once

#include <cmath>
#include <numbers>
#include <tuple>
#include <weft/weft.hpp>

namespace objectives {

using weft::all, weft::axis, weft::keepdims, weft::newaxis;

template <class T, std::size_t Rank>
using Tensor = weft::Acc<T, weft::Dims<Rank>>;
using Vector = Tensor<float, 1>;
using Matrix = Tensor<float, 2>;

/// Along the innermost axis.
template <class T, class E>
auto log_sum_exp(const weft::Acc<T, E>& x) {
  return maximum(x, axis<-1>) + log(sum(exp(x - maximum(x, axis<-1>, keepdims)), axis<-1>));
}

inline auto least_squares(const Matrix& a, const Vector& b, const Vector& x) {
  const Vector residual = matmul(a, x) - b;
  return sum(residual * residual) / 2;
}

/// The sum of each point's squared distance to its nearest centre.
inline auto k_means(const Matrix& points, const Matrix& centres) {
  const Matrix distances = sum(points * points, axis<1>, keepdims) - 2 * matmul(points, transpose(centres)) +
                           sum(centres * centres, axis<1>);
  return sum(minimum(distances, axis<1>));
}

struct WishartPrior {
  double gamma;
  int m;
};

/// ADBench's objective for a mixture of Gaussians. Each row of `factors` has the logarithms of the diagonal of a lower
/// triangular factor of a precision matrix, and then what is below the diagonal, by columns.
template <class T>
Tensor<T, 0> gaussian_mixture(const Tensor<T, 2>& points, const Tensor<T, 1>& weights, const Tensor<T, 2>& means,
                              const Tensor<T, 2>& factors, WishartPrior prior) {
  const auto components = means.extent(0);
  const auto d = means.extent(1);
  const Tensor<T, 3> q = generate(extents(components, d, d), [&](auto k, auto i, auto j) {
    return cond(i == j, exp(factors(k, i)), cond(i > j, factors(k, d + j * d - j * (j + 1) / 2 + i - j - 1), 0));
  });
  const Tensor<T, 1> log_determinants = sum(slice(factors, all, weft::range(0, d)), axis<1>);
  const Tensor<T, 3> whitened = weft::einsum<"kij,nj->nki">(q, points) - weft::einsum<"kij,kj->ki">(q, means);
  const Tensor<T, 2> scores = weights + log_determinants - sum(whitened * whitened, axis<2>) / 2;

  const auto real = [](const auto& x) { return weft::cast<T>(x); };
  const auto degrees = real(d + prior.m + 1);
  const auto likelihood =
      sum(log_sum_exp(scores)) -
      real(points.extent(0)) * (real(d) / 2 * std::log(2 * std::numbers::pi) + log_sum_exp(weights));
  const auto log_gamma =
      real(d * (d - 1)) / 4 * std::log(std::numbers::pi) + sum(lgamma((degrees - real(weft::iota(d))) / 2));
  const auto normaliser =
      real(components) * (degrees * real(d) * std::log(prior.gamma / std::numbers::sqrt2) - log_gamma);
  return likelihood - (normaliser + prior.m * sum(log_determinants) - prior.gamma * prior.gamma / 2 * sum(q * q));
}

/// The weights and the biases of two layers.
using Network = std::tuple<Matrix, Vector, Matrix, Vector>;

inline auto cross_entropy(const Matrix& x, const weft::Acc<int>& labels, const Network& network) {
  const auto& [first, first_bias, second, second_bias] = network;
  const Matrix logits = matmul(tanh(matmul(x, first) + first_bias), second) + second_bias;
  return mean(log_sum_exp(logits) - generate(labels.size(), [&](auto i) { return logits(i, labels(i)); }));
}

/// The filters and the biases of a convolutional layer, and the weights and the biases of a dense one.
using ConvolutionalNetwork = std::tuple<Tensor<float, 4>, Vector, Matrix, Vector>;

/// Images have their channels last. The convolution is 3x3, and is followed by 2x2 pooling.
inline auto convolutional_cross_entropy(const Tensor<float, 4>& images, const weft::Acc<int>& labels,
                                        const ConvolutionalNetwork& network) {
  const auto& [filters, filter_bias, dense, dense_bias] = network;
  const auto n = images.extent(0);
  const auto side = images.extent(1) - 2;
  const auto windows =
      generate(extents(n, side, side, 3, 3, images.extent(3)),
               [&](auto b, auto y, auto x, auto i, auto j, auto c) { return images(b, y + i, x + j, c); });
  const Tensor<float, 4> features = max(weft::einsum<"byxijc,ijck->byxk">(windows, filters) + filter_bias, 0.F);
  const Tensor<float, 4> pooled =
      maximum(reshape(features, extents(n, side / 2, 2, side / 2, 2, filters.extent(3))), axis<2>, axis<4>);
  const Matrix logits = matmul(reshape(pooled, extents(n, dense.extent(0))), dense) + dense_bias;
  return mean(log_sum_exp(logits) - generate(labels.size(), [&](auto i) { return logits(i, labels(i)); }));
}

/// How far a wave that starts as `pulse` is from `observed` along the first row, over as many steps as that has rows.
inline auto wave_misfit(const Matrix& pulse, const Matrix& observed, const Matrix& speed) {
  const auto laplacian = [](auto s) { return s(-1, 0) + s(1, 0) + s(0, -1) + s(0, 1) - 4 * s(0, 0); };
  const Matrix squared = speed * speed;
  const Matrix traces = get<1>(unfold(observed.extent(0), std::tuple(pulse, pulse), [&](auto /*step*/, auto state) {
    const auto& [now, before] = state;
    const Matrix next = 2 * now - before + squared * stencil(now, weft::boundary::constant(0), laplacian);
    return std::tuple(std::tuple(next, now), slice(next, 0, all));
  }));
  return sum((traces - observed) * (traces - observed)) / 2;
}

}  // namespace objectives
