// Reads a GPT-2 model's config.json and model.safetensors into the default device.
#pragma once

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "weights.hpp"

namespace gpt2 {

inline std::ifstream open_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error(fmt::format("cannot open {}", path.string()));
  return file;
}

/// The file has the length of a JSON header, the header, and then the data.
inline void read_tensors(const std::filesystem::path& path, Weights& weights) {
  constexpr std::string_view prefix = "transformer.";
  std::ifstream file = open_file(path);
  const std::uint64_t size = std::filesystem::file_size(path);
  const auto require = [&](std::uint64_t first, std::uint64_t bytes) {
    if (first > size || bytes > size - first) throw std::runtime_error(fmt::format("{} is cut short", path.string()));
    file.seekg(static_cast<std::streamoff>(first));
  };
  std::uint64_t length = 0;
  require(0, sizeof length);
  file.read(reinterpret_cast<char*>(&length), sizeof length);
  require(sizeof length, length);
  std::string text(length, ' ');
  file.read(text.data(), std::ssize(text));
  const nlohmann::json header = nlohmann::json::parse(text);
  for (const auto& item : header.items()) {
    const nlohmann::json& tensor = item.value();
    const std::vector<std::int64_t> shape = tensor.value("shape", std::vector<std::int64_t>());
    if (shape.size() != 1 && shape.size() != 2) continue;
    if (tensor.at("dtype") != "F32") throw std::runtime_error(fmt::format("{} does not hold float32", item.key()));
    const auto read = [&](auto extents) {
      require(sizeof length + length + tensor.at("data_offsets").at(0).get<std::uint64_t>(),
              sizeof(float) * static_cast<std::uint64_t>(extents.size()));
      weft::Array<float, decltype(extents)> array(extents);
      file.read(reinterpret_cast<char*>(array.data()), array.size() * std::streamsize{sizeof(float)});
      return weft::upload(weights.device, array);
    };
    const std::string name = item.key().substr(item.key().starts_with(prefix) ? prefix.size() : 0);
    if (shape.size() == 1) weights.vectors.emplace(name, read(weft::extents(shape[0])));
    if (shape.size() == 2) weights.matrices.emplace(name, read(weft::extents(shape[0], shape[1])));
  }
}

inline Weights read_weights(const std::filesystem::path& folder) {
  const nlohmann::json config = nlohmann::json::parse(open_file(folder / "config.json"));
  Weights weights{.device = weft::default_device(),
                  .layers = config.at("n_layer"),
                  .heads = config.at("n_head"),
                  .width = config.at("n_embd"),
                  .positions = config.at("n_positions"),
                  .epsilon = config.at("layer_norm_epsilon")};
  if (weights.heads < 1 || weights.width % weights.heads != 0)
    throw std::runtime_error(fmt::format("{} heads cannot share a width of {}", weights.heads, weights.width));
  read_tensors(folder / "model.safetensors", weights);
  return weights;
}

}  // namespace gpt2
