// Defines the functions of profiler.hpp that are not templates.
#pragma once

#include <cerrno>
#include <system_error>

#include "weft/api/profiler.hpp"
#include "weft/engine/profile_log.hpp"
#include "weft/runtime/system.hpp"

namespace weft::inline WEFT_ABI {

WEFT_API Profiler::Profiler(const Device& on)
    : log_(detail::share<detail::ProfileLog>(new detail::ProfileLog(on.weft_state()))) {}
WEFT_API Profiler::~Profiler() = default;

WEFT_API std::vector<KernelTime> Profiler::kernels() const { return log_->kernels(); }
WEFT_API double Profiler::host_seconds() const { return log_->host_seconds(); }

WEFT_API std::string Profiler::text() const {
  using Kind = detail::Activity::Kind;
  std::string table = "launches    total ms      GB/s  kernel\n";
  for (const KernelTime& kernel : kernels()) {
    table += detail::format_text("{:8} {:11.3f} {:9.1f}  {}", kernel.launches, kernel.seconds * 1e3,
                                 kernel.bytes_per_second() / 1e9, kernel.name);
    for (const std::string& line : kernel.lines) table += " " + line;
    table += "\n";
  }
  return table + detail::format_text("{:20.3f} {:9}  the host, with {:.3f} of planning and {:.3f} of compiling\n",
                                     host_seconds() * 1e3, "", log_->seconds_of(Kind::planning) * 1e3,
                                     log_->seconds_of(Kind::compiling) * 1e3);
}

WEFT_API void Profiler::write_trace(const std::string& path) const {
  if (!detail::write_file(path, log_->trace()))
    detail::throw_error<FileError>("cannot write {}: {}", path, std::generic_category().message(errno));
}

}  // namespace weft::inline WEFT_ABI
