// Walks a plan: it evaluates the host's scalars, follows the control flow, and decides which memory each output gets.
// What it means to allocate and to launch is left to a subclass, so running a plan, explaining it and looking ahead for
// its kernels cannot disagree about the rest.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "weft/exec/host_values.hpp"
#include "weft/ir/counted_loop.hpp"
#include "weft/runtime/allocation.hpp"
#include "weft/schedules/launch.hpp"

namespace weft::inline WEFT_ABI::detail {

struct LaunchMemory {
  Slices inputs, outputs;
};

/// One launch that a walk has come to.
struct KernelCall {
  const KernelStep& step;
  const FlatNest& nest;
  std::int64_t iterations_left;
  KernelArguments arguments = {};
  LaunchMemory memory = {};

  /// The result is valid until the next one is asked for. Memory may have got its address since the last.
  [[nodiscard]] Call values() const {
    addresses.clear();
    for (const Slice& input : memory.inputs) addresses.push_back(address_of(input));
    for (const Slice& output : memory.outputs) addresses.push_back(address_of(output));
    const std::span<const Bits> all(addresses);
    return {arguments, all.first(memory.inputs.size()), all.subspan(memory.inputs.size()), iterations_left};
  }

  mutable KernelArguments addresses = {};
};

/// One scalar that the host reads from the device.
struct HostRead {
  Slice from;
  ScalarType type;
  Bits bits = 0;
};

class PlanWalker : protected HostValues {
 protected:
  PlanWalker(const Plan& walked, std::span<const Bits> host_values)
      : HostValues(walked, host_values), plan_(walked), graph_(walked.program.graph), slots_(walked.slots.size()) {}
  ~PlanWalker() = default;

  /// Walks the whole plan once more. Most of a large plan's steps are checks, and most of those cannot have changed.
  void walk_again(std::span<const Bits> host_values) {
    read_ahead_.clear();
    work_ = {};
    if (begin_again(host_values)) find_recurring_steps();
    for (const Recurring& next : recurring_)
      next.step != nullptr ? walk(*next.step) : static_cast<void>(value(next.condition));
  }

  void walk(const Block& block) {
    for (const Step& step : block) walk(step);
  }

  void walk(const Step& step) {
    step.action.visit([&](const auto& action) { perform(action, step.releases); });
    for (const Slot slot : step.releases) slots_[slot] = {};
  }

  virtual Slice allocate(std::size_t bytes) = 0;
  virtual Slice upload(const KernelArguments& words) = 0;
  /// The caller's own memory for a kernel's output, or none.
  virtual Slice lend(Slot /*slot*/, std::size_t /*bytes*/) { return {}; }

  /// Returns how many iterations of its loop the kernel has done.
  virtual std::int64_t launch(const KernelCall& call) = 0;

  /// Fills the step's outputs. The slots that are `dying` may be emptied first.
  virtual void call(const CallStep& step, const Slots& dying) = 0;

  /// Whether the library is to be called, in the block that follows.
  virtual bool takes_library(const LibraryRoutine& routine, const KernelArguments& parameters) = 0;
  virtual void call_library(const LibraryCallStep& step, const KernelArguments& parameters,
                            const LaunchMemory& memory) = 0;

  /// Fills in the bits of all of them, in one round trip.
  virtual void read(std::span<HostRead> reads) = 0;

  /// The length that a kernel which counts its results has stored in its last output.
  virtual std::int64_t read_count(const KernelCall& call) {
    HostRead count{call.memory.outputs.back(), ScalarType::i64};
    read({&count, 1});
    return static_cast<std::int64_t>(count.bits);
  }

  /// Whether a read costs a wait for the device, which is worth sharing with the reads that may follow.
  [[nodiscard]] virtual bool reads_ahead() const { return true; }

  /// Whether writing through `slice` can disturb nobody.
  [[nodiscard]] virtual bool is_unshared(const Slice& slice) const { return is_exclusive(slice); }

  /// Everything that the host evaluates for a step, and that may throw, goes through here.
  virtual void attempt(FunctionRef<void()> evaluation) { evaluation(); }

  virtual void branch(const BranchStep& step, const Slots& /*dying*/) {
    walk(value(step.test) != 0 ? step.if_true : step.if_false);
  }

  /// It must walk the iterations that it wants, for which there are `begin_iteration` and `finish_iteration`.
  virtual void loop(const LoopStep& step) = 0;

