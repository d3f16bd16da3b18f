// Says whose memory a foreign pointer is. A kernel that followed a wrong one would ruin the context, or crash the host.
#pragma once

#include <dlfcn.h>

#include <array>
#include <optional>

#include "weft/backends/cuda/driver.hpp"
#include "weft/runtime/platform.hpp"

namespace weft::inline WEFT_ABI::detail::cuda {

/// All are zero for memory that the driver does not know.
struct PointerAttributes {
  int memory_type = 0, is_managed = 0, ordinal = 0;
  void* context = nullptr;
};

inline PointerAttributes attributes_of(Address address, const decltype(Driver::cuPointerGetAttributes)& query) {
  PointerAttributes found;
  std::array attributes{pointer_memory_type, pointer_is_managed, pointer_device_ordinal, pointer_context};
  std::array<void*, attributes.size()> answers{&found.memory_type, &found.is_managed, &found.ordinal, &found.context};
  return query.call(attributes.size(), attributes.data(), answers.data(), address) == 0 ? found : PointerAttributes();
}

/// This never starts the driver, which would cost time and spoil a later fork. While nothing else in the process has
/// started it, it knows no memory.
inline PointerAttributes attributes_of(Address address) {
  void* const library = Driver::forked ? nullptr : ::dlopen(Driver::library_path().c_str(), RTLD_NOW | RTLD_NOLOAD);
  if (library == nullptr) return {};
  decltype(Driver::cuPointerGetAttributes) query{"cuPointerGetAttributes"};
  load_symbol(library, query.name, query.call);
  const PointerAttributes found = attributes_of(address, query);
  ::dlclose(library);
  return found;
}

/// The GPU that holds `address` in memory that the host cannot reach, if any does.
inline std::optional<int> owning_gpu(Address address) {
  const PointerAttributes found = attributes_of(address);
  return found.memory_type == memory_type_device && found.is_managed == 0 ? std::optional(found.ordinal) : std::nullopt;
}

/// A GPU can write managed and pinned memory too. If `address` is in such, this waits for CUDA's default stream.
inline void await_default_stream_of(Address address) {
  void* const context = attributes_of(address).context;
  if (context == nullptr) return;
  const Driver& driver = Driver::instance();
  const auto check = [&](const char* call, int status) {
    if (status != 0) throw driver.error(call, status, "cuda");
  };
  check(driver.cuCtxPushCurrent_v2.name, driver.cuCtxPushCurrent_v2.call(context));
  const int status = driver.cuStreamSynchronize.call(std::bit_cast<void*>(legacy_stream));
  void* popped = nullptr;
  driver.cuCtxPopCurrent_v2.call(&popped);
  check(driver.cuStreamSynchronize.name, status);
}

}  // namespace weft::inline WEFT_ABI::detail::cuda
