// Profiler: the time and the bandwidth of each kernel.
#pragma once

#include <fmt/format.h>

#include <functional>
#include <iosfwd>
#include <string>
#include <vector>

#include "weft/api/device.hpp"

namespace weft::inline WEFT_ABI {

/// While it lives, each kernel on the device runs alone on its stream, timed by the host's clock from an idle stream to
/// an idle stream. So a time includes one launch's latency, but not the kernel's compilation.
class Profiler {
 public:
  explicit Profiler(const Device& on = default_device()) : read_(detail::watch_kernels(on.weft_state())) {}
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler() = default;

  /// In the order of their first launches.
  [[nodiscard]] std::vector<KernelTime> kernels() const { return read_(); }

  /// A table of them. This is what prints.
  [[nodiscard]] std::string text() const {
    std::string table = "launches    total ms      GB/s  kernel\n";
    for (const KernelTime& kernel : kernels())
      table += fmt::format("{:8} {:11.3f} {:9.1f}  {}\n", kernel.launches, kernel.seconds * 1e3,
                           kernel.bytes_per_second() / 1e9, kernel.name);
    return table;
  }

 private:
  std::function<std::vector<KernelTime>()> read_;
};

template <class Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out, const Profiler& profiler) {
  return out << profiler.text();
}

}  // namespace weft::inline WEFT_ABI

template <>
struct fmt::formatter<weft::Profiler> : weft::detail::TextFormatter {
  auto format(const weft::Profiler& profiler, format_context& context) const { return write(profiler.text(), context); }
};
