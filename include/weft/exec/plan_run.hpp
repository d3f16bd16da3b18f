// One run of a plan on a device.
#pragma once

#include <algorithm>
#include <utility>

#include "weft/exec/kernel_family.hpp"
#include "weft/exec/launcher.hpp"
#include "weft/exec/library.hpp"

namespace weft::inline WEFT_ABI::detail {

class PlanRun final : PlanWalker {
 public:
  /// `families` are those of the plan's Works. The run takes the memory of the sources out of `bindings`.
  PlanRun(const Plan& plan, const KernelFamilies& families, Backend& backend, Bindings& bindings, StreamState& stream)
      : PlanWalker(plan, bindings.host_values),
        families_(families),
        backend_(backend),
        stream_(stream),
        device_(bindings.device),
        launcher_(*backend.driver, stream, bindings.recurring),
        status_(launcher_.inherit(bindings.statuses, plan.may_fault, backend)) {
    for (const Id source : plan.sources) {
      Slot slot = plan.first_slots.at(source);
      for (Slice& field : bindings.sources[graph_[source].bits])
        slots_[std::exchange(slot, slot + 1)] = std::move(field);
    }
  }

  void run(std::span<DeviceArray> results) {
    walk(plan_.steps);
    launcher_.flush();
    for (std::size_t k = 0; k != results.size(); ++k) {
      const Id array = plan_.program.results[k];
      results[k].extents = extents(array);
      for (const Slot slot : plan_.slots_of(array)) results[k].fields.push_back(slots_[slot]);
      results[k].status = status_;
    }
  }

 private:
  Slice allocate(std::size_t bytes) override { return stream_.allocate_result(bytes); }
  Slice upload(const KernelArguments& words) override {
    return stream_.upload(words.data(), words.size() * sizeof(Bits));
  }

  /// A batch runs in order, so its own hold on memory does not count.
  [[nodiscard]] bool is_unshared(const Slice& slice) const override {
    return slice.memory->is_ours() && slice.memory.use_count() == 1 + launcher_.holds_on(slice);
  }

  std::int64_t launch(const KernelCall& call) override {
    KernelFamily& family = *families_[call.step.work];
    const KernelFamily::Choice choice = family.choose(call.values());
    if (choice.launch.blocks == 0) return choice.launch.rounds;
    const LoadedKernel& kernel = family.load(*choice.member, backend_);
    const auto submit = [&] {
      launcher_.launch(kernel, choice.launch, call.arguments, call.memory, status_.get());
      backend_.kernels_launched.fetch_add(1, std::memory_order_relaxed);
    };
    if (!backend_.time_logs.are_open()) {
      submit();
    } else {
      const double seconds = launcher_.time(submit);
      backend_.time_logs.add(kernel.module->serial, kernel.name, seconds, bytes_moved(call));
    }
    return choice.launch.rounds;
  }

  bool takes_library(const LibraryRoutine& routine, const KernelArguments& parameters) override {
    return routine.library_for(*backend_.target(), backend_.driver.get(), parameters) != nullptr &&
           routine.reserve(*backend_.driver, stream_, reservation_);
  }

  [[gnu::cold]] void call_library(const LibraryCallStep& step, const KernelArguments& parameters,
                                  const LaunchMemory& memory) override {
    const std::shared_ptr<void> reservation = std::move(reservation_);
    const std::int64_t length = integer(step.length);
    if (length == 0) return;
    const LibraryRoutine& routine = *step.use.routine;
    const auto submit = [&] { routine.run({backend_, stream_, launcher_, parameters, memory, reservation.get()}); };
    if (!backend_.time_logs.are_open()) return submit();
    const double seconds = launcher_.time(submit);
    std::int64_t bytes = 0;
    for (const Slot slot : step.inputs)
      bytes += checked_size(extents(plan_.slots[slot].array)) * size_of(plan_.slots[slot].type);
    for (const Slot slot : step.outputs) bytes += length * size_of(plan_.slots[slot].type);
    // No module has a number as large as an address.
    backend_.time_logs.add(reinterpret_cast<std::uintptr_t>(&routine),
                           routine.library_for(*backend_.target(), backend_.driver.get(), parameters), seconds,
                           static_cast<std::uint64_t>(bytes));
  }

