// Profiler: the time, the bandwidth and the source lines of each kernel, and the host's share.
#pragma once

#include <fmt/format.h>

#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#include "weft/api/device.hpp"

namespace weft::inline WEFT_ABI {
namespace detail {
class ProfileLog;
}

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

  /// What the host has spent outside them, on planning, compiling, launching and copying results.
  [[nodiscard]] WEFT_API double host_seconds() const;

  /// A table of both. This is what prints.
  [[nodiscard]] WEFT_API std::string text() const;

  /// Writes the first 2^20 kernels and steps of the host in Chrome's trace format, which Perfetto opens.
  WEFT_API void write_trace(const std::string& path) const;

 private:
  std::shared_ptr<detail::ProfileLog> log_;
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
