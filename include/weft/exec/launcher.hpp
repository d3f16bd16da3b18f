// Gives one run's kernels their parameters and scratch memory, and puts them on the stream: each at once, or, where a
// recurring run is bound by the cost of launching, in batches that the device can replay.
#pragma once

#include <chrono>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "weft/exec/kernel_cache.hpp"

namespace weft::inline WEFT_ABI::detail {

struct LaunchMemory {
  std::vector<Slice> inputs, outputs;
  Slice faults;  // none if nothing can fault
};

class Launcher {
 public:
  Launcher(const KernelDriver& driver, StreamState& stream, bool recurring)
      : driver_(driver), stream_(stream), batching_(recurring && driver.replays()) {
    reads_.reserve(8);
    writes_.reserve(8);
    held_.reserve(16);
  }

  void launch(const LoadedKernel& kernel, const Launch& launch, std::span<const Bits> arguments,
              const LaunchMemory& memory) {
    std::vector<Bits> values;
    values.reserve(kernel.parameters.size());
    for (const Parameter& parameter : kernel.parameters)
      values.push_back(value_of(parameter, launch, arguments, memory));
    batch_.push_back({kernel.module.get(), launch.blocks, std::move(values)});
    if (!batching_ || batch_.size() == max_batch || held_bytes_ > max_held_bytes) flush();
  }

  /// A run starts with the faults of its inputs, so its loops stop early and its results report them.
  std::shared_ptr<Verdict> inherit(const std::vector<std::shared_ptr<Verdict>>& verdicts, bool may_fault,
                                   Backend& backend) {
    if (!may_fault && verdicts.size() <= 1) return verdicts.empty() ? nullptr : verdicts[0];
    auto verdict = std::make_shared<Verdict>();
    verdict->record = verdicts.empty() ? stream_.allocate_zeros(sizeof(FaultRecord))
                                       : stream_.duplicate(verdicts[0]->record, sizeof(FaultRecord));
    for (std::size_t k = 1; k < verdicts.size(); ++k)
      launch(backend.load_once("", {}, build_fault_merge), {{}, 1}, {}, {{verdicts[k]->record}, {}, verdict->record});
    return verdict;
  }

  /// Must be called before anything else reads what the kernels write.
  void flush() {
    if (!batch_.empty()) submit([&] { driver_.replay(stream_.queue(), batch_); });
  }

  /// The seconds that the work which `queue_work` launches takes on an idle stream.
  template <std::invocable F>
  double time(F queue_work) {
    const auto settle = [this] {
      flush();
      stream_.queue().finish(stream_.queue().stamp());
      return std::chrono::steady_clock::now();
    };
    const auto start = settle();
    queue_work();
    return std::chrono::duration<double>(settle() - start).count();
  }

  /// Computes a product with cuBLAS, if that is there and takes it.
  bool try_multiply(const MatrixProduct& product, const LaunchMemory& memory) {
    const bool suits = is_floating(product.type) && product.k != 0 &&
                       std::max({product.m, product.n, product.k}) <= std::numeric_limits<int>::max();
    const std::shared_ptr<LeasePool> handles = suits ? driver_.blas_handles() : nullptr;
    if (!handles) return false;
    // If the caller's own code holds every handle, waiting could be for ever.
    LeaseTicket ticket(handles);
    if (!ticket.is_served(false)) return false;
    flush();
    const LeasePool::Resource handle = ticket.take(&stream_.queue(), [this](void*) { return stream_.now(); });
    driver_.bind_blas(handle.get(), stream_.queue());
    for (const Slice& input : memory.inputs) pass(input, true);
    pass(memory.outputs[0], false);
    submit([&] { driver_.multiply(handle.get(), product); });
    return true;
  }

 private:
  // A batch holds all its memory until it is submitted, and kernels over much memory hide the cost of their launch.
  static constexpr std::size_t max_batch = 64, max_held_bytes = std::size_t{16} << 20;

  template <std::invocable F>
  void submit(F enqueue) {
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
                const LaunchMemory& memory) {
    const auto bytes = [&](std::int64_t count) { return static_cast<std::size_t>(count * size_of(parameter.type)); };
    switch (parameter.role) {
      case Role::argument: return arguments[parameter.index];
      case Role::geometry: return to_bits(launch.geometry[parameter.index]);
      case Role::input: return pass(memory.inputs[parameter.index], true);
      case Role::output: return pass(memory.outputs[parameter.index], false);
      case Role::scratch: return pass(stream_.allocate(bytes(launch.scratch)), false);
      case Role::zeroed: return pass(stream_.allocate_zeros(bytes(launch.zeroed)), false);
      case Role::counters: return pass(stream_.zeros(), false);
      default:
        return memory.faults.memory ? pass(memory.faults, parameter.read_only)
                                    : pass(stream_.zeros(), true) + StreamState::counter_bytes;
    }
  }

  const KernelDriver& driver_;
  StreamState& stream_;
  bool batching_;
  std::vector<ReadyLaunch> batch_;
  std::vector<Allocation*> reads_, writes_;
  std::vector<std::shared_ptr<Allocation>> held_;
  std::size_t held_bytes_ = 0;
};

}  // namespace weft::inline WEFT_ABI::detail
