// Devices and streams.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/engine/engine_api.hpp"

namespace weft::inline WEFT_ABI {

/// A device that works. Handles are cheap to copy, co-own the device, and are never empty.
class Device {
 public:
  explicit Device(detail::DeviceRef state) : state_(std::move(state)) {}
  Device(const Device&) = default;
  Device& operator=(const Device&) = default;
  ~Device() = default;

  [[nodiscard]] DeviceInfo info() const { return detail::info_of(*state_); }
  [[nodiscard]] std::string name() const { return detail::info_of(*state_).name; }
  [[nodiscard]] DeviceKind kind() const { return detail::info_of(*state_).kind; }
  [[nodiscard]] DeviceStatistics statistics() const { return detail::statistics_of(*state_); }

  /// Caps the memory that weft holds on this device, in use and cached together.
  void set_memory_limit(std::size_t bytes) const { detail::limit_memory(*state_, bytes); }
  /// Gives cached memory back to the system, after waiting for the work that used it.
  void trim() const { detail::trim_memory(*state_); }

  bool operator==(const Device&) const = default;

  [[nodiscard]] const detail::DeviceRef& weft_state() const { return state_; }

 private:
  detail::DeviceRef state_;
};

/// "cuda", "cuda:N", "cpu", "simulator" or "reference". Throws a DeviceError that says why if it does not work.
inline Device device(std::string_view name) { return Device(detail::open_device(name)); }

/// The device that WEFT_DEVICE names, or else the first of cuda, cpu and reference that works.
inline Device default_device() { return Device(detail::open_default_device()); }

/// Every device that works, GPUs first.
WEFT_API std::vector<Device> devices();

/// The default device and why it is, and each device with its capabilities or the reason that it is unavailable.
inline std::string describe() { return detail::describe_devices(); }

/// Says that a stream has run up to some point. It never changes, and is cheap to copy. Waiting for one may also wait
/// for work that was queued later on the same stream.
class Completion {
 public:
  Completion(detail::DeviceRef device, detail::Event event) : device_(std::move(device)), event_(std::move(event)) {}
  Completion(const Completion&) = default;
  Completion& operator=(const Completion&) = default;
  ~Completion() = default;

  [[nodiscard]] bool ready() const { return detail::poll_event(event_); }
  void wait() const { detail::await_event(event_); }

 private:
  friend class Stream;

  detail::DeviceRef device_;
  detail::Event event_;
};

/// A queue of work on one device. Work on different streams may overlap; weft orders it wherever they share a buffer.
class Stream {
 public:
  /// A new stream.
  explicit Stream(const Device& on) : place_(detail::new_place(on.weft_state())) {}
  explicit Stream(detail::Place place) : place_(std::move(place)) {}
  Stream(const Stream&) = default;
  Stream& operator=(const Stream&) = default;
  ~Stream() = default;

  [[nodiscard]] Device device() const { return Device(place_.device); }
  /// Waits for everything queued so far. Faults are reported by the results that they belong to.
  void synchronize() const { detail::finish_stream(place_); }

  /// Everything queued so far.
  [[nodiscard]] Completion completion() const { return {place_.device, detail::mark_stream(place_)}; }
  /// Makes later work on this stream wait. The host waits only for a completion of another device.
  void wait(const Completion& earlier) const {
    earlier.device_ == place_.device ? detail::follow_event(place_, earlier.event_) : earlier.wait();
  }
  /// The `CUstream`, or null on other devices.
  [[nodiscard]] void* native() const { return detail::native_stream(place_); }

  bool operator==(const Stream& other) const { return place_.stream == other.place_.stream; }

  [[nodiscard]] const detail::Place& weft_place() const { return place_; }

 private:
  detail::Place place_;
};

/// The stream that work goes to when it is given only a device.
inline Stream default_stream(const Device& on) { return Stream(detail::default_place(on.weft_state())); }

/// While none exists, devices stay open until the process ends. When one ends, weft lets go of them: each gives back
/// its memory, kernels and context as soon as its last handle has gone too.
class Runtime {
 public:
  Runtime() = default;
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  ~Runtime() { detail::close_devices(); }
};

namespace detail {

/// Where work may be sent.
template <class W>
concept Destination = std::same_as<W, Device> || std::same_as<W, Stream>;

inline Place place_of(const Device& on) { return default_place(on.weft_state()); }
inline const Place& place_of(const Stream& on) { return on.weft_place(); }

}  // namespace detail
}  // namespace weft::inline WEFT_ABI

#ifndef WEFT_COMPILED
#include "weft/api/device.ipp"
#endif
