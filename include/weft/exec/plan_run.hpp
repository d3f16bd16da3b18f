// Runs a plan on a device.
#pragma once

#include <algorithm>
#include <utility>

#include "weft/exec/device_state.hpp"
#include "weft/exec/kernel_family.hpp"
#include "weft/exec/launcher.hpp"
#include "weft/exec/library.hpp"
#include "weft/exec/staging.hpp"
#include "weft/exec/whole_loop.hpp"

namespace weft::inline WEFT_ABI::detail {

/// It serves one run at a time, and any number in turn, unless one throws.
class PlanRun final : PlanWalker {
 public:
  /// `families` are those of the plan's nests.
  PlanRun(const Plan& plan, const KernelFamilies& families, const Options& options, Backend& backend,
          std::span<const Bits> host_values)
      : PlanWalker(plan, host_values), families_(families), options_(options), backend_(backend), launcher_(backend) {
    for (const Id source : plan.sources) source_slots_.push_back(plan.first_slots.at(source));
    if (plan.staging != nullptr)
      stager_ = plan.staging->for_run({backend, launcher_, stream_, status_, plan.is_precompiled});
  }

  /// The run takes the memory of the sources out of `bindings`.
  void run(Bindings& bindings, StreamState& stream, std::span<DeviceArray> results) {
    const bool is_first = std::exchange(stream_, &stream) == nullptr;
    device_ = bindings.device;
    lender_ = bindings.lender;
    launcher_.begin(stream);
    if (stager_) stager_->begin();
    status_ = launcher_.inherit(bindings.statuses, plan_.may_fault);
    show_status();
    for (std::size_t k = 0; k != source_slots_.size(); ++k) {
      Slot slot = source_slots_[k];
      for (Slice& field : bindings.sources[graph_[plan_.sources[k]].bits])
        slots_[std::exchange(slot, slot + 1)] = std::move(field);
    }
    is_first ? walk(plan_.steps) : walk_again(bindings.host_values);
    settle();
    for (std::size_t k = 0; k != results.size(); ++k) {
      const Id array = plan_.program.results[k];
      results[k].extents = extents(array);
      for (const Slot slot : plan_.slots_of(array)) results[k].fields.push_back(slots_[slot]);
      results[k].status = status_;
    }
    for (std::size_t slot = 0; slot != slots_.size(); ++slot) slots_[static_cast<Slot>(slot)] = {};
    launcher_.flush();
    status_ = nullptr;
  }

 private:
  /// Comes before anything but a launch uses an array.
  void settle() {
    if (stager_) stager_->settle();
  }

  void show_status() {
    if (!is_observed(options_)) return;
    launcher_.flush();
    RunObserver::innermost->watch(status_, *(*device_)->platform, *stream_);
  }

  void pass_checkpoint() {
    if (!is_observed(options_)) return;
    if ((options_.weft_instruments & logs_prints) != 0) launcher_.flush();
    RunObserver::pass_checkpoint();
  }

  Slice lend(Slot slot, std::size_t bytes) override {
    return lender_ != nullptr ? lender_->lend(plan_, *this, slot, bytes) : Slice();
  }

  Slice allocate(std::size_t bytes) override {
    const std::size_t margin = stream_->margin_for(bytes);
    if (stager_ && margin == 0 && std::cmp_greater_equal(bytes, plan_.tunings.cpu_staged_bytes))
      return stager_->allocate(bytes);
    return {launcher_.allocate(bytes + 2 * margin).memory, margin};
  }

  Slice upload(const KernelArguments& words) override {
    return stream_->upload(words.data(), words.size() * sizeof(Bits));
  }

  /// A batch runs in order, so its own hold on memory does not count.
  [[nodiscard]] bool is_unshared(const Slice& slice) const override {
    const long holders = slice.memory.use_count();
    return slice.memory->is_ours() &&
           (holders == 1 || (holders == 2 && (launcher_.holds(slice) || (stager_ && stager_->holds(slice)))));
  }

  /// Batches end between iterations, so that each is like the last. After an even number, two arrays that take turns as
  /// the state are back in their places.
  void loop(const LoopStep& step) override {
    if (step.is_parallel && step.whole) return run_parallel(step);
    std::size_t first_command = launcher_.commands_added();
    bool is_even = true;
    const Work before = work_;
    Work last = work_;
    for (std::int64_t iteration = 0, earlier = 0;;) {
      pass_checkpoint();
      if (compiles_rest(step, iteration, earlier, before, std::exchange(last, work_)))
        return run_whole(step, iteration);
      if (!begin_iteration(step, earlier = iteration)) return;
      iteration = finish_iteration(step);
      if (!(is_even = !is_even) || launcher_.commands_added() - first_command < Tunings::commands_per_batch) continue;
      launcher_.flush();
      first_command = launcher_.commands_added();
    }
  }

  [[gnu::noinline]] void run_parallel(const LoopStep& step) {
    if (!begin_iteration(step, 0)) return;
    settle();
    for (const Slot slot : step.state_slots) {
      const std::int64_t bytes = checked_size(extents(plan_.slots[slot].array)) * size_of(plan_.slots[slot].type);
      if (!is_unshared(slots_[slot])) slots_[slot] = launcher_.copy(slots_[slot], static_cast<std::size_t>(bytes));
    }
    run_whole(step, 0);
  }

