// One open device: its memory, its back end, and the plans that it has made.
#pragma once

#include <memory>
#include <mutex>
#include <utility>

#include "weft/core/mutex.hpp"
#include "weft/exec/backend.hpp"
#include "weft/exec/preparers.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Equal for two sets of options that give a nest the same kernels.
inline Bits kernel_key(const Options& options) {
  if (options.block_size < 0 || options.block_size > max_block_size)
    throw_error<LimitError>("a block of {} threads is outside the range from 1 to {}", options.block_size,
                            max_block_size);
  return to_bits(options.fast_math) | to_bits(options.contract) << 1 | to_bits(options.weft_instruments) << 2 |
         to_bits(options.block_size) << 10;
}

/// Equal for two sets of options that give a program the same plan and the same kernels.
inline Bits options_key(const Options& options) { return kernel_key(options) << 1 | to_bits(options.fuse); }

class DeviceState {
 public:
  DeviceState(std::shared_ptr<Platform> device, std::shared_ptr<Backend> implementation)
      : platform(std::move(device)),
        backend(std::move(implementation)),
        pool(share<MemoryPool>(new MemoryPool(platform))),
        stream(make_stream()) {}

  [[nodiscard]] std::shared_ptr<StreamState> make_stream() const {
    return share<StreamState>(new StreamState(pool, platform->make_queue()));
  }

  void require_own(const DeviceArray& array) const {
    if (array.device.get() == this) return;
    throw_error<DeviceError>("a buffer on {} cannot be used on {}{}; move it there with copy_to",
                             array.device->platform->info.name, platform->info.name, why_apart_from(*array.device));
  }

  /// For a message about two devices: why they are two, if their names do not show it.
  [[nodiscard]] const char* why_apart_from(const DeviceState& other) const {
    if (platform->info.name != other.platform->info.name) return "";
    return is_closed || other.is_closed
               ? ": a weft::Runtime ended between the two, and the device was opened anew"
               : ": two shared libraries have each opened it, because a version script or --exclude-libs hides weft's "
                 "symbols in one, or the executable does not export them";
  }

  /// Plans an expression, unless one of the same structure was planned recently. The context of the trace must be the
  /// key of the options.
  std::shared_ptr<const Executable> executable_for(const Trace& trace, const Options& options) {
    {
      const std::scoped_lock lock(mutex_);
      if (std::shared_ptr<const Executable> known = executables_.find(trace.key())) return known;
    }
    const TimeLogs::Span span(backend->time_logs, Activity::Kind::planning);
    std::shared_ptr<const Executable> executable = Preparers::prepare(*backend, trace, options);
    const std::scoped_lock lock(mutex_);
    const std::size_t weight = std::max(executable->kernel_count(), 1 + trace.key().size() / key_words_per_kernel);
    return executables_.add(trace.key(), std::move(executable), weight);
  }

  const std::shared_ptr<Platform> platform;
  const std::shared_ptr<Backend> backend;
  const std::shared_ptr<MemoryPool> pool;
  const std::shared_ptr<StreamState> stream;  // the default one
  std::atomic<bool> is_closed{false};         // The registry has let go of it, and it lives only for its handles.

 private:
  /// A plan weighs as much as the kernels that it keeps alive, or more if its key is long.
  static constexpr std::size_t key_words_per_kernel = 2048;

  Mutex mutex_;
  RecentMap<const Executable> executables_{cached_kernels};
};

inline std::shared_ptr<DeviceState> make_device(std::shared_ptr<Platform> platform, std::shared_ptr<Backend> backend) {
  return share<DeviceState>(new DeviceState(std::move(platform), std::move(backend)));
}

}  // namespace weft::inline WEFT_ABI::detail
