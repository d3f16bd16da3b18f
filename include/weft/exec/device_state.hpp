// One open device: its memory, its back end, and the plans that it has made.
#pragma once

#include <fmt/format.h>

#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "weft/exec/backend.hpp"

namespace weft::inline WEFT_ABI::detail {

inline Bits options_key(const Options& options) {
  if (options.block_size < 0 || options.block_size > max_block_size)
    throw LimitError(
        fmt::format("a block of {} threads is outside the range from 1 to {}", options.block_size, max_block_size));
  return to_bits(options.fast_math) | to_bits(options.fuse) << 1 | to_bits(options.block_size) << 2;
}

class DeviceState {
 public:
  DeviceState(std::shared_ptr<Platform> device, std::unique_ptr<Backend> implementation)
      : platform(std::move(device)),
        backend(std::move(implementation)),
        pool(std::make_shared<MemoryPool>(platform)),
        stream(make_stream()) {}

  [[nodiscard]] std::shared_ptr<StreamState> make_stream() const {
    return std::make_shared<StreamState>(pool, platform->make_queue());
  }

  void require_own(const DeviceArray& array) const {
    if (array.device.get() == this) return;
    throw DeviceError(fmt::format("a buffer on {} cannot be used on {}; move it there with copy_to",
                                  array.device->platform->info.name, platform->info.name));
  }

  /// Plans an expression, unless one of the same structure was planned recently.
  std::shared_ptr<const Executable> executable_for(const Trace& trace, const Options& options) {
    const Bits choices = options_key(options);
    {
      const std::scoped_lock lock(mutex_);
      const auto& known = executables_[choices];
      if (const auto found = known.find(trace.key()); found != known.end()) return found->second;
    }
    std::shared_ptr<const Executable> executable = backend->prepare(trace.program(), options);
    const std::scoped_lock lock(mutex_);
    if ((cached_words_ += trace.key().size()) > max_cached_words) {
      executables_.clear();
      cached_words_ = trace.key().size();
    }
    executables_[choices].emplace(Key(trace.key().begin(), trace.key().end()), executable);
    return executable;
  }

  const std::shared_ptr<Platform> platform;
  const std::unique_ptr<Backend> backend;
  const std::shared_ptr<MemoryPool> pool;
  const std::shared_ptr<StreamState> stream;  // the default one

 private:
  /// Plans are dropped past this total size of their keys. Their kernels stay.
  static constexpr std::size_t max_cached_words = std::size_t{1} << 21;

  std::mutex mutex_;
  std::map<Bits, std::unordered_map<Key, std::shared_ptr<const Executable>, KeyHash, KeysEqual>>
      executables_;  // by options
  std::size_t cached_words_ = 0;
};

}  // namespace weft::inline WEFT_ABI::detail
