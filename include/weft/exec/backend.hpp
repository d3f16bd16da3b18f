// What a back end provides, and the state of one device and of one stream.
#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "weft/core/fault.hpp"
#include "weft/core/options.hpp"
#include "weft/ir/trace.hpp"
#include "weft/kernel/kernel.hpp"
#include "weft/runtime/channel.hpp"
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
  virtual ~Backend() = default;
  virtual std::shared_ptr<const Executable> prepare(ArrayProgram program, const Options& options) = 0;
  /// What its kernels are scheduled for, if it has any.
  [[nodiscard]] virtual std::optional<Target> target() const { return std::nullopt; }

  std::atomic<std::uint64_t> kernels_compiled{0}, kernels_launched{0};
};

inline Bits options_key(const Options& options) { return (options.fast_math ? 1U : 0U) | (options.fuse ? 2U : 0U); }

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

  /// Plans an expression, unless one of the same structure was planned recently.
  std::shared_ptr<const Executable> executable_for(const Trace& trace, const Options& options) {
    auto& known = executables_[options_key(options)];
    {
      const std::scoped_lock lock(mutex_);
      if (const auto found = known.find(trace.key()); found != known.end()) return found->second;
    }
    std::shared_ptr<const Executable> executable = backend->prepare(trace.program(), options);
    const std::scoped_lock lock(mutex_);
    if ((cached_words_ += trace.key().size()) > max_cached_words) {
      executables_ = {};
      cached_words_ = trace.key().size();
    }
    known.emplace(trace.key(), executable);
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
  std::array<std::unordered_map<Key, std::shared_ptr<const Executable>, KeyHash>, 4> executables_;  // by options
  std::size_t cached_words_ = 0;
};

}  // namespace weft::inline WEFT_ABI::detail
