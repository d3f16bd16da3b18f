// weft's side of layers.py: the layers, and their gradients.
#include "layers.hpp"

#include "arrays/harness.hpp"

namespace {

using namespace layers;

template <class Layer, class... Arrays>
Application gradient(Layer layer, const Arrays&... arguments) {
  const auto parts = gradient_of(layer, arguments...);
  const auto joined = [](const auto&... part) { return timed(concat(std::vector<Acc<float>>{flatten(part)...})); };
  return {[parts] { static_cast<void>(synchronize(launch(parts))); }, std::apply(joined, parts).answer};
}

/// Adds a layer and its gradient. The ranks are those of its input and of its filters, if it has any.
template <std::size_t Rank, std::size_t... Filters, class Layer>
void add(Applications& applications, const std::string& name, Layer layer) {
  const auto arguments = [](const Inputs& inputs) {
    return std::tuple(inputs.get<Rank>("x"), inputs.get<Filters>("filters")...);
  };
  applications[name] = [=](const Inputs& inputs) { return timed(std::apply(layer, arguments(inputs))); };
  applications[name + "_gradient"] = [=](const Inputs& inputs) {
    return std::apply([&](const auto&... at) { return gradient(layer, at...); }, arguments(inputs));
  };
}

}  // namespace

int main(int argc, char** argv) {
  Applications applications;
  add<4, 4>(applications, "dense", dense);
  add<4, 3>(applications, "depthwise", depthwise);
  add<4>(applications, "pooled", pooled);
  add<4, 4>(applications, "strided", strided);
  add<4>(applications, "overlapping", overlapping);
  add<3, 3>(applications, "dilated", dilated);
  return time_application(applications, argc, argv);
}
