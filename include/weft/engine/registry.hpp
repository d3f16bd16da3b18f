// The devices of this process, each opened once, when it is first asked for.
#pragma once

#include <fmt/format.h>

#include <charconv>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "weft/backends/backends.hpp"
#include "weft/core/mutex.hpp"
#include "weft/runtime/system.hpp"

namespace weft::inline WEFT_ABI::detail {

class Registry {
 public:
  /// Never destroyed: handles in other static objects may outlive it, and the driver may stop before they do.
  WEFT_PROCESS_WIDE static Registry& instance() {
    static auto* const registry = new Registry;
    return *registry;
  }

  std::shared_ptr<DeviceState> open(std::string_view given) {
    const int ordinal = cuda_ordinal(given);
    const std::string name = ordinal >= 0 ? gpu_name(ordinal) : std::string(given);
    const std::scoped_lock lock(mutex_);
    if (const auto* const found = devices_.find(text_key(name))) return *found;
    std::shared_ptr<DeviceState> device = ordinal >= 0    ? cuda::open(ordinal)
                                          : name == "cpu" ? cpu::open()
                                          : name == "simulator" || name.starts_with("simulator:")
                                              ? simulator::open(name)
                                          : name == "reference" ? reference::open()
                                                                : nullptr;
    if (!device)
      throw_error<DeviceError>(R"(unknown device "{}": the devices are cuda, cuda:N, cpu, simulator and reference)",
                               given);
    return devices_[text_key(name)] = device;
  }

  /// It must be called before other threads use weft.
  void impose_default(std::shared_ptr<DeviceState> device) { imposed_ = std::move(device); }

  std::shared_ptr<DeviceState> open_default() {
    if (imposed_) return imposed_;
    if (const auto chosen = environment("WEFT_DEVICE")) {
      try {
        return open(*chosen);
      } catch (const DeviceError& error) {
        throw DeviceError(format_text("WEFT_DEVICE: {}", error.what()), error.call(), error.code(), error.device());
      }
    }
    const std::scoped_lock lock(mutex_);
    if (best_) return best_;
    std::string causes;
    const Gpus gpus = find_gpus(causes);
    for (int ordinal = 0; ordinal != gpus.count && !best_; ++ordinal) best_ = try_open(gpu_name(ordinal), causes);
    if (gpus.present && !causes.empty() && !std::exchange(warned_of_gpu_, true))
      fmt::print(stderr, "weft: passing over a GPU; set WEFT_DEVICE to choose a device yourself.\n{}", causes);
    if (best_ || (best_ = try_open("cpu", causes))) return best_;
    fmt::print(stderr, "weft: running on the slow reference device.\n{}", causes);
    return best_ = open("reference");
  }

  std::shared_ptr<DeviceState> open_in_turn(int turn) {
    std::string causes;
    const int gpus = environment("WEFT_DEVICE").value_or("cuda") == "cuda" ? find_gpus(causes).count : 0;
    return gpus > 1 ? open(gpu_name(turn % gpus)) : open_default();
  }

  /// The devices that work. A line for each that does not is added to `causes`.
  SmallVector<std::shared_ptr<DeviceState>> open_all(std::string& causes) {
    SmallVector<std::shared_ptr<DeviceState>> all;
    for (int ordinal = 0, count = find_gpus(causes).count; ordinal != count; ++ordinal) {
      if (auto gpu = try_open(gpu_name(ordinal), causes)) all.push_back(std::move(gpu));
    }
    for (const char* name : {"cpu", "simulator", "reference"}) {
      if (auto device = try_open(name, causes)) all.push_back(std::move(device));
    }
    return all;
  }

  /// Lets go of the devices. Each ends when its last handle does.
  void close() {
    const std::scoped_lock lock(mutex_);
    for (const std::shared_ptr<DeviceState>& device : devices_.values()) device->is_closed = true;
    best_ = nullptr;
    devices_ = {};
  }

 private:
  Registry() { ForkGate::install(); }

  struct Gpus {
    int count;
    bool present;  // even if the driver cannot count them
  };

  static Gpus find_gpus(std::string& causes) {
    try {
      const int count = cuda::device_count();
      if (count == 0) causes += "  cuda: unavailable: the driver finds no GPU\n";
      return {count, count != 0};
    } catch (const DeviceError& error) {
      causes += format_text("  cuda: unavailable: {}\n", error.what());
      return {0, cuda::hides_a_gpu(error)};
    }
  }

  static std::string gpu_name(int ordinal) { return format_text("cuda:{}", ordinal); }

  static int cuda_ordinal(std::string_view name) {
    if (name == "cuda") return 0;
    if (!name.starts_with("cuda:")) return -1;
    int ordinal = -1;
    return std::from_chars(name.data() + 5, name.data() + name.size(), ordinal).ptr == name.data() + name.size()
               ? ordinal
               : -1;
  }

  std::shared_ptr<DeviceState> try_open(const std::string& name, std::string& causes) {
    try {
      return open(name);
    } catch (const Error& error) {
      causes += format_text("  {}: unavailable: {}\n", name, error.what());
      return nullptr;
    }
  }

  RecursiveMutex mutex_;
  KeyMap<std::shared_ptr<DeviceState>> devices_;  // by name
  std::shared_ptr<DeviceState> best_, imposed_;
  bool warned_of_gpu_ = false;
};

}  // namespace weft::inline WEFT_ABI::detail
