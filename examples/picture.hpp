// Grey pictures in and out, through stb.
#pragma once

#include <stb/stb_image.h>
#include <stb/stb_image_write.h>

#include <memory>
#include <string>
#include <weft/weft.hpp>

using Picture = weft::Array<std::uint8_t, weft::Dims<2>>;

/// Reads PNG, JPEG, BMP, GIF or PNM.
inline Picture load_picture(const std::string& path) {
  int width = 0, height = 0;
  const std::unique_ptr<std::uint8_t, void (*)(void*)> pixels(stbi_load(path.c_str(), &width, &height, nullptr, 1),
                                                              stbi_image_free);
  if (!pixels) throw weft::FileError(fmt::format("cannot load \"{}\": {}", path, stbi_failure_reason()));
  const auto shape = weft::extents(height, width);
  return {shape, std::span(pixels.get(), static_cast<std::size_t>(shape.size()))};
}

/// Brightness goes from 0 to 1.
inline void save_png(const std::string& path, const weft::Acc<float, weft::Dims<2>>& brightness) {
  const Picture picture = weft::run(weft::cast<std::uint8_t>(255 * brightness));
  const auto width = static_cast<int>(picture.extent(1));
  if (stbi_write_png(path.c_str(), width, static_cast<int>(picture.extent(0)), 1, picture.data(), width) == 0)
    throw weft::FileError(fmt::format("cannot write \"{}\"", path));
  fmt::print("wrote {}\n", path);
}
