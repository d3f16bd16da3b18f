// Gives one run's kernels their parameters and scratch memory, and puts them on the stream: each at once, or, where a
// recurring run is bound by the cost of launching, in batches that the device can replay.
#pragma once

#include <chrono>
#include <limits>
#include <span>
#include <utility>

#include "weft/exec/backend.hpp"
#include "weft/exec/walker.hpp"
#include "weft/schedules/fault_merge.hpp"

namespace weft::inline WEFT_ABI::detail {

class Launcher {
 public:
  Launcher(const KernelDriver& driver, StreamState& stream, bool recurring)
      : driver_(driver), stream_(stream), batching_(recurring && driver.replays()) {}

  /// `status` may be null if nothing can fault.
  void launch(const LoadedKernel& kernel, const Launch& launch, std::span<const Bits> arguments,
              const LaunchMemory& memory, const FaultStatus* status) {
    ReadyLaunch ready{kernel.module.get(), launch.blocks, {}};
    for (const Parameter& parameter : kernel.parameters)
      ready.values.push_back(value_of(parameter, launch, arguments, memory, status));
    batch_.push_back(std::move(ready));
    if (!batching_ || batch_.size() == max_batch || held_bytes_ > max_held_bytes) flush();
  }

  /// A run starts with the faults of its inputs, so its loops stop early and its results report them.
  std::shared_ptr<FaultStatus> inherit(const SmallVector<std::shared_ptr<FaultStatus>>& statuses, bool may_fault,
                                       Backend& backend) {
    if (!may_fault && statuses.size() <= 1) return statuses.empty() ? nullptr : statuses[0];
    auto status = share<FaultStatus>(new FaultStatus);
    status->record = statuses.empty() ? stream_.allocate_zeros(sizeof(FaultRecord))
                                      : stream_.duplicate(statuses[0]->record, sizeof(FaultRecord));
    if (statuses.size() > 1) fault_merge_ = backend.load_named("", {}, build_fault_merge);
    for (std::size_t k = 1; k < statuses.size(); ++k)
      launch(*fault_merge_, {1}, {}, {{statuses[k]->record}, {}}, status.get());
    return status;
  }

  /// Must be called before anything else reads what the kernels write.
  void flush() {
    if (!batch_.empty()) submit([&] { driver_.replay(stream_.queue(), batch_); });
  }

  /// How many references to this memory the launches that wait in the batch have.
  [[nodiscard]] long holds_on(const Slice& slice) const {
    long count = 0;
    for (const std::shared_ptr<Allocation>& memory : held_) count += memory == slice.memory ? 1 : 0;
    return count;
  }

  /// The seconds that the work which `queue_work` launches takes on an idle stream.
  double time(FunctionRef<void()> queue_work) {
    const auto settle = [this] {
      flush();
      stream_.queue().finish(stream_.queue().stamp());
      return std::chrono::steady_clock::now();
    };
    const auto start = settle();
    queue_work();
    return std::chrono::duration<double>(settle() - start).count();
  }

  /// Has `enqueue` put work on the stream that is no kernel of ours, after all that has been launched.
  void submit_foreign(const LaunchMemory& memory, FunctionRef<void()> enqueue) {
    flush();
    for (const Slice& input : memory.inputs) pass(input, true);
    for (const Slice& output : memory.outputs) pass(output, false);
    submit(enqueue);
  }

 private:
  // A batch holds all its memory until it is submitted, and kernels over much memory hide the cost of their launch.
  static constexpr std::size_t max_batch = 64, max_held_bytes = std::size_t{16} << 20;

  void submit(FunctionRef<void()> enqueue) {
    stream_.submit(reads_, writes_, enqueue);
    batch_.clear();
    reads_.clear();
    writes_.clear();
    held_.clear();
    held_bytes_ = 0;
  }

  Address pass(const Slice& slice, bool read_only) {
    (read_only ? reads_ : writes_).push_back(slice.memory.get());
    held_.push_back(slice.memory);
    held_bytes_ += slice.memory->capacity();
    return address_of(slice);
  }

  Bits value_of(const Parameter& parameter, const Launch& launch, std::span<const Bits> arguments,
                const LaunchMemory& memory, const FaultStatus* status) {
    const auto bytes = [&](std::int64_t count) { return static_cast<std::size_t>(count * size_of(parameter.type)); };
    switch (parameter.role) {
      case Role::argument: return arguments[parameter.index];
      case Role::geometry: return to_bits(launch.geometry.words[parameter.index]);
      case Role::input: return pass(memory.inputs[parameter.index], true);
      case Role::output: return pass(memory.outputs[parameter.index], false);
      case Role::scratch: return pass(stream_.allocate(bytes(launch.scratch)), false);
      case Role::zeroed: return pass(stream_.allocate_zeros(bytes(launch.zeroed)), false);
      case Role::counters: return pass(stream_.zeros(), false);
      case Role::faults: break;
    }
    return status != nullptr ? pass(status->record, parameter.read_only)
                             : pass(stream_.zeros(), true) + StreamState::counter_bytes;
  }

  const KernelDriver& driver_;
  StreamState& stream_;
  bool batching_;
  std::shared_ptr<const LoadedKernel> fault_merge_;  // It must outlive the batch that it is in.
  SmallVector<ReadyLaunch, 1> batch_;
  SmallVector<Allocation*, 8> reads_, writes_;
  SmallVector<std::shared_ptr<Allocation>, 8> held_;
  std::size_t held_bytes_ = 0;
};

}  // namespace weft::inline WEFT_ABI::detail
