// A GPT-2 model's sizes, and its tensors by name, on one device.
#pragma once

#include <map>
#include <weft/weft.hpp>

namespace gpt2 {

template <class Tensor>
const Tensor& find_tensor(const std::map<std::string, Tensor>& tensors, const std::string& name) {
  if (!tensors.contains(name)) throw std::runtime_error(fmt::format("the model has no tensor {}", name));
  return tensors.at(name);
}

struct Weights {
  weft::Device device;
  std::size_t layers;
  std::int64_t heads, width, positions;
  float epsilon;
  std::map<std::string, weft::Buffer<float>> vectors = {};
  std::map<std::string, weft::Buffer<float, weft::Dims<2>>> matrices = {};

  [[nodiscard]] weft::Acc<float> vector(const std::string& name) const { return weft::use(find_tensor(vectors, name)); }
  [[nodiscard]] weft::Acc<float, weft::Dims<2>> matrix(const std::string& name) const {
    return weft::use(find_tensor(matrices, name));
  }
};

}  // namespace gpt2
