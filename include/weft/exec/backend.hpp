// What a back end provides, and the state of one device and of one stream.
#pragma once

#include <atomic>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "weft/core/fault.hpp"
#include "weft/core/options.hpp"
#include "weft/exec/kernel_driver.hpp"
#include "weft/exec/time_logs.hpp"
#include "weft/ir/trace.hpp"
#include "weft/kernel/kernel.hpp"
#include "weft/runtime/channel.hpp"
#include "weft/runtime/lease_pool.hpp"
#include "weft/schedules/launch.hpp"

namespace weft::inline WEFT_ABI::detail {

class StreamState : public Channel {
 public:
  using Channel::Channel;

  /// The counters that this stream's kernels share, followed by a FaultRecord that stays empty.
  const Slice& zeros() {
    const std::scoped_lock lock(mutex_);
    if (!zeros_.memory) zeros_ = allocate_zeros(counter_bytes + sizeof(FaultRecord));
    return zeros_;
  }
  static constexpr std::size_t counter_bytes = counter_count * sizeof(std::uint32_t);

 private:
  std::mutex mutex_;
  Slice zeros_;
};

/// What one run of a program is given, in the order of its Trace. A slice that it alone holds, it may overwrite.
struct Bindings {
  std::vector<Bits> literals;
  std::vector<std::vector<Slice>> sources;
  std::vector<std::shared_ptr<Verdict>> verdicts;  // of sources that may yet turn out to have failed
  bool recurring = false;                          // the same launches are likely to come again
};

/// Carries a fault that the host met in the middle of a run to where the results are awaited.
struct DeferredFault {
  std::exception_ptr error;
};

/// Throws the fault in `verdict`, if there is one. Waits for the kernels that may write it.
inline void check_verdict(Verdict& verdict, const Channel& channel) {
  if (verdict.failure) std::rethrow_exception(verdict.failure);
  if (verdict.clean) return;
  FaultRecord record{};
  channel.download(record.data(), verdict.record, sizeof record);
  if (record[0] != 0) throw_fault(record);
}

class Executable {
 public:
  virtual ~Executable() = default;
  /// Fills in the extents, fields and verdict of each result. May be called from several threads at once.
  virtual void run(Bindings bindings, StreamState& stream, std::span<DeviceArray> results) const = 0;
};

class Backend {
 public:
  explicit Backend(std::unique_ptr<const KernelDriver> kernels) : driver(std::move(kernels)) {}
  virtual ~Backend() = default;

  virtual std::shared_ptr<const Executable> prepare(ArrayProgram program, const Options& options) = 0;
  /// What its programs are scheduled for, if they have kernels.
  [[nodiscard]] virtual std::optional<Target> target() const { return std::nullopt; }

  LoadedKernel load(const Kernel& kernel, const Options& options) {
    if (kernel.parameters.size() > max_parameters)
      throw LimitError(fmt::format("a kernel needs {} arrays and values, which is past the limit of {}",
                                   kernel.parameters.size(), max_parameters));
    LoadedKernel loaded{kernel.parameters, driver->compile(kernel, options), kernel.title.value_or(kernel.name)};
    ++kernels_compiled;
    return loaded;
  }

  /// The kernel that `key` names. It is built and loaded the first time.
  template <std::invocable Build>
  const LoadedKernel& load_once(const std::string& key, const Options& options, Build build) {
    const std::scoped_lock lock(mutex_);
    LoadedKernel& loaded = named_[key];
    if (!loaded.module) loaded = load(build(), options);
    return loaded;
  }

  const std::unique_ptr<const KernelDriver> driver;
  std::atomic<std::uint64_t> kernels_compiled{0}, kernels_launched{0};
  TimeLogs time_logs;

 private:
  std::mutex mutex_;
  std::unordered_map<std::string, LoadedKernel> named_;
};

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