  // These tell a subclass of steps that launch nothing.
  virtual void viewed(const KernelStep& /*step*/) {}
  virtual void allocated(const KernelCall& /*call*/) {}
  virtual void assigned(const AssignStep& /*step*/) {}
  /// This one comes before the launch that copies an array which is about to be updated. `is_dead` says that no later
  /// step reads the slot.
  virtual void copying(const KernelStep& /*step*/, Slot /*old_array*/, bool /*is_dead*/) {}
  virtual void merged(const AlternativesStep& /*step*/) {}

  /// Walks the loop's head, and its entry before the first iteration. Returns whether the body is to follow.
  bool begin_iteration(const LoopStep& step, std::int64_t iteration) {
    bind_iteration(step.state, iteration);
    walk(step.head);
    if (value(step.test) == 0) return false;
    if (iteration == 0) walk(step.entry);
    return true;
  }

  /// Walks the body, and gives the number of the next iteration. A time-tiled body does several.
  std::int64_t finish_iteration(const LoopStep& step) {
    walk(body_of(step));
    return iteration_of(step.state) + 1;
  }

  /// The kernel steps that a walk has made, and their cells.
  struct Work {
    double steps = 0, cells = 0;
  };

  /// Whether the loop's compiled form is to take over at `iteration`. `done` is the work before the loop, and `last`
  /// that before its last pass, which began at `earlier`. A run's own inputs decide, so equal runs give equal bits.
  bool compiles_rest(const LoopStep& step, std::int64_t iteration, std::int64_t earlier, const Work& done,
                     const Work& last) {
    if (!step.whole || step.is_parallel || plan_.tunings.cpu_loop_steps == 0) return step.whole != nullptr;
    const double steps = work_.steps - last.steps;
    if (iteration == 0 || work_.cells - last.cells > steps * plan_.tunings.cpu_loop_cells) return false;
    const std::optional<CountedLoop> counted = CountedLoop::over_arrays(graph_, step.state, step.test);
    const double passes =
        counted ? static_cast<double>(ceil_div(integer(counted->end) - iteration, iteration - earlier)) : 0;
    return (counted
                ? passes * std::max(steps, 1.0)
                : std::max(work_.steps - done.steps, static_cast<double>(iteration))) >= plan_.tunings.cpu_loop_steps;
  }

  const Block& body_of(const LoopStep& step) {
    return step.time_tiled_test != no_id && value(step.time_tiled_test) != 0 ? step.time_tiled_body : step.body;
  }

  /// Each array once; but of an input, no more elements than the kernel's cells load. A filter has `kept` so many.
  [[gnu::cold]] std::uint64_t bytes_moved(const KernelCall& call, std::optional<std::int64_t> kept) {
    const FlatNest& nest = call.nest;
    const auto size = [&](Id which) { return nest.size(which, call.arguments); };
    const Ranges* const ranges = nest.parts().ranges;
    const std::int64_t cells =
        nest.is_product() || nest.as<ChainedProductsPattern>() != nullptr
            ? max_elements
            : std::max(nest.cell_count(call.arguments), ranges != nullptr ? size(ranges->count) : 0);
    std::int64_t bytes = 0;
    for (std::size_t k = 0; k != call.step.outputs.size(); ++k)
      bytes += kept.value_or(nest.output_length(k, call.arguments)) * size_of(nest.outputs[k]);
    for (std::size_t k = 0; k != call.step.inputs.size(); ++k) {
      const std::int64_t length = checked_size(extents(plan_.slots[call.step.inputs[k]].array));
      std::int64_t loaded = nest.graph.has(Op::loop) ? length : 0;
      for (Id id = 0; id != nest.graph.size(); ++id) {
        if (nest.graph[id].op == Op::load && LoadView(nest.graph[id]).input == k)
          loaded = std::min(loaded + cells, length);
      }
      bytes += loaded * size_of(nest.inputs[k]);
    }
    return static_cast<std::uint64_t>(bytes);
  }

  [[gnu::cold]] std::uint64_t bytes_moved(const LibraryCallStep& step) {
    std::int64_t bytes = 0;
    for (const Slot slot : step.inputs)
      bytes += checked_size(extents(plan_.slots[slot].array)) * size_of(plan_.slots[slot].type);
    for (const Slot slot : step.outputs) bytes += integer(step.length) * size_of(plan_.slots[slot].type);
    return static_cast<std::uint64_t>(bytes);
  }

