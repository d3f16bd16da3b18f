// Lists the devices with their capabilities, and runs a small program on each.
#include <fmt/format.h>

#include <exception>
#include <weft/weft.hpp>

int main() try {
  const weft::Runtime runtime;
  fmt::print("{}\n", weft::describe());
  bool right = true;
  for (const weft::Device& device : weft::devices()) {
    const weft::Stream stream(device);
    auto pending = weft::launch(stream, weft::sum(weft::iota(101)));
    stream.completion().wait();
    const std::int64_t total = weft::download(weft::synchronize(std::move(pending))).value();
    const weft::DeviceStatistics used = device.statistics();
    fmt::print("{}: 1 + ... + 100 = {}; kernels launched: {}, bytes at most: {}\n", device.name(), total,
               used.kernels_launched, used.peak_bytes_in_use);
    right = right && total == 5050;
  }
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
