// Adds two vectors with every handle consumed exactly once, and every size checked by the compiler.
#include <fmt/format.h>

#include <array>
#include <exception>
#include <weft/weft.hpp>

int main() try {
  using Vector = weft::Buffer<int, weft::Extents<3>, weft::Budget<64>>;
  const weft::Stream stream = weft::default_stream(weft::default_device());

  Vector left = weft::upload(stream, std::array{11, 22, 33});
  Vector right = weft::upload(stream, std::array{1, 2, 3});
  // The sum takes over the memory of an operand, since nothing else can read it any more.
  auto pending = weft::launch(stream, weft::Launch1D<3, 1>{}, weft::use(std::move(left)) + weft::use(std::move(right)));
  Vector sum = weft::synchronize(std::move(pending));
  const weft::Array<int> result = weft::download(sum);
  weft::release(std::move(sum));

  fmt::print("{}\n", result);
  return result.to_vector() == std::vector{12, 24, 36} ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
