// What a back end provides, and what one run of a program is given.
#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <utility>

#include "weft/core/fault.hpp"
#include "weft/core/mutex.hpp"
#include "weft/core/options.hpp"
#include "weft/core/recent_map.hpp"
#include "weft/exec/distributor.hpp"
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
  StreamState(const StreamState&) = delete;
  StreamState& operator=(const StreamState&) = delete;
  ~StreamState() { queue().shed(); }

  /// The counters that this stream's kernels share, followed by a FaultRecord that stays empty.
  const Slice& zeros() {
    const std::scoped_lock lock(mutex_);
    if (!zeros_.memory) zeros_ = allocate_zeros(counter_bytes + sizeof(FaultRecord));
    return zeros_;
  }
  static constexpr std::size_t counter_bytes = counter_count * sizeof(std::uint32_t);

  /// The room that a kernel's result gets on either side of it. Only one that is large beside the margin gets any.
  [[nodiscard]] std::size_t margin_for(std::size_t bytes) const {
    return margin_ <= bytes / margins_per_array ? margin_ : 0;
  }

  /// Asks for `room` around later arrays of about `bytes`, into which a rank can receive their halos.
  void widen_margins(std::size_t room, std::size_t bytes) {
    room = (room + allocation_granule - 1) / allocation_granule * allocation_granule;
    if (room <= bytes / margins_per_array && (room > margin_ || margin_ > bytes / margins_per_array)) margin_ = room;
  }

 private:
  static constexpr std::size_t margins_per_array = 32;

  std::size_t margin_ = 0;
  Mutex mutex_;
  Slice zeros_;
};

class HostValues;
struct Plan;

/// Offers the caller's memory for the results of one run.
class Lender {
 public:
  /// The memory for a kernel's output of `bytes`, or none.
  virtual Slice lend(const Plan& plan, HostValues& values, Slot slot, std::size_t bytes) = 0;

 protected:
  ~Lender() = default;
};

/// What one run of a program is given, in the order of its Trace. A slice that it alone holds, it may overwrite.
struct Bindings {
  SmallVector<Bits, 16> host_values = {};
  SmallVector<Slices, 4> sources = {};
  SmallVector<std::shared_ptr<FaultStatus>> statuses = {};  // of sources that may yet turn out to have failed
  const std::shared_ptr<DeviceState>* device = nullptr;
  SmallVector<std::shared_ptr<distribution::Shards>> shards = {};  // of the sources that have no slices
  Ids unread_results = {};  // of a `call`: the numbers of those whose first field nothing reads
  Lender* lender = nullptr;
};

/// Carries a fault that the host met in the middle of a run to where the results are awaited.
struct DeferredFault {
  std::exception_ptr error;
};

/// Brings `reads` to the host, and with them the records of `statuses`, in one round trip. Throws the first fault that
/// those have, and then what was read is meaningless.
inline void read_unless_faulted(const Channel& channel, SmallVector<Channel::Read, 4> reads,
                                std::span<FaultStatus* const> statuses) {
  SmallVector<FaultRecord, 1> records(statuses.size());
  for (std::size_t k = 0; k != statuses.size(); ++k) {
    if (statuses[k]->failure) std::rethrow_exception(statuses[k]->failure);
    if (!statuses[k]->clean) reads.push_back({records[k].data(), &statuses[k]->record, sizeof(FaultRecord)});
  }
  channel.download(reads);
  for (const FaultRecord& record : records) {
    if (record[0] != 0) throw_fault(record);
  }
}

/// Throws the fault in `status`, if there is one. Waits for the kernels that may write it.
inline void throw_if_faulted(FaultStatus& status, const Channel& channel) {
  read_unless_faulted(channel, {}, std::array{&status});
}

class Executable {
 public:
  virtual ~Executable() = default;
  /// Fills in the extents, fields and status of each result. May be called from several threads at once.
  virtual void run(Bindings& bindings, StreamState& stream, std::span<DeviceArray> results) const = 0;
  /// How many distinct kernels it keeps loaded, not counting their variants.
  [[nodiscard]] virtual std::size_t kernel_count() const { return 0; }
  /// Whether all its kernels came with the user's program.
  [[nodiscard]] virtual bool is_precompiled() const { return false; }
};

/// What a `call` runs: a library's routine, or a hand-written kernel, whose first three host values are its grid.
class Callee : public Executable, public Source {
 public:
  /// One line for `explain`.
  [[nodiscard]] virtual std::string describe(const Target& target) const = 0;
  /// A library has no kernel that could be shown.
  [[nodiscard]] virtual std::optional<Kernel> lower(const Target& target) const = 0;
  /// Those with which that kernel is compiled.
  [[nodiscard]] virtual Options options() const { return {}; }

  static const Callee& of(const ArrayProgram& program, const GraphNode& call) {
    return static_cast<const Callee&>(*program.kernels.at(call.bits));
  }
};

class Backend {
 public:
  explicit Backend(std::shared_ptr<const KernelDriver> kernels) : driver(std::move(kernels)) {}
  virtual ~Backend() = default;

  virtual std::shared_ptr<const Executable> prepare(const Trace& trace, const Options& options) = 0;
  /// What its programs are scheduled for, or null if they have no kernels. It may be changed only before the first
  /// program is prepared.
  [[nodiscard]] virtual Target* target() { return nullptr; }
  /// Null unless the device is spread over others.
  [[nodiscard]] virtual Distributor* distributor() { return nullptr; }

  LoadedKernel load(const Kernel& kernel, const Options& options) {
    if (kernel.parameters.size() > max_parameters)
      throw_error<LimitError>("a kernel needs {} arrays and values, which is past the limit of {}",
                              kernel.parameters.size(), max_parameters);
    const TimeLogs::Span span(time_logs, Activity::Kind::compiling);
    LoadedKernel loaded{kernel.parameters, driver->compile(kernel, options), kernel.title.value_or(kernel.name),
                        fresh_serial()};
    ++kernels_compiled;
    return loaded;
  }

  /// The kernel that `name` stands for. It is built and loaded unless it was used recently.
  std::shared_ptr<const LoadedKernel> load_named(std::string_view name, const Options& options,
                                                 FunctionRef<Kernel()> build) {
    const Key key = text_key(name);
    const auto find = [&] {
      const std::scoped_lock lock(mutex_);
      return named_.find(key);
    };
    if (std::shared_ptr<const LoadedKernel> known = find()) return known;
    const std::scoped_lock alone(compiling_);
    if (std::shared_ptr<const LoadedKernel> known = find()) return known;
    // nvcc aborts with no message if the call is the initialiser of the `new`.
    LoadedKernel kernel = load(build(), options);
    auto loaded = share<const LoadedKernel>(new LoadedKernel(std::move(kernel)));
    const std::scoped_lock lock(mutex_);
    return named_.add(key, std::move(loaded));
  }

  const std::shared_ptr<const KernelDriver> driver;
  std::atomic<std::uint64_t> kernels_compiled{0}, kernels_launched{0};
  TimeLogs time_logs;

 private:
  Mutex mutex_;
  WorkLock compiling_;
  RecentMap<const LoadedKernel> named_{cached_kernels};
};

}  // namespace weft::inline WEFT_ABI::detail