  [[gnu::cold]] void call(const CallStep& step, const Slots& dying) override {
    const CallView call(graph_[step.call]);
    Bindings given{.statuses = {status_}, .device = device_};
    append_values(graph_.items(call.scalars), given.host_values);
    for (const Id array : graph_.items(call.arrays)) {
      Slices& fields = given.sources.push_back({});
      for (const Slot slot : plan_.slots_of(array)) fields.push_back(slots_[slot]);
    }
    SmallVector<DeviceArray> results;
    for (const Id array : graph_.items(call.written))
      results.push_back({{}, graph_[array].fields, extents(array), {}, {}, {}});
    for (const Slot slot : dying) slots_[slot] = {};
    launcher_.flush();
    CalledKernel::of(plan_.program, graph_[step.call]).run(given, stream_, {results.data(), results.size()});
    status_ = results.front().status;
    const Slot* output = step.outputs.data();
    for (DeviceArray& result : results) {
      for (Slice& field : result.fields) slots_[*output++] = std::move(field);
    }
  }

  /// Each array once; but of an input, no more elements than the kernel's cells load.
  [[gnu::cold]] std::uint64_t bytes_moved(const KernelCall& call) {
    const Work& work = call.work;
    const auto size = [&](Id which) { return work.size(which, call.arguments); };
    const Ranges* const ranges = work.parts().ranges;
    const std::int64_t cells =
        work.as<ContractionPattern>() != nullptr
            ? max_elements
            : std::max(size(work.rows) * size(work.columns), ranges != nullptr ? size(ranges->count) : 0);
    const std::int64_t kept = call.step.counted != no_id ? read_count(call) : -1;
    std::int64_t bytes = 0;
    for (std::size_t k = 0; k != call.step.outputs.size(); ++k)
      bytes += (kept >= 0 ? kept : work.output_length(k, call.arguments)) * size_of(work.outputs[k]);
    for (std::size_t k = 0; k != call.step.inputs.size(); ++k) {
      const std::int64_t length = checked_size(extents(plan_.slots[call.step.inputs[k]].array));
      std::int64_t loaded = work.graph.has(Op::loop) ? length : 0;
      for (Id id = 0; id != work.graph.size(); ++id) {
        if (work.graph[id].op == Op::load && LoadView(work.graph[id]).input == k)
          loaded = std::min(loaded + cells, length);
      }
      bytes += loaded * size_of(work.inputs[k]);
    }
    return static_cast<std::uint64_t>(bytes);
  }

  /// Waits for one scalar. After a fault it would be meaningless, so the run ends there.
  Bits read_back(const Slice& slice, ScalarType type) {
    launcher_.flush();
    Bits bits = 0;
    stream_.download(&bits, slice, static_cast<std::size_t>(size_of(type)));
    try {
      if (status_) throw_if_faulted(*status_, stream_);
    } catch (const DeviceError&) {
      throw;
    } catch (const Error&) {
      throw DeferredFault{std::current_exception()};
    }
    return normalize(type, bits);
  }

  std::int64_t read_count(const KernelCall& call) override {
    return static_cast<std::int64_t>(read_back(call.memory.outputs.back(), ScalarType::i64));
  }

  Bits fetch(Id array, std::size_t field, std::int64_t position) override {
    const ScalarType type = graph_[array].fields[field];
    Slice element = slots_[plan_.first_slots.at(array) + field];
    element.offset += static_cast<std::size_t>(position * size_of(type));
    return read_back(element, type);
  }

  const KernelFamilies& families_;
  Backend& backend_;
  StreamState& stream_;
  const std::shared_ptr<DeviceState>* device_;
  Launcher launcher_;
  std::shared_ptr<FaultStatus> status_;
  std::shared_ptr<void> reservation_;  // for the next call of a library
};

}  // namespace weft::inline WEFT_ABI::detail
