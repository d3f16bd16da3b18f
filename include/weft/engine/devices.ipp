// Defines the functions of engine_api.hpp that concern devices.
#pragma once

#include <memory>
#include <string>

#include "weft/engine/engine_api.hpp"
#include "weft/engine/registry.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API DeviceRef open_device(std::string_view name) { return Registry::instance().open(name); }
WEFT_API DeviceRef open_default_device() { return Registry::instance().open_default(); }
WEFT_API DeviceRef open_device_in_turn(int turn) { return Registry::instance().open_in_turn(turn); }
WEFT_API void impose_default_device(DeviceRef device) { Registry::instance().impose_default(std::move(device)); }
WEFT_API void close_devices() noexcept { Registry::instance().close(); }

WEFT_API SmallVector<DeviceRef> open_all_devices() {
  std::string causes;
  return Registry::instance().open_all(causes);
}

WEFT_API std::string describe_devices() {
  std::string text = format_text(
      "weft {}.{}.{}, default device {} ({})\n", WEFT_VERSION_MAJOR, WEFT_VERSION_MINOR, WEFT_VERSION_PATCH,
      info_of(*open_default_device()).name,
      environment("WEFT_DEVICE") ? "set by WEFT_DEVICE" : "the first of cuda, cpu and reference that works");
  std::string causes;
  for (const DeviceRef& device : Registry::instance().open_all(causes)) {
    const DeviceInfo& info = info_of(*device);
    const std::string units =
        info.compute_capability != 0 ? format_text("sm_{}, multiprocessors", info.compute_capability) : "threads";
    text += format_text("  {}: {}, {}: {}, memory: {} MiB\n", info.name, info.model, units, info.processors,
                        info.memory_bytes >> 20);
  }
  return text + causes;
}

WEFT_API const DeviceInfo& info_of(const DeviceState& device) { return device.platform->info; }

WEFT_API void keep_to_threads(DeviceState& device, int threads) {
  DeviceInfo& info = device.platform->info;
  if (info.kind != DeviceKind::cpu || threads >= info.processors || environment("WEFT_THREADS")) return;
  cpu::keep_to(threads);
  info.processors = threads;
  if (Target* const target = device.backend->target()) target->processors = threads;
}

/// The pools in which a device's arrays are.
inline SmallVector<MemoryPool*> pools_of(const DeviceState& device) {
  const Distributor* const distributor = device.backend->distributor();
  if (distributor == nullptr) return {device.pool.get()};
  SmallVector<MemoryPool*> pools;
  for (const DeviceRef& member : distributor->devices) pools.push_back(member->pool.get());
  return pools;
}

WEFT_API void limit_memory(DeviceState& device, std::size_t bytes) {
  for (MemoryPool* const pool : pools_of(device)) pool->set_limit(bytes);
}

WEFT_API void trim_memory(DeviceState& device) {
  for (MemoryPool* const pool : pools_of(device)) pool->trim();
  if (device.backend->distributor() != nullptr) device.pool->trim();
}

WEFT_API DeviceStatistics statistics_of(const DeviceState& device) {
  if (const Distributor* const distributor = device.backend->distributor()) return distributor->statistics();
  DeviceStatistics statistics{device.backend->kernels_compiled, device.backend->kernels_launched};
  device.pool->report(statistics);
  statistics.traffic = device.platform->traffic();
  return statistics;
}

WEFT_API Tunings& tunings_of(DeviceState& device) {
  ensure(device.backend->target() != nullptr, "a device with no kernels has no tunings");
  return device.backend->target()->tunings;
}

WEFT_API Place default_place(const DeviceRef& device) { return {device, device->stream}; }
WEFT_API Place new_place(const DeviceRef& device) { return {device, device->make_stream()}; }
WEFT_API void finish_stream(const Place& place) { place.stream->queue().finish(place.stream->queue().stamp()); }

}  // namespace weft::inline WEFT_ABI::detail