  const Plan& plan_;
  const Graph& graph_;
  IndexedVector<Slot, Slice, 8> slots_;
  Work work_;

 private:
  struct ReadAhead {
    Address address;
    Bits bits;
  };

  /// A step of the outermost block, or else one condition of a check there.
  struct Recurring {
    const Step* step;
    Id condition = no_id;
  };

  [[gnu::noinline]] void find_recurring_steps() {
    KeySet listed;
    const auto is_due = [&](Id id) {
      return changeable_class(id) != no_id && listed.insert(changeable_class(id)).is_new;
    };
    recurring_.clear();
    for (const Step& step : plan_.steps) {
      const CheckStep* const check = step.as<CheckStep>();
      if (check == nullptr || is_due(ArrayView(graph_[check->array]).shape)) {
        recurring_.push_back({&step});
        continue;
      }
      for (const Id condition : graph_.items(ArrayView(graph_[check->array]).checks)) {
        if (is_due(condition)) recurring_.push_back({nullptr, condition});
      }
    }
  }

  [[nodiscard]] HostRead element_of(Id array, std::size_t field, std::int64_t position) const {
    HostRead element{slots_[plan_.first_slots.at(array) + field], graph_[array].fields[field]};
    element.from.offset += static_cast<std::size_t>(position * size_of(element.type));
    return element;
  }

  Bits fetch(Id array, std::size_t field, std::int64_t position) final {
    SmallVector<HostRead, 1> reads{element_of(array, field, position)};
    const Address address = address_of(reads.front().from);
    if (const ReadAhead* const known =
            read_ahead_.find_if([&](const ReadAhead& one) { return one.address == address; }))
      return known->bits;
    if (reads_ahead()) add_reads_under(outermost_root(), reads);
    read(reads);
    for (std::size_t k = 1; k != reads.size(); ++k) read_ahead_.push_back({address_of(reads[k].from), reads[k].bits});
    return reads.front().bits;
  }

  /// Adds the other elements that `scalar` may need, where the host can tell their positions by itself.
  [[gnu::noinline]] void add_reads_under(Id scalar, SmallVector<HostRead, 1>& reads) {
    const auto needs_more = [this](Id id) {
      const GraphNode& node = graph_[id];
      return node.effects || is_array_access(node.op) || node.op == Op::variable;
    };
    for (const Id id : graph_.scalars_under({scalar})) {
      if (graph_[id].op != Op::read || known(id) || reads.size() == max_read_ahead) continue;
      const AccessView access(graph_[id]);
      if (!plan_.first_slots.contains(access.array) || !slots_[plan_.first_slots.at(access.array)].memory ||
          graph_.scalars_under(access.indices).any(needs_more) || !graph_.shape(access.array).all([&](Id extent) {
            return known(extent) || !graph_.scalars_under({extent}).any(needs_more);
          }))
        continue;
      const ArrayExtents shape = extents(access.array);
      std::int64_t position = 0;
      for (std::size_t axis = 0; axis != shape.size() && position >= 0; ++axis) {
        const std::int64_t index = integer(access.indices[axis]);
        position = index >= 0 && index < shape[axis] ? position * shape[axis] + index : -1;
      }
      if (position < 0) continue;
      HostRead element = element_of(access.array, access.field, position);
      if (address_of(element.from) != address_of(reads.front().from)) reads.push_back(std::move(element));
    }
  }

  void perform(const CheckStep& step, const Slots& /*dying*/) {
    attempt([&] { check(step.array); });
  }

  void perform(const KernelStep& step, const Slots& dying) { run_kernel(step, dying, 1); }
  void perform(const CallStep& step, const Slots& dying) {
    call(step, dying);
    read_ahead_.clear();
  }
  void perform(const BranchStep& step, const Slots& dying) { branch(step, dying); }

  void perform(const LoopStep& step, const Slots& /*dying*/) {
    loop(step);
    for (const Slot slot : step.invariants) slots_[slot] = {};
  }

  void perform(const TimeTiledStep& step, const Slots& dying) {
    const std::int64_t done = run_kernel(step.kernel, dying, integer(step.iterations_left));
    bind_iteration(step.state, iteration_of(step.state) + done - 1);
  }

