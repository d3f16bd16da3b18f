// Says whose memory a foreign pointer is. A kernel that followed a wrong one would ruin the context, or crash the host.
#pragma once

#include <dlfcn.h>

#include <array>
#include <optional>

#include "weft/backends/cuda/driver.hpp"
#include "weft/runtime/platform.hpp"

namespace weft::inline WEFT_ABI::detail::cuda {

/// The GPU that holds `address` in memory that the host cannot reach, if any does.
///
/// It never starts the driver, which would cost time and spoil a later fork. While nothing else in the process has
/// started it, there is no such memory.
inline std::optional<int> owning_gpu(Address address) {
  void* const library = Driver::forked ? nullptr : ::dlopen(Driver::library_path().c_str(), RTLD_NOW | RTLD_NOLOAD);
  if (library == nullptr) return std::nullopt;
  decltype(Driver::cuPointerGetAttributes.call) get_attributes = nullptr;
  load_symbol(library, "cuPointerGetAttributes", get_attributes);
  int type = 0, is_managed = 0, ordinal = 0;
  std::array attributes{pointer_memory_type, pointer_is_managed, pointer_device_ordinal};
  std::array<void*, attributes.size()> answers{&type, &is_managed, &ordinal};
  const int status = get_attributes(attributes.size(), attributes.data(), answers.data(), address);
  ::dlclose(library);
  return status == 0 && type == memory_type_device && is_managed == 0 ? std::optional(ordinal) : std::nullopt;
}

}  // namespace weft::inline WEFT_ABI::detail::cuda
