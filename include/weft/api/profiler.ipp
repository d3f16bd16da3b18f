// Defines the functions of profiler.hpp that are not templates.
#pragma once

#include "weft/api/profiler.hpp"

namespace weft::inline WEFT_ABI {

WEFT_API Profiler::Profiler(const Device& on) : read_(detail::watch_kernels(on.weft_state())) {}
WEFT_API Profiler::~Profiler() = default;

WEFT_API std::vector<KernelTime> Profiler::kernels() const { return read_(); }

WEFT_API std::string Profiler::text() const {
  std::string table = "launches    total ms      GB/s  kernel\n";
  for (const KernelTime& kernel : kernels())
    table += detail::format_text("{:8} {:11.3f} {:9.1f}  {}\n", kernel.launches, kernel.seconds * 1e3,
                                 kernel.bytes_per_second() / 1e9, kernel.name);
  return table;
}

}  // namespace weft::inline WEFT_ABI
