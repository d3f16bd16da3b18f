// Gives one run's kernels their parameters and memory, and puts them on the stream. On a device that can replay a batch
// of commands as a whole, they wait in one until the host needs a result, or until the batch is large.
#pragma once

#include <chrono>
#include <span>
#include <utility>

#include "weft/exec/backend.hpp"
#include "weft/exec/walker.hpp"
#include "weft/schedules/fault_merge.hpp"

namespace weft::inline WEFT_ABI::detail {

class Launcher {
 public:
  explicit Launcher(Backend& backend) : backend_(backend), batches_(backend.driver->replays()) {}

  /// Comes before anything else in each run. The run before must have ended with a flush.
  void begin(StreamState& stream) { stream_ = &stream; }

  /// `status` may be null if nothing can fault.
  void launch(const LoadedKernel& kernel, const Launch& launch, std::span<const Bits> arguments,
              const LaunchMemory& memory, const FaultStatus* status) {
    // Finding a parameter may add commands, and may flush, so nothing is held until all have been found.
    Slices scratch;
    for (const Parameter& parameter : kernel.parameters) {
      if (parameter.role != Role::scratch && parameter.role != Role::zeroed) continue;
      const std::int64_t count = parameter.role == Role::scratch ? launch.scratch : launch.zeroed;
      const auto bytes = static_cast<std::size_t>(count * size_of(parameter.type));
      scratch.push_back(parameter.role == Role::scratch ? allocate(bytes) : allocate_zeros(bytes));
    }
    KernelArguments values;
    const Slice* next_scratch = scratch.data();
    for (const Parameter& parameter : kernel.parameters)
      values.push_back(value_of(parameter, launch, arguments, memory, status, next_scratch));
    add({Command::Kind::kernel, kernel.family, kernel.module.get(), launch.blocks}, values);
  }

  /// The same for a kernel of the plan, which statistics count and profilers time. They ask what `bytes` it has moved.
  void launch_counted(const LoadedKernel& kernel, const Launch& chosen, std::span<const Bits> arguments,
                      const LaunchMemory& memory, const FaultStatus* status, FunctionRef<std::uint64_t()> bytes) {
    const auto submit = [&] {
      launch(kernel, chosen, arguments, memory, status);
      backend_.kernels_launched.fetch_add(1, std::memory_order_relaxed);
    };
    if (!backend_.time_logs.are_open()) return submit();
    const double seconds = time(submit);
    backend_.time_logs.add(kernel.module->serial, kernel.name, seconds, bytes(), kernel.family);
  }

  /// Has a library queue its own kernels, which use `memory`. It is passed a copy of `words`. The `lease` of its
  /// handle is kept until the call has been made.
  void call_library(Command::LibraryCall call, std::uint64_t family, std::span<const Bits> words,
                    const LaunchMemory& memory, std::shared_ptr<void> lease) {
    hold(memory);
    lease_ = std::move(lease);
    add({.kind = Command::Kind::library, .family = family, .call = call}, words);
  }

  /// The lease that the calls in the batch share, or null.
  [[nodiscard]] const std::shared_ptr<void>& lease() const { return lease_; }

  /// Has `enqueue` put work on the stream at once, after all that has been launched.
  void submit_foreign(const LaunchMemory& memory, FunctionRef<void()> enqueue) {
    flush();
    hold(memory);
    submit(enqueue);
  }

  /// Memory that only the launcher's own commands may fill, since those that wait in the batch may still use it.
  Slice allocate(std::size_t bytes) {
    if (batch_.commands.empty()) return stream_->allocate(bytes);
    const std::size_t capacity = MemoryPool::size_class(bytes);
    const auto is_idle = [](const Hold& held) { return held.memory.use_count() == 1 && held.memory->is_ours(); };
    const auto fits = [&](const Hold& held) { return is_idle(held) && held.memory->capacity() == capacity; };
    const auto take = [&](const Hold& held) { return held.memory->resize(bytes), Slice{held.memory}; };
    // Most of what is idle was written by the batch, and most of what it only reads lives on.
    for (const Id number : written_) {
      if (fits(holds_[number])) return take(holds_[number]);
    }
    std::size_t idle_bytes = 0;
    for (const Hold& held : holds_) {
      if (fits(held)) return take(held);
      idle_bytes += is_idle(held) ? held.memory->capacity() : 0;
    }
    if (idle_bytes > max_idle_bytes) flush();
    try {
      return stream_->allocate(bytes);
    } catch (const OutOfMemory&) {
      flush();
      return stream_->allocate(bytes);
    }
  }

  Slice copy(const Slice& from, std::size_t bytes) {
    Slice slice = allocate(bytes);
    if (bytes != 0) add({Command::Kind::copy}, std::array<Bits, 3>{bytes, write(slice), read(from)});
    return slice;
  }