  [[gnu::noinline]] void perform(const AssignStep& step, const Slots& /*dying*/) {
    // The new contents may be made of the old, so all are read before any is written.
    SmallVector<ArrayExtents> shapes;
    for (const Id array : step.arrays) {
      ArrayExtents& shape = shapes.push_back(ArrayExtents(graph_.rank(array)));
      attempt([&] { shape = extents(array); });
    }
    set_extents(step.holder, std::move(shapes));
    Slices taken;
    for (const Slot slot : step.from) taken.push_back(slots_[slot]);
    for (std::size_t k = 0; k != taken.size(); ++k) slots_[step.to[k]] = std::move(taken[k]);
    assigned(step);
  }

  [[gnu::cold]] void perform(const LibraryCallStep& step, const Slots& /*dying*/) {
    KernelArguments parameters;
    std::int64_t length = 0;
    attempt([&] {
      append_values(step.use.parameters, parameters);
      length = integer(step.length);
    });
    parameters.resize(step.use.parameters.size());
    LaunchMemory memory;
    for (const Slot slot : step.inputs) memory.inputs.push_back(slots_[slot]);
    for (const Slot slot : step.outputs)
      memory.outputs.push_back(slots_[slot] =
                                   allocate(static_cast<std::size_t>(length * size_of(plan_.slots[slot].type))));
    call_library(step, parameters, memory);
    read_ahead_.clear();
  }

  void perform(const AlternativesStep& step, const Slots& /*dying*/) {
    bool suits = false;
    KernelArguments parameters;
    attempt([&] {
      append_values(step.library.parameters, parameters);
      suits = value(step.test) != 0;
    });
    if (suits && step.library.routine != nullptr) suits = takes_library(*step.library.routine, parameters);
    walk(suits ? step.merged : step.separate);
    if (suits) merged(step);
  }

  [[nodiscard]] bool may_overwrite(Slot slot, const Slots& dying) const {
    return dying.contains(slot) && is_unshared(slots_[slot]);
  }

  /// Makes the outputs views, unless a later step will update them and others could see that.
  bool try_views(const KernelStep& step, const Slots& dying, bool is_empty) {
    Slots viewed_slots;
    for (const Output& output : step.outputs) {
      const Slot slot = step.inputs[output.viewed_input];
      const bool must_own = step.purpose == KernelStep::Purpose::defaults && !is_empty;
      if (must_own && (!may_overwrite(slot, dying) || viewed_slots.contains(slot))) {
        copying(step, slot, dying.contains(slot));
        return false;
      }
      viewed_slots.push_back(slot);
    }
    for (const Output& output : step.outputs) {
      Slice slice = is_empty ? allocate(0) : slots_[step.inputs[output.viewed_input]];
      const auto add_offset = [&] {
        slice.offset += static_cast<std::size_t>(integer(output.view_offset) * size_of(plan_.slots[output.slot].type));
      };
      if (!is_empty) attempt(add_offset);
      slots_[output.slot] = std::move(slice);
    }
    viewed(step);
    return true;
  }

  /// The caller's memory, or an input that dies here and that nobody else holds, or else new memory.
  Slice fresh_memory(const KernelCall& call, std::size_t output, const Slots& dying) {
    const FlatNest& nest = call.nest;
    const int element_bytes = size_of(nest.outputs[output]);
    const std::int64_t count = nest.output_length(output, call.arguments);
    const std::size_t bytes = static_cast<std::size_t>(count) * static_cast<std::size_t>(element_bytes);
    if (Slice lent = lend(call.step.outputs[output].slot, bytes); lent.memory) return lent;
    for (std::size_t k = 0; count != 0 && k != call.step.inputs.size(); ++k) {
      if (nest.in_place[k] && size_of(nest.inputs[k]) == element_bytes && may_overwrite(call.step.inputs[k], dying))
        return slots_[call.step.inputs[k]];
    }
    return allocate(bytes);
  }

