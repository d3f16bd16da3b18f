// weft's side of gradients.py. A time includes differentiating and tracing the program.
#include <weft/autodiff.hpp>

#include "arrays/harness.hpp"
#include "objectives.hpp"

namespace {

using objectives::Matrix, objectives::Vector;

/// An objective and its gradient.
struct Rows {
  Application objective, gradient;
};

template <class X, class F>
Rows rows_of(const X& x, F f) {
  const auto all_numbers = [=] {
    return std::apply([](const auto&... parts) { return run(cast<double>(concat({flatten(parts)...}))); }, grad(x, f));
  };
  return {timed(f(x)), {[=] { static_cast<void>(synchronize(launch(grad(x, f)))); }, all_numbers}};
}

Rows log_sum_exp(const Inputs& inputs) {
  return rows_of(std::tuple(inputs.get<1>("a")), [](auto x) { return objectives::log_sum_exp(get<0>(x)); });
}

Rows least_squares(const Inputs& inputs) {
  return rows_of(std::tuple(inputs.get<1>("x")), [a = inputs.get<2>("a"), b = inputs.get<1>("b")](auto x) {
    return objectives::least_squares(a, b, get<0>(x));
  });
}

Rows k_means(const Inputs& inputs) {
  return rows_of(std::tuple(inputs.get<2>("centres")),
                 [points = inputs.get<2>("points")](auto x) { return objectives::k_means(points, get<0>(x)); });
}

Rows gaussian_mixture(const Inputs& inputs) {
  return rows_of(std::tuple(inputs.get<1>("weights"), inputs.get<2>("means"), inputs.get<2>("factors")),
                 [points = inputs.get<2>("points")](auto x) {
                   return objectives::gaussian_mixture<float>(points, get<0>(x), get<1>(x), get<2>(x), {1, 0});
                 });
}

Rows network(const Inputs& inputs) {
  const objectives::Network layers(inputs.get<2>("first"), inputs.get<1>("first_bias"), inputs.get<2>("second"),
                                   inputs.get<1>("second_bias"));
  return rows_of(layers, [data = inputs.get<2>("x"), labels = inputs.get<1, int>("labels")](auto x) {
    return objectives::cross_entropy(data, labels, x);
  });
}

Rows convolutional(const Inputs& inputs) {
  const objectives::ConvolutionalNetwork layers(inputs.get<4>("filters"), inputs.get<1>("filter_bias"),
                                                inputs.get<2>("dense"), inputs.get<1>("dense_bias"));
  return rows_of(layers, [images = inputs.get<4>("images"), labels = inputs.get<1, int>("labels")](auto x) {
    return objectives::convolutional_cross_entropy(images, labels, x);
  });
}

Rows wave(const Inputs& inputs) {
  return rows_of(std::tuple(inputs.get<2>("speed")),
                 [pulse = inputs.get<2>("pulse"), observed = inputs.get<2>("observed")](auto x) {
                   return objectives::wave_misfit(pulse, observed, get<0>(x));
                 });
}

}  // namespace

int main(int argc, char** argv) {
  Applications applications;
  const auto add = [&](const std::string& name, Rows (*make)(const Inputs&)) {
    applications[name + "_objective"] = [make](const Inputs& inputs) { return make(inputs).objective; };
    applications[name] = [make](const Inputs& inputs) { return make(inputs).gradient; };
  };
  add("log_sum_exp", log_sum_exp);
  add("least_squares", least_squares);
  add("k_means", k_means);
  add("gaussian_mixture", gaussian_mixture);
  add("network", network);
  add("convolutional", convolutional);
  add("wave", wave);
  return time_application(applications, argc, argv);
}