  /// A run starts with the faults of its inputs, so its loops stop early and its results report them.
  std::shared_ptr<FaultStatus> inherit(const SmallVector<std::shared_ptr<FaultStatus>>& statuses, bool may_fault) {
    if (!may_fault && statuses.size() <= 1) return statuses.empty() ? nullptr : statuses[0];
    auto status = std::allocate_shared<FaultStatus>(Recycler<FaultStatus>());
    status->record =
        statuses.empty() ? allocate_zeros(sizeof(FaultRecord)) : copy(statuses[0]->record, sizeof(FaultRecord));
    if (statuses.size() > 1 && !fault_merge_) fault_merge_ = backend_.load_named("", {}, build_fault_merge);
    for (std::size_t k = 1; k < statuses.size(); ++k)
      launch(*fault_merge_, {1}, {}, {{statuses[k]->record}, {}}, status.get());
    return status;
  }

  /// Must be called before anything else reads what the commands write.
  void flush() {
    if (!batch_.commands.empty()) submit([&] { backend_.driver->replay(stream_->queue(), batch_); });
  }

  /// How many commands have been added since the launcher was made.
  [[nodiscard]] std::size_t commands_added() const { return added_; }

  /// Whether the batch is known to have a reference to this memory.
  [[nodiscard]] bool holds(const Slice& slice) const { return number_of(slice) != no_id; }

  /// The seconds that the work which `queue_work` launches takes on an idle stream.
  double time(FunctionRef<void()> queue_work) {
    const auto settle = [this] {
      flush();
      stream_->queue().finish(stream_->queue().stamp());
      return std::chrono::steady_clock::now();
    };
    const auto start = settle();
    queue_work();
    return std::chrono::duration<double>(settle() - start).count();
  }

 private:
  /// Memory cannot go back to the pool before its commands are submitted. That which only the batch still holds is
  /// idle, unless a later array of the same size takes it. Kernels over more than this hide the cost of their launch.
  static constexpr std::size_t max_idle_bytes = std::size_t{16} << 20;
  static constexpr std::size_t max_commands = 1024;

  struct Hold {
    std::shared_ptr<Allocation> memory;
    bool is_written = false;
  };

  void add(const Command& command, std::span<const Bits> words) {
    batch_.add(command, words);
    ++added_;
    if (!batches_ || batch_.commands.size() == max_commands) flush();
  }

  Slice allocate_zeros(std::size_t bytes) {
    Slice slice = allocate(bytes);
    if (bytes != 0) add({Command::Kind::zero}, std::array<Bits, 2>{bytes, write(slice)});
    return slice;
  }

  void submit(FunctionRef<void()> enqueue) {
    reads_.clear();
    writes_.clear();
    for (const Hold& held : holds_) (held.is_written ? writes_ : reads_).push_back(held.memory.get());
    stream_->submit(reads_, writes_, enqueue);
    batch_.clear();
    written_.clear();
    lease_ = nullptr;
    // The pool hands out first what it got back last. In this order, the next batch gets the same addresses.
    while (!holds_.empty()) holds_.pop_back();
  }

  [[nodiscard]] Id number_of(const Slice& slice) const {
    const Id number = slice.memory->place_in_batch.load(std::memory_order_relaxed);
    return number < holds_.size() && holds_[number].memory == slice.memory ? number : no_id;
  }

  /// Memory that another thread's batch holds too may be listed twice, which only keeps it from being reused here.
  Id hold(const Slice& slice) {
    if (const Id known = number_of(slice); known != no_id) return known;
    const auto number = static_cast<Id>(holds_.size());
    slice.memory->place_in_batch.store(number, std::memory_order_relaxed);
    holds_.push_back({slice.memory});
    return number;
  }

  Address read(const Slice& slice) { return hold(slice), address_of(slice); }

  Address write(const Slice& slice) {
    const Id number = hold(slice);
    if (!std::exchange(holds_[number].is_written, true)) written_.push_back(number);
    return address_of(slice);
  }

  void hold(const LaunchMemory& memory) {
    for (const Slice& input : memory.inputs) read(input);
    for (const Slice& output : memory.outputs) write(output);
  }

  Bits value_of(const Parameter& parameter, const Launch& launch, std::span<const Bits> arguments,
                const LaunchMemory& memory, const FaultStatus* status, const Slice*& next_scratch) {
    switch (parameter.role) {
      case Role::argument: return arguments[parameter.index];
      case Role::geometry: return to_bits(launch.word(parameter.index));
      case Role::input: return read(memory.inputs[parameter.index]);
      case Role::output: return write(memory.outputs[parameter.index]);
      case Role::scratch:
      case Role::zeroed: return write(*next_scratch++);
      case Role::counters: return write(stream_->zeros());
      case Role::faults: break;
    }
    if (status == nullptr) return read(stream_->zeros()) + StreamState::counter_bytes;
    return parameter.read_only ? read(status->record) : write(status->record);
  }

  Backend& backend_;
  bool batches_;
  StreamState* stream_ = nullptr;
  std::shared_ptr<const LoadedKernel> fault_merge_;  // It must outlive the batch that it is in.
  CommandBatch batch_;
  std::shared_ptr<void> lease_;
  std::size_t added_ = 0;
  SmallVector<Hold> holds_;
  Ids written_;  // the numbers of the holds that are written
  SmallVector<Allocation*> reads_, writes_;
};

}  // namespace weft::inline WEFT_ABI::detail