  /// Returns how many iterations of its loop the kernel has done.
  [[gnu::noinline]] std::int64_t run_kernel(const KernelStep& step, const Slots& dying, std::int64_t iterations_left) {
    KernelCall call{step, plan_.flat_of(step), iterations_left};
    KernelArguments table;
    attempt([&] {
      append_values(step.arguments, call.arguments);
      append_values(step.table, table);
    });
    // If an error was passed over, the rest are zeros.
    if (call.arguments.size() != step.arguments.size()) call.arguments.assign(step.arguments.size(), 0);
    if (step.is_view() && try_views(step, dying, call.nest.size(call.nest.results, call.arguments) == 0)) return 1;

    LaunchMemory& memory = call.memory;
    for (const Output& output : step.outputs) {
      memory.outputs.push_back(output.kind == Output::Kind::update ? slots_[output.slot]
                                                                   : fresh_memory(call, memory.outputs.size(), dying));
    }
    if (step.purpose == KernelStep::Purpose::allocation) {
      for (std::size_t k = 0; k != step.outputs.size(); ++k) slots_[step.outputs[k].slot] = memory.outputs[k];
      allocated(call);
      return 1;
    }
    if (step.counted != no_id) memory.outputs.push_back(allocate(sizeof(std::int64_t)));
    for (const Slot slot : step.inputs) memory.inputs.push_back(slots_[slot]);
    if (!step.table.empty()) memory.inputs.push_back(upload(table));

    const std::int64_t iterations = launch(call);
    if (plan_.has_whole_loops)
      ++work_.steps,
          work_.cells += static_cast<double>(call.nest.cell_count(call.arguments)) * static_cast<double>(iterations);
    read_ahead_.clear();
    if (step.counted != no_id) set_extents(step.counted, {ArrayExtents{read_count(call)}});
    for (std::size_t k = 0; k != step.outputs.size(); ++k) slots_[step.outputs[k].slot] = std::move(memory.outputs[k]);
    return iterations;
  }

  static constexpr std::size_t max_read_ahead = 8;

  SmallVector<Recurring> recurring_;
  SmallVector<ReadAhead> read_ahead_;  // since the last step that could have changed memory
};

/// A walk that touches no device. Its memory has addresses and no contents, so it guesses that each element which the
/// host reads is 1, and that a filter keeps everything.
class DryWalker : public PlanWalker {
 protected:
  DryWalker(const Plan& walked, std::span<const Bits> host_values) : PlanWalker(walked, host_values) { make_dry(); }
  ~DryWalker() = default;

  /// Memory at an address of its own, which is aligned as a device's is.
  [[gnu::noinline]] Slice pretend(Mutability mutability) {
    return foreign_slice(last_address_ += allocation_granule, nullptr, mutability);
  }

  /// `is_consumed` says of each source whether the run may overwrite it.
  void pretend_sources(const SmallVector<bool>& is_consumed) {
    for (const Id source : plan_.sources) {
      for (const Slot slot : plan_.slots_of(source))
        slots_[slot] = pretend(is_consumed[graph_[source].bits] ? Mutability::writable : Mutability::read_only);
    }
  }

  /// The first side may release what is `dying`, and must find that as unshared as a run would.
  void walk_both_sides(const Slots& dying, FunctionRef<void()> first, FunctionRef<void()> second) {
    Slices stand_ins;
    for (const Slot slot : dying) {
      const Slice& slice = slots_[slot];
      stand_ins.push_back(slice.memory && is_unshared(slice)
                              ? foreign_slice(slice.memory->address(), nullptr, Mutability::writable)
                              : slice);
    }
    first();
    for (std::size_t k = 0; k != dying.size(); ++k) slots_[dying[k]] = std::move(stand_ins[k]);
    second();
  }

  Slice allocate(std::size_t /*bytes*/) override { return pretend(Mutability::writable); }
  void call(const CallStep& step, const Slots& /*dying*/) override {
    for (const Slot slot : step.outputs) slots_[slot] = pretend(Mutability::writable);
  }

  Slice upload(const KernelArguments& /*words*/) final { return pretend(Mutability::writable); }

  [[nodiscard]] bool is_unshared(const Slice& slice) const override {
    return slice.memory.use_count() == 1 && !slice.memory->is_read_only();
  }

  std::int64_t read_count(const KernelCall& call) final {
    guess();
    return std::clamp<std::int64_t>(call.nest.output_length(0, call.arguments), 0, max_elements);
  }

  void read(std::span<HostRead> reads) final {
    guess();
    for (HostRead& one : reads) one.bits = convert_scalar(one.type, ScalarType::boolean, 1);
  }

  /// Called at each guess, which stands for a wait for the device.
  virtual void guess() = 0;

 private:
  Address last_address_ = 0;
};

}  // namespace weft::inline WEFT_ABI::detail