  /// It counts as many small steps, so that a loop around it is compiled too.
  [[gnu::noinline]] void run_whole(const LoopStep& step, std::int64_t iteration) {
    settle();
    const WholeLoop::Outcome outcome = step.whole->run(
        step, iteration, {plan_, families_, options_, backend_, *stream_, launcher_, *this, slots_, status_.get()});
    if (outcome == WholeLoop::Outcome::stopped) read({}), throw_internal("a compiled loop has stopped for no fault");
    work_.steps += plan_.tunings.cpu_loop_steps;
  }

  std::int64_t launch(const KernelCall& call) override {
    KernelFamily& family = *families_[call.step.flat];
    if (call.step.counted != no_id) {
      settle();
    } else if (stager_ &&
               stager_->defer(call, family, backend_.time_logs.are_open() ? bytes_moved(call, std::nullopt) : 0)) {
      return 1;
    }
    const KernelFamily::Choice choice = family.choose(call.values());
    if (choice.launch.blocks == 0) return choice.launch.iterations;
    launcher_.launch_counted(
        family.load(*choice.member, backend_), choice.launch, call.arguments, call.memory, status_.get(),
        [&] { return bytes_moved(call, call.step.counted != no_id ? std::optional(read_count(call)) : std::nullopt); });
    pass_checkpoint();
    return choice.launch.iterations;
  }

  bool takes_library(const LibraryRoutine& routine, const KernelArguments& parameters) override {
    if (routine.library_for(*backend_.target(), backend_.driver.get(), parameters) == nullptr) return false;
    lease_ = launcher_.lease();
    return lease_ || routine.reserve(*backend_.driver, *stream_, lease_);
  }

  [[gnu::cold]] void call_library(const LibraryCallStep& step, const KernelArguments& parameters,
                                  const LaunchMemory& memory) override {
    settle();
    const std::shared_ptr<void> lease = std::move(lease_);
    if (integer(step.length) == 0) return;
    const LibraryRoutine& routine = *step.use.routine;
    const auto submit = [&] { routine.run({backend_, *stream_, launcher_, parameters, memory, lease}); };
    if (!backend_.time_logs.are_open()) return submit();
    const double seconds = launcher_.time(submit);
    backend_.time_logs.add(TimeLogs::origin_of(&routine),
                           routine.library_for(*backend_.target(), backend_.driver.get(), parameters), seconds,
                           bytes_moved(step), TimeLogs::origin_of(&routine));
  }

  [[gnu::cold]] void call(const CallStep& step, const Slots& dying) override {
    settle();
    const CallView call(graph_[step.call]);
    Bindings given{.statuses = {status_}, .device = device_};
    append_values(graph_.items(call.scalars), given.host_values);
    for (const Id array : graph_.items(call.arrays)) {
      Slices& fields = given.sources.push_back({});
      for (const Slot slot : plan_.slots_of(array)) fields.push_back(slots_[slot]);
    }
    SmallVector<DeviceArray> results;
    const Slot* first = step.outputs.data();
    for (const Id array : graph_.items(call.written)) {
      if (dying.contains(*first)) given.unread_results.push_back(static_cast<Id>(results.size()));
      first += results.push_back({{}, graph_[array].fields, extents(array), {}, {}, {}}).types.size();
    }
    for (const Slot slot : dying) slots_[slot] = {};
    launcher_.flush();
    Callee::of(plan_.program, graph_[step.call]).run(given, *stream_, {results.data(), results.size()});
    const bool is_replaced = status_ != results.front().status;
    status_ = results.front().status;
    if (is_replaced) show_status();
    const Slot* output = step.outputs.data();
    for (DeviceArray& result : results) {
      for (Slice& field : result.fields) slots_[*output++] = std::move(field);
    }
  }

  /// After a fault the values would be meaningless, so the run ends there.
  void read(std::span<HostRead> reads) override {
    settle();
    launcher_.flush();
    SmallVector<Channel::Read, 4> pieces;
    for (HostRead& one : reads) pieces.push_back({&one.bits, &one.from, static_cast<std::size_t>(size_of(one.type))});
    FaultStatus* const status = status_.get();
    try {
      read_unless_faulted(*stream_, std::move(pieces), {&status, status != nullptr ? 1U : 0U});
    } catch (const DeviceError&) {
      throw;
    } catch (const Error&) {
      throw DeferredFault{std::current_exception()};
    }
    for (HostRead& one : reads) one.bits = normalize(one.type, one.bits);
  }

  [[nodiscard]] bool reads_ahead() const override { return backend_.target()->kind == Target::Kind::gpu; }

  const KernelFamilies& families_;
  const Options& options_;
  Backend& backend_;
  Launcher launcher_;
  Slots source_slots_;  // the first of each source

  // These belong to the present run.
  StreamState* stream_ = nullptr;
  const std::shared_ptr<DeviceState>* device_ = nullptr;
  Lender* lender_ = nullptr;
  std::shared_ptr<FaultStatus> status_;
  std::shared_ptr<void> lease_;  // for the next call of a library

  std::unique_ptr<Stager> stager_;  // or null
};

}  // namespace weft::inline WEFT_ABI::detail
