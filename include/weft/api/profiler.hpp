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
  explicit WEFT_API Profiler(const Device& on = default_device());
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  WEFT_API ~Profiler();

  /// In the order of their first launches.
  [[nodiscard]] WEFT_API std::vector<KernelTime> kernels() const;

  /// A table of them. This is what prints.
  [[nodiscard]] WEFT_API std::string text() const;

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
  template <class Context>
  auto format(const weft::Profiler& profiler, Context& context) const {
    return write(profiler.text(), context);
  }
};

#ifndef WEFT_COMPILED
#include "weft/api/profiler.ipp"
#endif
