#include "frames.h"

#include <string>
#include <vector>
#include <weft/precompile.hpp>

using namespace weft;

namespace {

using Pixel = std::array<std::uint8_t, 3>;
using Frame = Acc<Pixel, Dims<2>>;

Exp<int> brightness(const Exp<Pixel>& p) {
  return (77 * cast<int>(p[0]) + 150 * cast<int>(p[1]) + 29 * cast<int>(p[2])) >> 8;
}

std::tuple<Frame, Acc<std::int64_t>> enhance(const Frame& rgb, const Exp<float>& sharpness) {
  const auto grey = map(rgb, brightness);
  const auto detail = stencil(grey, boundary::clamp,
                              [](auto at) { return 4 * at(0, 0) - at(-1, 0) - at(1, 0) - at(0, -1) - at(0, 1); });
  const auto amount = require(sharpness >= 0, sharpness, "the sharpness must not be negative");
  const auto darkest = the(minimum(grey));
  const auto gain = 255 / cast<float>(max(the(maximum(grey)) - darkest, 1));

  const Frame bgr = zip_with(rgb, detail, [&](auto p, auto edge) {
    const auto level = [&](auto channel) {
      const auto value = (cast<float>(cast<int>(channel) - darkest) + amount * cast<float>(edge)) * gain;
      return cast<std::uint8_t>(min(max(value, 0), 255));
    };
    return Exp<Pixel>(level(p[2]), level(p[1]), level(p[0]));
  });
  const auto lit = map(bgr, [](auto p) { return brightness(Exp<Pixel>(p[2], p[1], p[0])); });
  return {bgr, histogram(flatten(lit), 256)};
}

void enhance_into(const FramesImage& rgb, float sharpness, const FramesImage& bgr, std::span<std::int64_t> counts) {
  static const auto program = compile(enhance);
  const auto pixels = [](const FramesImage& image) {
    return Pitched(reinterpret_cast<Pixel*>(image.bytes), image.rows, image.columns, image.pitch);
  };
  program.run_into(std::tuple(pixels(bgr), counts), pixels(rgb), sharpness);
}

// The build runs this. The library then serves frames of any size, and is at its best on those like this one.
WEFT_PRECOMPILE([] {
  std::vector<std::uint8_t> in(std::size_t{1080} * 6144), out(in.size());
  std::vector<std::int64_t> counts(256);
  enhance_into({in.data(), 1080, 1920, 6144}, 1, {out.data(), 1080, 1920, 6144}, counts);
})

}  // namespace

const char* frames_enhance(FramesImage rgb, float sharpness, FramesImage bgr, std::int64_t* counts) try {
  enhance_into(rgb, sharpness, bgr, {counts, 256});
  return nullptr;
} catch (const std::exception& error) {
  thread_local std::string message;
  message = error.what();
  return message.c_str();
}
